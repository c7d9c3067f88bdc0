"""Finds the JSON Schema in a tool's definition. Each API has its own key for it."""

from collections.abc import Mapping
from typing import Any

NO_PARAMETERS = {"type": "object", "properties": {}}
SCHEMA_ADVICE = (
    'Put it under parameters, input_schema or inputSchema, as {"type": "object", "properties": {...}}. '
    "A tool that takes no arguments has empty properties."
)
_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def schema_in(function: Mapping[str, Any]) -> Any:
    """Return the definition's schema, or None if it has none."""
    return next((function[key] for key in _KEYS if function.get(key) is not None), None)
