"""Turns a logged call into an exchange, or says why it cannot be replayed. Every format ends here."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from qagent_mlflow.traffic.conversation import Exchange, Function, Turn
from qagent_mlflow.traffic.fields import asks_for_json, fields_obeyed_by, lacks_its_format, request_fields
from qagent_mlflow.traffic.messages import Transcript
from qagent_mlflow.traffic.replies import is_bare_json, read_response
from qagent_mlflow.traffic.skips import (
    NO_MESSAGES,
    NO_REPLY,
    WRONG_SHAPE,
    HistoryElsewhere,
    NotACall,
    NotLogged,
    Unusable,
)
from qagent_mlflow.traffic.tool_schemas import read_tools
from qagent_mlflow.traffic.values import as_object, decoded, first, is_placeholder, is_unset, logged

# Where a request or a transcript keeps its messages.
MESSAGE_KEYS = ("messages", "traj", "history", "input")
# Gateways, LangChain and OpenAI's SDK keep some of a request's fields under these keys.
_SETTINGS = ("model_parameters", "optional_params", "invocation_params", "model_config", "extra_body")
_PROVIDER_STATE = ("previous_response_id", "conversation", "prompt")
# The tokens that a chat template may add to a prompt.
_TEMPLATE_TOKENS = 100


@dataclass(slots=True)
class LoggedCall:
    """A request to a model and its response, or a whole transcript, as a format's reader finds it."""

    # The body of a request of any API that qagent reads.
    request: dict[str, Any]
    response: Any = None
    # If True, it has no response. Each assistant message is a decision, unless it has `is_example`.
    is_transcript: bool = False
    # Calls that share either of these are one conversation. Calls of two sessions never are.
    session: str | None = None
    trace: str | None = None
    # The ids of its span and of the span around that.
    span: str | None = None
    parent: str | None = None
    # As the provider counted them, from a tracer that can leave out a request's history without a trace.
    prompt_tokens: int | None = None
    # For one of qagent's episodes, the suite that has its tools.
    suite: str | None = None
    # Why it cannot be replayed, if only its format can tell.
    problem: Unusable | None = None


def read_call(call: LoggedCall) -> Exchange | Unusable:
    try:
        if call.problem:
            raise call.problem
        exchange = _read_transcript(call) if call.is_transcript else _read_pair(call)
        # Text that could not be stored or sent fails here.
        orjson.dumps([exchange.turns, exchange.session, exchange.trace, list(exchange.fields.values())])
        return exchange
    except (Unusable, *WRONG_SHAPE) as error:
        return _with_losses(reason_for(error), call)


def reason_for(error: Exception) -> Unusable:
    if isinstance(error, Unusable):
        return error
    if "surrogates" in str(error) or "UTF-8" in str(error):
        return Unusable("is not valid UTF-8 text")
    return Unusable("has messages or tools of an unknown shape")


def request_messages(request: dict[str, Any]) -> list[Any]:
    """Return the request's messages, after its system prompt if it has that beside them."""
    messages = logged(first(request, *MESSAGE_KEYS), "messages")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list):
        raise NotACall(NO_MESSAGES)
    if len(messages) == 1 and isinstance(messages[0], list):
        # LangChain sends a batch of one.
        messages = messages[0]
    system = request.get("instructions") or request.get("system")
    if not system:
        return list(messages)
    if is_placeholder(system):
        raise NotLogged("was logged with a placeholder in place of its system prompt")
    # A tracer may repeat the prompt as a message. Beside one, a key named `system` is the log's own.
    opening = Transcript(messages[:1]).system
    if opening and (opening == system or not request.get("instructions")):
        return list(messages)
    if isinstance(system, list) and "role" in system[0]:
        return [*system, *messages]
    return [{"role": "system", "content": system}, *messages]


