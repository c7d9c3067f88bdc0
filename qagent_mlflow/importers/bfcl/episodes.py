"""Makes an episode of one task's result and, if BFCL rejected it, its row in the score file."""

from collections.abc import Mapping, Sequence
from typing import Any

from qagent_mlflow.agent.calls import malformed
from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.backends.server.error_causes import Cause, recorded_cause
from qagent_mlflow.config.options import DEFAULT_MAX_ERRORS
from qagent_mlflow.envs.bfcl.data import to_task
from qagent_mlflow.envs.bfcl.failure import explain_bfcl_failure
from qagent_mlflow.envs.bfcl.sets import task_labels
from qagent_mlflow.envs.state_difference import difference, explain_failure
from qagent_mlflow.episode import UNKNOWN_TASK_HASH, Episode, Failure, Message, Termination
from qagent_mlflow.importers.bfcl.transcript import to_messages, was_forced_to_quit
from qagent_mlflow.importers.imported import LONGEST_FAULT
from qagent_mlflow.importers.keys import scrubbed, storable_json
from qagent_mlflow.io.redact import redact

SUITE = "bfcl_multi_turn"
# Older releases of BFCL raise this on a few tasks, whatever the model does.
BROKEN_TASK = "Error during inference: Holdout turn should not have user message."
# The tools with which a reference solution changes the state.
WRITING_TOOLS = frozenset(
    """
    activateParkingBrake add_contact add_to_watchlist authenticate_travel authenticate_twitter book_flight
    cancel_booking cancel_order close_ticket comment cp create_ticket delete_message echo edit_ticket
    fillFuelTank fund_account lockDoors mention message_login mkdir mv place_order post_tweet pressBrakePedal
    purchase_insurance register_credit_card remove_stock_from_watchlist resolve_ticket retweet rm rmdir
    send_message setCruiseControl setHeadlights set_budget_limit set_navigation startEngine ticket_login
    touch trading_logout withdraw_funds
    """.split()
)

Json = Mapping[str, Any]


def to_episode(row: Json, rejection: Json | None, rules: Sequence[Rule]) -> Episode:
    # Only an error can hold a real key. The tokens in a conversation are BFCL's own, and calls need them.
    row, rejection = storable_json(row), storable_json(rejection)
    if isinstance(row["result"], list):
        outcome = _played(row, rejection, rules)
    else:
        outcome = _crashed(scrubbed(redact(str(row["result"])), ())[:LONGEST_FAULT])
    messages: Sequence[Message] = outcome["messages"]
    return Episode(
        suite=SUITE,
        kind="tools",
        task_id=row["id"],
        task_hash=_task_hash(rejection),
        trial=0,
        seed=0,
        max_errors=DEFAULT_MAX_ERRORS,
        labels=task_labels(row["id"]),
        prompt_tokens=sum(message.prompt_tokens or 0 for message in messages),
        completion_tokens=sum(message.completion_tokens or 0 for message in messages),
        **outcome,
    )


def _task_hash(rejection: Json | None) -> str:
    """Only a rejected task's content is in the files. It is enough to show that two runs had other data."""
    if not rejection or "prompt" not in rejection:
        return UNKNOWN_TASK_HASH
    return to_task(rejection["prompt"], rejection["possible_answer"]).hash


def _played(row: Json, rejection: Json | None, rules: Sequence[Rule]) -> dict[str, Any]:
    ran_out = rejection is not None and was_forced_to_quit(row)
    return {
        "messages": tuple(to_messages(row, rules)),
        "termination": Termination.MAX_TURNS if ran_out else Termination.USER_STOP,
        "reward": int(rejection is None),
        "failure": None if rejection is None else _failure(row, rejection),
    }


def _crashed(error: str) -> dict[str, Any]:
    """BFCL keeps only the error of an episode that raised one. The error tells whose fault it was."""
    cause = recorded_cause(error)
    failed = {"reward": 0, "failure": Failure()}
    if error == BROKEN_TASK:
        # It fails in both runs, so it is never damage. Unscored, it would keep equal runs from passing.
        return failed | {"messages": (), "termination": Termination.USER_STOP}
    if cause is Cause.MALFORMED_CALL:
        call = malformed(error, "the server could not parse the tool call")
        reply = Message(role="assistant", content="", calls=(call,))
        return failed | {"messages": (reply,), "termination": Termination.AGENT_ERROR}
    if cause is Cause.CONTEXT_OVERFLOW:
        return failed | {"messages": (), "termination": Termination.CONTEXT_OVERFLOW}
    return {"messages": (), "termination": Termination.SETUP_FAULT, "reward": None, "fault": error}


def _failure(row: Json, rejection: Json) -> Failure | None:
    """Return None for a wrong state if the log has no states, which tell a wrong write from a missing one."""
    error = rejection["error"]
    details = error.get("details") or {}
    if error["error_type"].endswith("empty_turn_model_response"):
        # The file has no states for a turn without a call, so the reference's calls tell what is missing.
        skipped = rejection["possible_answer"][len(details["execution_result"]) - 1]
        if writes := [text for text in skipped if text.partition("(")[0] in WRITING_TOOLS]:
            return explain_failure(
                [difference(write.partition("(")[0], write, None, wrong=False) for write in writes]
            )
    if "differences" not in details:
        return explain_bfcl_failure(error, {}, {}, [])
    states = [entry for entry in row["inference_log"] if isinstance(entry, list)]
    if not states:
        return None
    # The first state is from before the first turn. The checker has run the turns up to the rejected one.
    before = {
        instance["class_name"]: instance["content"] for instance in states[len(error["execution_result"]) - 1]
    }
    name = max(
        before, key=lambda name: len(before[name].keys() & details["ground_truth_instance_state"].keys())
    )
    final, goal = ({name: details[key]} for key in ("model_instance_state", "ground_truth_instance_state"))
    return explain_bfcl_failure(error, final, goal, [before])
