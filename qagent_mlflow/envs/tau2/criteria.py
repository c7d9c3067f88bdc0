"""What a task checks, and the two places where that is read more carefully than tau2 reads it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

Json = Mapping[str, Any]

# Lists whose order means nothing. Those of one group run in parallel. A trip's flights are in order.
_UNORDERED = (("item_ids", "new_item_ids"), ("passengers",), ("payment_methods",))
_CHECKED_BY = {
    "ENV_ASSERTION": "env_assertions",
    "ACTION": "actions",
    "COMMUNICATE": "communicate_info",
    "NL_ASSERTION": "nl_assertions",
}


def judged_assertions(task: Json) -> list[str]:
    """Return the assertions that count toward the reward. Many tasks have some that do not."""
    criteria = task["evaluation_criteria"]
    return (
        (criteria["nl_assertions"] or []) if criteria and "NL_ASSERTION" in criteria["reward_basis"] else []
    )


def checks_anything(task: Json) -> bool:
    """Return whether the task has any check. tau2 gives full reward for a task that has none."""
    criteria = task["evaluation_criteria"]
    return bool(criteria) and any(
        basis == "DB" or criteria.get(_CHECKED_BY.get(basis)) for basis in criteria["reward_basis"]
    )


def for_scoring(task: Json, calls: Sequence[Json]) -> Json:
    """Return the task with each gold action's items in the order in which a successful call gave them.

    The database keeps that order, and tau2 compares databases by hash.
    """
    criteria = task["evaluation_criteria"]
    given = {call_key(call): call["arguments"] for call in calls}
    # With null in place of no actions, tau2 would not look at the database at all.
    actions = [
        {**action, "arguments": given.get(call_key(action), action["arguments"])}
        for action in criteria["actions"] or []
    ]
    return {**task, "evaluation_criteria": {**criteria, "actions": actions}}


def call_key(call: Json) -> str:
    """Return text that is equal for two calls that differ only in the order of unordered lists."""
    arguments = dict(call["arguments"])
    for names in _UNORDERED:
        lists = [arguments.get(name) for name in names]
        if all(isinstance(each, list) for each in lists) and len({len(each or ()) for each in lists}) == 1:
            rows = sorted(zip(*lists, strict=True), key=lambda row: json.dumps(row, sort_keys=True))
            arguments |= dict.fromkeys(names, rows)
    # Reading whole numbers as floats makes 2 and 2.0 equal.
    return json.dumps([call["name"], json.loads(json.dumps(arguments), parse_int=float)], sort_keys=True)
