"""Converts a call's arguments to the types in the tool's schema, as some of vLLM's parsers do.

For example, "5" becomes 5 where the schema wants an integer, and 5 becomes "5" where it wants a string.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import JsonValue

from qagent_mlflow.agent.calls import load_json
from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.episode import ToolCall

_TYPE_OF_VALUE = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def coerce_arguments(call: ToolCall, tools: Sequence[Tool]) -> ToolCall:
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None or not isinstance(call.arguments, dict):
        return call
    return call.model_copy(update={"arguments": _coerce(call.arguments, tool.parameters)})


def _coerce(value: JsonValue, schema: object) -> JsonValue:
    if not isinstance(schema, Mapping):
        return value
    if isinstance(value, dict):
        properties = schema.get("properties") or {}
        return {key: _coerce(item, properties.get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_coerce(item, schema.get("items")) for item in value]
    text = value if isinstance(value, str) else json.dumps(value)
    allowed = _allowed_types(schema)
    for name, convert in _CONVERTERS.items():
        if name in allowed:
            with suppress(ValueError, KeyError):
                return convert(text)
    try:
        return load_json(text)
    except ValueError:
        return text


def _allowed_types(schema: Mapping[str, Any]) -> set[str]:
    stated = schema.get("type", [])
    types = {stated} if isinstance(stated, str) else set(stated)
    types |= {_TYPE_OF_VALUE.get(type(value), "string") for value in schema.get("enum", ())}
    for key in ("anyOf", "oneOf", "allOf"):
        types.update(*(_allowed_types(each) for each in schema.get(key, ()) if isinstance(each, Mapping)))
    return types or {"string"}


def _number(text: str) -> int | float:
    with suppress(ValueError):
        return int(text)
    if not math.isfinite(number := float(text)):
        raise ValueError("JSON has no such number")
    return int(number) if number.is_integer() else number


# Where a schema allows several types, the first that fits the text is taken.
_CONVERTERS: dict[str, Callable[[str], JsonValue]] = {
    "null": lambda text: {"null": None}[text.lower()],
    "integer": int,
    "number": _number,
    "boolean": lambda text: {"true": True, "1": True, "false": False, "0": False}[text.strip().lower()],
    "object": load_json,
    "array": load_json,
    "string": str,
}