def _read_pair(call: LoggedCall) -> Exchange:
    request = _whole_request(call.request)
    if first(request, *MESSAGE_KEYS) is None:
        raise NotACall(NO_MESSAGES)
    is_answer = isinstance(call.response, str) and is_bare_json(call.response) and asks_for_json(request)
    reply, shown = read_response({"content": call.response} if is_answer else call.response)
    if shown:
        request = shown | request | {"stream": shown.get("stream") or request.get("stream")}
    transcript = _history(request)
    if transcript.ends_in_reply:
        raise Unusable("asks the model to continue an assistant message, which a replay cannot do")
    if not transcript.turns:
        raise NotLogged("has a reply, but no message that it answers")
    transcript.extend(reply)
    if not transcript.ends_in_reply:
        transcript.gaps.append(NotLogged(NO_REPLY))
    exchange = _exchange(call, request, transcript, [len(transcript.turns) - 1])
    if not exchange.turns[-1]["calls"] and lacks_its_format(request):
        raise NotLogged("asked for its reply in a format whose schema was not logged")
    # If a call's tools were not logged, the tokens may be theirs.
    lacks_tools = exchange.turns[-1]["calls"] and "tools" not in request
    if call.prompt_tokens and not lacks_tools and _is_too_short(exchange, call.prompt_tokens):
        raise NotLogged("has far less text than the tokens that the provider counted for its request")
    if fields := request_fields(request):
        exchange.fields = dict.fromkeys(exchange.decisions, fields)
    return exchange


def _read_transcript(call: LoggedCall) -> Exchange:
    request = _whole_request(call.request)
    transcript = _history(request)
    decisions = _decisions(transcript.turns)
    if not decisions and not transcript.gaps:
        raise NotACall(NO_REPLY)
    del transcript.turns[max(decisions, default=0) + 1 :]
    exchange = _exchange(call, request, transcript, decisions)
    if fields := request_fields(request):
        for position in decisions:
            exchange.fields[position] = fields_obeyed_by(exchange.turns[position], fields)
    return exchange


def _whole_request(request: dict[str, Any]) -> dict[str, Any]:
    """Return the request with its settings at the top, and without the arguments that were not set."""
    given = {key: value for key, value in request.items() if value is not None and not is_unset(value)}
    if not given.keys().isdisjoint(_SETTINGS):
        for key in _SETTINGS:
            given = _whole_request(as_object(given.pop(key, None))) | given
    return given


def _history(request: dict[str, Any]) -> Transcript:
    if "input" in request and any(_is_provider_id(request.get(key), key) for key in _PROVIDER_STATE):
        raise HistoryElsewhere
    return Transcript(request_messages(request))


def _is_provider_id(value: Any, key: str) -> bool:
    """A log may have a `prompt` or a `conversation` of its own."""
    if isinstance(value, dict):
        return "id" in value
    return bool(value) and (key == "previous_response_id" or str(value).startswith("conv_"))


def _decisions(turns: list[Turn]) -> list[int]:
    """A greeting that answers nothing is no decision."""
    replies = [position for position, turn in enumerate(turns) if turn["role"] == "assistant"]
    return [position for position in replies if position and "is_example" not in turns[position]]


def _exchange(call: LoggedCall, request: dict[str, Any], found: Transcript, decisions: list[int]) -> Exchange:
    if found.gaps:
        raise found.gaps[0]
    tools: list[Function] = read_tools(logged(first(request, "tools", "functions"), "tools"))
    exchange = Exchange(found.system, found.turns, tools, decisions)
    exchange.session, exchange.trace, exchange.suite = call.session, call.trace, call.suite
    exchange.span, exchange.parent = call.span, call.parent
    return exchange


def _is_too_short(exchange: Exchange, prompt_tokens: int) -> bool:
    """Judges only a request that looks like a conversation's first. A token is seldom under two bytes."""
    if len(exchange.turns) > 2:
        return False
    size = len(orjson.dumps([exchange.system, exchange.turns[0]["content"], exchange.tools]))
    # A provider's own prompt about tools can take some hundreds of tokens more.
    return prompt_tokens > size / 2 + _TEMPLATE_TOKENS * (8 if exchange.tools else 1)


def _with_losses(reason: Unusable, call: LoggedCall) -> Unusable:
    """Count the replies and the tool calls that are lost with the call, as far as they can be read."""
    if not reason.replies:
        return reason
    with suppress(Unusable, *WRONG_SHAPE):
        if call.is_transcript:
            turns = Transcript(request_messages(call.request)).turns
            replies = [turns[position] for position in _decisions(turns)]
        else:
            replies = Transcript(read_response(decoded(call.response))[0]).turns[-1:]
        reason.replies = max(len(replies), 1)
        reason.calls = sum(len(reply["calls"]) for reply in replies)
    return reason
