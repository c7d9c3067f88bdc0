"""Reads an answer in JSON, and the schema that its request gave for it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import JsonValue

from qagent_mlflow.agent.calls import load_json
from qagent_mlflow.envs.call_checks import UnusableSchema, schema_problem

_FENCED = re.compile(r"\s*```(?:json)?\s(.*)```\s*", re.DOTALL)
# The places where OpenAI's API, llama.cpp and vLLM take an answer's schema.
_SCHEMA_PATHS = (
    ("response_format", "json_schema", "schema"),
    ("response_format", "schema"),
    ("structured_outputs", "json"),
    ("guided_json",),
    ("json_schema",),
)


def json_answer(text: str, *, like: str) -> JsonValue:
    """Return the object or list that the text is, or else None.

    It may stand in a code block only if the answer that it is `like` does, since a program will read it.
    """
    fenced = _FENCED.fullmatch(text) if _FENCED.fullmatch(like) else None
    with suppress(ValueError):
        value = load_json(fenced[1] if fenced else text)
        if isinstance(value, dict | list):
            return value
    return None


def answer_schema(request_fields: Mapping[str, Any]) -> dict[str, Any]:
    for path in _SCHEMA_PATHS:
        value: Any = request_fields
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        if isinstance(value, dict):
            return value
    return {}


def fits(schema: Mapping[str, Any], value: JsonValue) -> bool:
    """A schema that cannot be used refuses nothing."""
    with suppress(UnusableSchema):
        return schema_problem(schema, value) is None
    return True
