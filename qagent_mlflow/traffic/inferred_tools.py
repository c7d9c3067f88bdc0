"""Describes tools from their recorded calls, for a log that has no schemas."""

import re
from typing import Any

from qagent_mlflow.traffic.conversation import Exchange, Function

_NAME = re.compile(r"[\w.-]{1,64}")
# A damaged log could otherwise fill the prompt.
_MOST_TOOLS, _MOST_PROPERTIES = 128, 64
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


class ToolInference:
    def __init__(self) -> None:
        self._schemas: dict[str, dict[str, Any]] = {}

    def add(self, exchange: Exchange) -> None:
        for call in (call for at in exchange.decisions for call in exchange.turns[at]["calls"]):
            name = call["name"]
            is_known = name in self._schemas or (len(self._schemas) < _MOST_TOOLS and _NAME.fullmatch(name))
            if is_known and isinstance(call["arguments"], dict):
                _widen(self._schemas.setdefault(name, {}), call["arguments"])

    def tools(self) -> list[Function]:
        return [
            {"name": name, "description": "", "parameters": self._schemas[name]}
            for name in sorted(self._schemas)
        ]


def _widen(schema: dict[str, Any], value: Any) -> None:
    """Change the schema so that it describes this value too. Of two types, the first one stays."""
    kind = _TYPES.get(type(value))
    if kind == "number" and schema.get("type") == "integer":
        schema["type"] = kind
    if kind is None or schema.setdefault("type", kind) != kind:
        return
    if kind == "array":
        items = schema.setdefault("items", {})
        for item in value:
            _widen(items, item)
    elif kind == "object":
        properties = schema.setdefault("properties", {})
        for key, item in value.items():
            if item is not None and (key in properties or len(properties) < _MOST_PROPERTIES):
                _widen(properties.setdefault(key, {}), item)
        schema["required"] = [key for key in schema.get("required", properties) if value.get(key) is not None]
