"""Explains a failed episode of tau-bench or tau2-bench, which compare databases only by their hashes.

The calls that succeeded are compared with the task's gold actions instead.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from qagent_mlflow.envs.state_difference import difference, explain_failure
from qagent_mlflow.envs.tau2.criteria import Json, call_key
from qagent_mlflow.episode import Failure

# The agent's tools that change the database, by domain.
_WRITE_TOOLS = {
    "retail": """
        cancel_pending_order exchange_delivered_order_items modify_pending_order_address
        modify_pending_order_items modify_pending_order_payment modify_user_address
        return_delivered_order_items
    """.split(),
    "airline": """
        book_reservation cancel_reservation send_certificate update_reservation_baggages
        update_reservation_flights update_reservation_passengers
    """.split(),
    "telecom": """
        suspend_line resume_line send_payment_request enable_roaming disable_roaming refuel_data
    """.split(),
}


def explain_tau_failure(
    domain: str | None,
    gold: Sequence[Json],
    succeeded: Sequence[Json],
    *,
    state_is_right: bool | None,
    untold: Sequence[str] = (),
) -> Failure | None:
    """Return None if the cause cannot be told, as in a domain whose writing tools are unknown.

    Each call has a `name` and `arguments`. `state_is_right` is None if the benchmark did not check the state.
    """
    if state_is_right:
        return explain_failure([], untold)
    if not (writes := _WRITE_TOOLS.get(domain or "")):
        return None
    extra = [call for call in _unmatched(succeeded, gold) if call["name"] in writes]
    missing = [
        call
        for call in _unmatched(gold, succeeded)
        if call["name"] in writes or call.get("requestor") == "user"
    ]
    differences = [difference(call["name"], None, call["arguments"], wrong=True) for call in extra]
    differences += [difference(call["name"], call["arguments"], None, wrong=False) for call in missing]
    if state_is_right is False and not differences:
        made = "every gold action, but in another order or with another change"
        differences = [difference("", "the state after the gold actions", made, wrong=True)]
    return explain_failure(differences, untold)


def _unmatched(calls: Sequence[Json], others: Sequence[Json]) -> Iterator[Json]:
    left = Counter(map(call_key, others))
    for call in calls:
        left[key := call_key(call)] -= 1
        if left[key] < 0:
            yield call
