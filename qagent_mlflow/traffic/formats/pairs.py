"""A request and its response, as gateways and programs log them. The response may be a recorded stream."""

from contextlib import suppress
from typing import Any

from qagent_mlflow.traffic.formats.transcripts import session_in
from qagent_mlflow.traffic.messages import Transcript
from qagent_mlflow.traffic.origin import Origin
from qagent_mlflow.traffic.replies import read_response
from qagent_mlflow.traffic.requests import MESSAGE_KEYS, LoggedCall
from qagent_mlflow.traffic.skips import FAILED, NO_MESSAGES, NotACall, Unusable
from qagent_mlflow.traffic.values import as_object, decoded, first, logged

NAME = "requests and responses"
ADVICE = "Log the whole body of each request and response as JSON. An SDK's object has model_dump() for that."
_REQUEST_KEYS = ("request", "request_body", "body", "inputs", "input")
_REPLY_KEYS = ("response", "response_body", "output", "outputs", "completion", "chunks")
KEYS = frozenset((*_REQUEST_KEYS, *_REPLY_KEYS))


def recognises(record: dict[str, Any]) -> bool:
    return True


def read(record: dict[str, Any], origin: Origin) -> list[LoggedCall]:
    body = first(record, *_REQUEST_KEYS)
    if "messages" not in record:
        body = logged(body, "request")
    body = as_object(body)
    body = as_object(body.get("body")) or body
    request, response = record | body, first(record, *_REPLY_KEYS)
    call = LoggedCall(request, response, session=session_in(record, body))
    messages = decoded(first(request, *MESSAGE_KEYS))
    ends_in_reply = isinstance(messages, list) and bool(messages) and _is_reply(messages[-1])
    if response is not None:
        # Some logs keep the whole transcript, and its final answer again beside it.
        call.is_transcript = ends_in_reply and not _is_another_reply(response, messages[-1])
    elif record.get("error"):
        call.problem = NotACall(FAILED)
    elif not isinstance(messages, list):
        call.problem = NotACall(NO_MESSAGES)
    else:
        # A table of transcripts may have a null column for the response.
        call.is_transcript = not body or record.keys().isdisjoint(_REPLY_KEYS)
    return [call]


def _is_reply(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") == "assistant"


def _is_another_reply(response: Any, last_message: dict[str, Any]) -> bool:
    """Return whether the response is an API's reply that the messages do not end with already."""
    if isinstance(decoded(response), dict):
        with suppress(Unusable):
            return _gist(read_response(response)[0]) != _gist([last_message])
    return False


def _gist(messages: list[Any]) -> tuple[str, list[str]]:
    reply = Transcript(messages).turns[-1]
    return reply["content"].strip(), [call["name"] for call in reply["calls"]]
