"""Gives types to the unquoted values in a YAML task's state and in its solution's arguments.

The task's other fields are text, and stay exactly as they were typed.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.domain.world import toolboxes
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.yaml_files import Unquoted

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
_NUMBER = re.compile(r"[-+]?(\d[\d_]*(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
# A postal code, a phone number or an id: as a number it would lose its first character or its separators.
_LOOKS_LIKE_AN_ID = re.compile(r"\+|0\d|.*_|\d+[eE]\d")
_LONGEST_NUMBER = 100

logger = logging.getLogger(__name__)


class ValueReader:
    def __init__(self, domain: Domain, path: Path) -> None:
        self._path = path
        self._schemas = {tool.name: tool.parameters for box in toolboxes(domain) for tool in box.tools}
        # How each ambiguous value of a state was read, with the first line that has it.
        self._guesses: dict[str, str] = {}

    def typed_task(self, task: object) -> object:
        """Return the task with typed values. Whatever has the wrong shape is left for validation to name."""
        if not isinstance(task, dict):
            return task
        typed = dict(task)
        if "state" in task:
            typed["state"] = _map_values(task["state"], self._state_value)
        for key in ("solution", "example"):
            if isinstance(task.get(key), list):
                typed[key] = [self._typed_step(step) for step in task[key]]
        return typed

    def warn_of_guesses(self) -> None:
        if self._guesses:
            logger.warning(
                "A state in %s has values that could be either text or a number or boolean: %s. If that is "
                "wrong, put text in quotes, and write a number or a boolean as JSON does.",
                self._path,
                "; ".join(list(self._guesses.values())[:10]),
            )

    def _state_value(self, text: Unquoted) -> object:
        """A state has no schema. A value such as 02134 is kept as text, and one such as 19.90 is a number."""
        literal = _literal(text)
        if literal is None:
            return str(text)
        if _is_unambiguous(text, literal):
            return literal
        value = str(text) if _LOOKS_LIKE_AN_ID.match(text) else literal
        self._guesses.setdefault(text, f"{text} on line {text.line} is read as {json.dumps(value)}")
        return value

    def _typed_step(self, step: object) -> object:
        if not isinstance(step, dict) or not isinstance(tool := step.get("tool"), str):
            return step
        if isinstance(step.get("result"), dict | list):
            step = step | {"result": _map_values(step["result"], self._state_value)}
        if tool not in self._schemas or "arguments" not in step:
            return step | {"arguments": _map_values(step.get("arguments", {}), str)}
        schema = self._schemas[tool]
        definitions = schema.get("definitions", {}) | schema.get("$defs", {})
        return step | {"arguments": self._argument(step["arguments"], [schema], definitions, tool)}

    def _argument(
        self, value: object, schemas: list[Any], definitions: Mapping[str, Any], tool: str
    ) -> object:
        """Convert a value by the JSON schemas that it may fit. An empty schema allows anything."""
        options = [option for schema in schemas for option in _alternatives(schema, definitions)]
        if isinstance(value, dict):
            return {
                key: self._argument(item, _property_schemas(options, key), definitions, tool)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [
                self._argument(item, _item_schemas(options, position), definitions, tool)
                for position, item in enumerate(value)
            ]
        if not isinstance(value, Unquoted):
            return value
        types = {option.get("type", "any") for option in options} - {"null", "array", "object"}
        if (literal := _literal(value)) is None or types == {"string"}:
            return str(value)
        if not types & {"string", "any"} or _is_unambiguous(value, literal):
            return literal
        raise InputError(
            f"Line {value.line} of {self._path}: {value} could be text or {json.dumps(literal)}, and {tool} "
            f"gives that argument no single type. Write '{value}' in quotes, or {json.dumps(literal)}."
        )


def _map_values(value: object, convert: Callable[[Unquoted], object]) -> object:
    if isinstance(value, dict):
        return {key: _map_values(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_values(item, convert) for item in value]
    return convert(value) if isinstance(value, Unquoted) else value


def _literal(text: str) -> bool | int | float | None:
    """Return the decimal number or the boolean that the text could stand for, if there is one."""
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return _BOOLEANS.get(text.lower())
    digits = text.replace("_", "")
    return int(digits) if digits.lstrip("-+").isdecimal() else float(digits)


def _is_unambiguous(text: str, literal: object) -> bool:
    """Return whether the value would be written out again just as it was typed, as 12.5 and true are."""
    return json.dumps(literal) == text.lower()


def _alternatives(schema: object, definitions: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if not isinstance(schema, Mapping):
        yield {}
    elif "$ref" in schema:
        yield from _alternatives(definitions.get(schema["$ref"].rpartition("/")[2]), definitions)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        for choice in choices:
            yield from _alternatives(choice, definitions)
    elif isinstance(types := schema.get("type"), list):
        yield from ({**schema, "type": name} for name in types)
    else:
        yield schema


def _property_schemas(options: list[Mapping[str, Any]], key: str) -> list[Any]:
    schemas = []
    for option in options:
        if option.get("type", "object") == "object":
            schemas.append(option.get("properties", {}).get(key, option.get("additionalProperties")))
    # False forbids the key, which the tool itself then reports.
    return [schema for schema in schemas if schema is not False]


def _item_schemas(options: list[Mapping[str, Any]], position: int) -> list[Any]:
    schemas = []
    for option in options:
        if option.get("type", "array") == "array":
            leading = option.get("prefixItems", ())
            schemas.append(leading[position] if position < len(leading) else option.get("items"))
    return schemas
