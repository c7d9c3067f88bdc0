"""Recognises a record's format, and reads it as exchanges."""

from collections.abc import Iterator
from typing import Any

import orjson

from qagent_mlflow.traffic.conversation import Exchange, Unusable
from qagent_mlflow.traffic.json_stream import RawRecord
from qagent_mlflow.traffic.messages import decoded, first, read_messages
from qagent_mlflow.traffic.requests import NO_MESSAGES, read_request
from qagent_mlflow.traffic.traces import model_spans, read_span

_SESSION_KEYS = ("conversation_id", "session_id", "thread_id", "conversationId", "sessionId")
_REPLY_KEYS = ("response", "response_body", "output", "outputs", "completion")
# What reading a record of the wrong shape raises.
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


def exchanges_in(raw: RawRecord) -> Iterator[Exchange | Unusable]:
    """Yield each exchange of a record, or the reason why it cannot be used."""
    try:
        for value, header in raw.values():
            try:
                spans = model_spans(value)
                found = [_checked(_read(value, header))] if spans is None else []
            except (Unusable, *_WRONG_SHAPE) as error:
                yield _reason(error)
                continue
            yield from found
            for span in spans or ():
                try:
                    yield _checked(read_span(span))
                except (Unusable, *_WRONG_SHAPE) as error:
                    yield _reason(error)
    except Unusable as error:
        yield error


def _reason(error: Exception) -> Unusable:
    if isinstance(error, Unusable):
        return error
    if "surrogates" in str(error) or "UTF-8" in str(error):
        return Unusable("is not valid UTF-8 text")
    return Unusable("has messages or tools of an unknown shape")


def _checked(exchange: Exchange) -> Exchange:
    """Hash the exchange now, since that fails on text that could not be stored or sent."""
    _ = exchange.end, exchange.prompt, orjson.dumps([exchange.turns, exchange.session])
    return exchange


def _read(record: Any, header: dict[str, Any]) -> Exchange:
    if not isinstance(record, dict):
        raise Unusable(NO_MESSAGES)
    if record.keys() >= {"schema", "suite", "task_id", "termination"}:
        return _episode(record)
    if record.keys() >= {"task_id", "termination_reason", "messages"}:
        return _tau2_simulation(record, header)
    request = decoded(first(record, "request", "request_body", "body", "inputs", "input"))
    is_wrapped = isinstance(request, dict)
    if not is_wrapped:
        request = record
    request = decoded(request.get("body")) or request
    replies = [record[key] for key in _REPLY_KEYS if record.get(key) is not None]
    expects_reply, has_error = not record.keys().isdisjoint(_REPLY_KEYS), bool(record.get("error"))
    # A request that failed is no transcript, but a table of transcripts may have a null column or an error.
    if not replies and ((expects_reply or has_error) if is_wrapped else (expects_reply and has_error)):
        raise Unusable("has no reply of the agent's")
    exchange = read_request(record | request, replies[0] if replies else None)
    places = (record, request, decoded(record.get("metadata")), request.get("metadata"))
    sessions = (first(place, *_SESSION_KEYS) for place in places if isinstance(place, dict))
    exchange.session = next((str(each) for each in sessions if each not in (None, "")), None)
    return exchange


def _episode(episode: dict[str, Any]) -> Exchange:
    if episode["kind"] == "replay":
        raise Unusable("is itself a replay")
    messages: list[dict[str, Any]] = []
    for message in episode["messages"]:
        calls = (message.get("calls") or ()) if message["role"] == "assistant" else ()
        whole = [call for call in calls if call.get("name") and isinstance(call.get("arguments"), dict)]
        content = message["content"]
        for call in whole:
            content = content.replace(call["raw"], "")
        if message["role"] == "user" and message.get("calls") and not content:
            continue
        own = {"content": content.strip(), "tool_calls": whole}
        messages.append(message | own | {"finish_reason": "length" if message.get("cut_off") else None})
        messages += [{"role": "tool", "content": call.get("result")} for call in whole]
        messages += [{"role": "user", "content": call.get("result")} for call in calls if call not in whole]
    return Exchange(*read_messages(messages), tools=[], is_transcript=True, suite=str(episode["suite"]))


def _tau2_simulation(simulation: dict[str, Any], header: dict[str, Any]) -> Exchange:
    """The agent sees neither the user's own tool calls nor their results."""
    policy = simulation.get("policy") or header.get("info", {}).get("environment_info", {}).get("policy")
    if not policy:
        raise Unusable("is a tau2 simulation without the `info` that holds its policy before it")
    seen = [
        each
        for message in simulation["messages"] or ()
        for each in message.get("tool_messages") or [message]
        if each.get("requestor") != "user" and not (each["role"] == "user" and each.get("tool_calls"))
    ]
    if not any(each["role"] == "user" for each in seen):
        # In solo mode, the task's ticket stands for the user.
        if "tasks" not in header:
            raise Unusable("is a solo tau2 simulation without the `tasks` that hold its ticket before it")
        tasks = (task for task in header["tasks"] or () if task["id"] == simulation["task_id"])
        seen[:0] = [{"role": "user", "content": task["ticket"]} for task in tasks if task.get("ticket")]
    return Exchange(str(policy), read_messages(seen)[1], tools=[], is_transcript=True)
