"""SWE-agent's `.traj` files."""

from collections.abc import Iterator
from typing import Any

from qagent_mlflow.traffic.conversation import short_hash
from qagent_mlflow.traffic.origin import Origin
from qagent_mlflow.traffic.requests import LoggedCall
from qagent_mlflow.traffic.skips import NotLogged

NAME = "SWE-agent trajectories"
KEYS = ("trajectory",)
ADVICE = ""


def recognises(record: dict[str, Any]) -> bool:
    return "history" in record or "attempts" in record


def read(record: dict[str, Any], origin: Origin) -> Iterator[LoggedCall]:
    for attempt in record.get("attempts") or [record]:
        history = attempt["history"]
        # The model may have been sent less than the history, such as only its last observations.
        if steps := [step for step in attempt["trajectory"] if any(step.get("query") or ())]:
            yield from _queries(steps, history)
        else:
            yield LoggedCall({"messages": list(map(_message, history))}, is_transcript=True)


def _queries(steps: list[dict[str, Any]], history: list[dict[str, Any]]) -> Iterator[LoggedCall]:
    """A step has what was sent and the reply's text. Its calls are in the history, if they were run."""
    replies = [entry for entry in history if entry["role"] == "assistant" and not entry.get("is_demo")]
    has_calls = any(reply.get("tool_calls") for reply in replies)
    trace = str(short_hash(history))
    for step in steps:
        call = LoggedCall({"messages": list(map(_message, step["query"]))}, step["response"], trace=trace)
        if replies and _is_reply_of(step, replies[0]):
            call.response = [replies.pop(0)]
        elif has_calls:
            call.problem = NotLogged("is a reply that SWE-agent rejected, and whose calls it did not keep")
        else:
            call.response = {"content": step["response"]}
        yield call


def _is_reply_of(step: dict[str, Any], reply: dict[str, Any]) -> bool:
    return (reply["content"], reply.get("action")) == (step["response"], step["action"])


def _message(entry: dict[str, Any]) -> dict[str, Any]:
    call_ids = entry.get("tool_call_ids") or [None]
    return entry | {"tool_call_id": call_ids[0], "is_example": entry.get("is_demo")}
