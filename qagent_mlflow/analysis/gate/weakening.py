"""Finds the ways in which one policy asks less than another."""

from collections.abc import Iterator, Mapping
from typing import Any

from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.config.loading import key_name
from qagent_mlflow.episode import SuiteKind

# The result of `Policy.meaning`, which each gate's run stores as policy.json.
Meaning = Mapping[str, Any]

# The settings of which a larger value lets more pass, and the value of each where a policy leaves it out.
_LARGER_IS_WEAKER = {
    "alpha": 0,
    "max_unscored": 0,
    "max_baseline_cut_off": 0,
    "allow_identical": True,
    "credit_improvements": False,
}


def weakenings(before: Meaning, now: Meaning, suites: Mapping[str, SuiteKind]) -> Iterator[str]:
    """Describe each setting, and each rule for these suites, in which `now` asks less than `before`."""
    for name, absent in _LARGER_IS_WEAKER.items():
        was, value = before.get(name, absent), now.get(name, absent)
        # Schema 1 has neither switch, and the checks that schema 2 adds outweigh what the switches spare.
        if value > was and not (name == "credit_improvements" and "version" not in before):
            yield f"{name} is {value} and was {was}".lower()
    if now["min_tasks"] < before["min_tasks"]:
        yield f"min_tasks is {now['min_tasks']} and was {before['min_tasks']}"
    if allowed := sorted(set(now["allow_differences"]) - set(before["allow_differences"])):
        yield f"the runs may now differ in {', '.join(allowed)}"
    for suite, kind in suites.items():
        current = _blocking_rules(now, suite, kind)
        for key, old in _blocking_rules(before, suite, kind).items():
            if not (new := current.get(key)):
                yield f"{suite} no longer needs {old}"
            elif new.amount < old.amount if old.kind is RuleKind.FLOOR else new.amount > old.amount:
                yield f"{suite} needs {new}, and needed {old}"


def _blocking_rules(meaning: Meaning, suite: str, kind: SuiteKind) -> dict[tuple[str, str], Rule]:
    by_scope = meaning["rules"]
    # A gate of a release without replays stored no rules for them.
    stored = by_scope.get(f"{key_name(suite)}/{kind}", by_scope.get(f"*/{kind}", ()))
    return {
        (rule_kind, measure): Rule(RuleKind(rule_kind), measure, amount)
        for rule_kind, measure, amount, blocking in stored
        if blocking
    }
