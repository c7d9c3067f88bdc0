"""Reads the model calls in MLflow's traces, and in OpenTelemetry's JSON export."""

from dataclasses import dataclass
from typing import Any

from qagent_mlflow.traffic.conversation import Exchange, Unusable
from qagent_mlflow.traffic.messages import decoded, first
from qagent_mlflow.traffic.requests import read_request

_MODEL_TYPES = ("CHAT_MODEL", "LLM")
_TYPE_KEYS = ("mlflow.spanType", "openinference.span.kind")
# In each list, MLflow's key is followed by those of the conventions that it translates.
_INPUT_KEYS = ("mlflow.spanInputs", "gen_ai.input.messages", "input.value")
_OUTPUT_KEYS = ("mlflow.spanOutputs", "gen_ai.output.messages", "output.value")
_TOOL_KEYS = ("mlflow.chat.tools", "gen_ai.tool.definitions")
_SESSION_KEYS = ("gen_ai.conversation.id", "session.id")
# OpenLLMetry gives each field of each message a key of its own. MLflow translates only one of them.
_FLAT_PROMPT = "gen_ai.prompt.0.role"


@dataclass(frozen=True)
class Span:
    attributes: dict[str, Any]
    trace: str
    session: str | None


def model_spans(record: Any) -> list[Span] | None:
    """Return the spans in which a model was called, or None if the record is no trace."""
    if not isinstance(record, dict):
        return None
    if scopes := first(record, "scopeSpans", "instrumentationLibrarySpans"):
        spans = [span for scope in scopes for span in scope.get("spans") or ()]
        return _innermost(spans, None, None)
    # A row of the table that mlflow.search_traces returns has the whole trace in one column.
    trace = decoded(record["trace"]) if isinstance(record.get("trace"), str | dict) else record
    trace = trace if isinstance(trace, dict) else record
    data = trace["data"] if isinstance(trace.get("data"), dict) else record
    if "spans" not in data:
        return None
    info = trace.get("info") or record
    if "qagent.episode" in (info.get("tags") or {}):
        raise Unusable("is one of qagent's own traces, which hold only a part of each request")
    metadata = first(info, "trace_metadata", "request_metadata") or {}
    found = _innermost(
        decoded(data["spans"]) or [],
        first(info, "trace_id", "request_id"),
        metadata.get("mlflow.trace.session"),
    )
    if not found:
        raise Unusable("is a trace with no span of a chat model")
    return found


def read_span(span: Span) -> Exchange:
    attributes = span.attributes
    if not _has_inputs(attributes):
        raise Unusable("is a model's span that was logged without its inputs")
    if _FLAT_PROMPT in attributes:
        inputs: Any = _unflattened(attributes, "gen_ai.prompt.")
        outputs: Any = _unflattened(attributes, "gen_ai.completion.")[:1]
    else:
        inputs, outputs = (decoded(first(attributes, *keys)) for keys in (_INPUT_KEYS, _OUTPUT_KEYS))
    if (chat := attributes.get("mlflow.chat.messages")) and not (
        isinstance(outputs, dict) and "choices" in outputs
    ):
        # MLflow 2 keeps a framework's own objects as the inputs, and the chat here.
        inputs, outputs = chat[:-1], chat[-1:]
    if not outputs:
        raise Unusable("has no reply of the agent's")
    request = {
        "invocation_params": attributes.get("invocation_params"),
        "system": decoded(attributes.get("gen_ai.system_instructions")),
    } | (inputs if isinstance(inputs, dict) else {"messages": inputs})
    if tools := first(attributes, *_TOOL_KEYS) or _unflattened(attributes, "llm.request.functions."):
        request["tools"] = request.get("tools") or tools
    exchange = read_request(request, outputs)
    exchange.trace, exchange.session = span.trace, span.session
    return exchange


def _innermost(spans: list[dict[str, Any]], trace: str | None, session: str | None) -> list[Span]:
    """A framework's span and its client's span record one call. The client's has what was really sent."""
    calls = [(span, found) for span in spans if _is_model_call(found := _attributes(span))]
    whole = [span for span, attributes in calls if _has_inputs(attributes)]
    parents, whole_ids = set(map(_parent_id, whole)) - {None, ""}, set(map(_span_id, whole)) - {None, ""}
    return [
        Span(
            attributes,
            str(trace or first(span, "trace_id", "traceId") or attributes.get("mlflow.traceRequestId")),
            str(session or first(attributes, *_SESSION_KEYS) or "") or None,
        )
        for span, attributes in calls
        if _span_id(span) not in parents and (_has_inputs(attributes) or _parent_id(span) not in whole_ids)
    ]


def _span_id(span: dict[str, Any]) -> Any:
    return first(span.get("context") or span, "span_id", "spanId")


def _parent_id(span: dict[str, Any]) -> Any:
    return first(span, "parent_span_id", "parent_id", "parentSpanId")


def _attributes(span: dict[str, Any]) -> dict[str, Any]:
    """MLflow writes each value as JSON text, and OpenTelemetry wraps it in an object that names its type."""
    given = span.get("attributes") or {}
    if isinstance(given, list):
        return {each["key"]: next(iter(each["value"].values()), None) for each in given}
    beside = {"mlflow.spanType": "span_type", "mlflow.spanInputs": "inputs", "mlflow.spanOutputs": "outputs"}
    return {key: span.get(name) for key, name in beside.items()} | {
        key: decoded(value) for key, value in given.items()
    }


def _is_model_call(attributes: dict[str, Any]) -> bool:
    is_chat = attributes.get("gen_ai.operation.name") == "chat"
    return is_chat or first(attributes, *_TYPE_KEYS) in _MODEL_TYPES or _FLAT_PROMPT in attributes


def _has_inputs(attributes: dict[str, Any]) -> bool:
    """Tracers can be told to leave the messages out, and OpenTelemetry's do so by default."""
    return _FLAT_PROMPT in attributes or first(attributes, *_INPUT_KEYS) not in (None, "null")


def _unflattened(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Turn keys such as PREFIX.0.tool_calls.0.name back into a list of objects."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and (parts := key.removeprefix(prefix).partition("."))[0].isdecimal():
            items.setdefault(int(parts[0]), {})[parts[2]] = value
    return [item | {"tool_calls": _unflattened(item, "tool_calls.")} for _, item in sorted(items.items())]
