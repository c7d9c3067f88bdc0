"""Tools from typed functions. The schema comes from the signature, and an error's channel from its type."""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from qagent_mlflow.agent.protocols import Tool, ToolResult
from qagent_mlflow.episode import Channel
from qagent_mlflow.errors import SetupFault


class ToolError(Exception):
    """A tool's refusal. The agent reads its message."""

    channel = Channel.OTHER


class NotFound(ToolError):
    channel = Channel.ENTITY_NOT_FOUND


class NotAllowed(ToolError):
    channel = Channel.RULE_VIOLATION


class Toolbox:
    """Functions that take the state first and the agent's arguments after it."""

    def __init__(self, functions: Iterable[Callable[..., object]]) -> None:
        self._functions = {function.__name__: (function, _arguments(function)) for function in functions}
        self.tools = tuple(
            Tool(name, inspect.getdoc(function) or "", _schema(arguments))
            for name, (function, arguments) in self._functions.items()
        )

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def call(self, state: object, name: str, arguments: object) -> ToolResult:
        if name not in self:
            return ToolResult(f"Error: there is no tool named {name!r}.", Channel.UNKNOWN_TOOL)
        function, model = self._functions[name]
        try:
            typed = model.model_validate(arguments)
        except ValidationError as error:
            return ToolResult(
                f"Error: bad arguments for {name}: {error.errors()[0]['msg']}.", Channel.BAD_ARGUMENTS
            )
        try:
            result = function(state, **dict(typed))
            text = result if isinstance(result, str) else _as_json(result)
        except ToolError as error:
            return ToolResult(f"Error: {error}", error.channel)
        except Exception as error:
            raise SetupFault(f"the tool {name} crashed with {type(error).__name__}: {error}") from error
        return ToolResult(text)


def _as_json(result: object) -> str:
    return json.dumps(result, ensure_ascii=False, default=_plain)


def _plain(value: object) -> object:
    """Convert dates, decimals, dataclasses and sets to JSON. Sets are sorted, since their order varies."""
    return sorted(value, key=str) if isinstance(value, set | frozenset) else to_jsonable_python(value)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _arguments(function: Callable[..., object]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    every = list(inspect.signature(function).parameters.values())
    parameters = every[1:]
    if not every or any(parameter.name not in hints for parameter in parameters):
        raise TypeError(
            f"The tool {function.__name__} must take the state first, and a type on each other argument."
        )
    fields: dict[str, Any] = {
        parameter.name: (
            hints[parameter.name],
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in parameters
    }
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def _schema(arguments: type[BaseModel]) -> dict[str, Any]:
    schema = arguments.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    return schema
