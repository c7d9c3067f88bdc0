"""Whole conversations: `messages` with their `tools`. tau-bench's results have them under `traj`."""

from typing import Any

from qagent_mlflow.traffic.origin import Origin
from qagent_mlflow.traffic.requests import LoggedCall
from qagent_mlflow.traffic.skips import NotLogged
from qagent_mlflow.traffic.values import as_object, first

NAME = "transcripts"
KEYS = ("messages", "traj", "history")
ADVICE = ""
_SESSION_KEYS = ("conversation_id", "session_id", "thread_id", "conversationId", "sessionId")


def recognises(record: dict[str, Any]) -> bool:
    return first(record, *KEYS) is not None


def read(record: dict[str, Any], origin: Origin) -> list[LoggedCall]:
    return [LoggedCall(record, is_transcript=True, session=session_in(record))]


def after_a_summary(messages: list[dict[str, Any]]) -> LoggedCall:
    """Stands for the rest of a trajectory, in which the model saw a history that the log does not have."""
    request = {"messages": [{"role": "user", "content": ""}, *messages]}
    problem = NotLogged("goes on after its history was summarised")
    return LoggedCall(request, is_transcript=True, problem=problem)


def session_in(*places: dict[str, Any]) -> str | None:
    """Return the id of a conversation, from the top of one of these objects or from its `metadata`."""
    metadata = [as_object(place["metadata"]) for place in places if "metadata" in place]
    for place in (*places, *metadata):
        if not place.keys().isdisjoint(_SESSION_KEYS) and first(place, *_SESSION_KEYS) not in (None, ""):
            return str(first(place, *_SESSION_KEYS))
    return None
