"""Reads a logged JSON Schema, which may be empty or invalid."""

from collections.abc import Mapping, Sequence
from typing import Any

_EXACT_KEYWORDS = ("enum", "const", "pattern")
_LONGEST_REFERENCE_CHAIN = 8
_DEEPEST_UNION = 3


def resolved(schema: Any, root: Mapping[str, Any], *, unions: int = _DEEPEST_UNION) -> dict[str, Any]:
    """Follow a reference, and take the one real choice of an optional value, as Pydantic writes them."""
    for _ in range(_LONGEST_REFERENCE_CHAIN):
        if not isinstance(schema, dict):
            break
        choices = [
            choice
            for key in ("anyOf", "oneOf", "allOf")
            for choice in keyword(schema, key, list)
            if isinstance(choice, dict) and choice.get("type") != "null"
        ]
        if "$ref" in schema:
            inner: Any = root
            for step in str(schema["$ref"]).split("/")[1:]:
                inner = keyword(inner, step, dict)
        elif len(choices) == 1:
            [inner] = choices
        elif choices and unions:
            inner = _merged([resolved(choice, root, unions=unions - 1) for choice in choices])
        else:
            return schema
        rest = {key: schema[key] for key in schema.keys() - {"$ref", "anyOf", "oneOf", "allOf"}}
        schema = {**inner, **rest}
    return {}


def has_fixed_values(schema: Mapping[str, Any]) -> bool:
    return any(key in schema for key in _EXACT_KEYWORDS)


def keyword(schema: Mapping[str, Any], key: str, kind: type) -> Any:
    """Return the keyword's value, or an empty one if it is missing or of another type."""
    return value if isinstance(value := schema.get(key), kind) else kind()


def _merged(choices: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return one schema for a union, in which a value is fixed if it is fixed in any of the choices."""
    merged = {key: choice[key] for choice in choices for key in _EXACT_KEYWORDS if key in choice}
    merged["items"] = {"anyOf": [choice.get("items") for choice in choices]}
    merged["required"] = [name for choice in choices for name in keyword(choice, "required", list)]
    merged["properties"] = {}
    for choice in choices:
        for name, schema in keyword(choice, "properties", dict).items():
            merged["properties"].setdefault(name, {"anyOf": []})["anyOf"].append(schema)
    return merged
