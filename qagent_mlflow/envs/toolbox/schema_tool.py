"""A tool that a team already has for the OpenAI API: a JSON Schema, and the function that handles it."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, SchemaResource

from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.traffic.tool_schemas import NO_PARAMETERS, SCHEMA_ADVICE, schema_in

_SCHEMA_KEYWORDS = {"type", "properties", "$ref", "allOf", "anyOf", "oneOf"}


class SchemaTool:
    """A tool's definition with its handler, which gets the call's arguments as keywords.

    The definition is a tool as OpenAI's APIs, Anthropic's API or MCP list it. If the handler's first
    parameter is not in the schema and has no default, it gets the episode's state.
    """

    def __init__(self, definition: Mapping[str, Any], handler: Callable[..., object]) -> None:
        self.tool = _read_definition(definition)
        if not callable(handler):
            raise TypeError(f"The handler of {self.tool.name} must be a function, and it is {handler!r}.")
        self.handler = handler
        self._validator = Draft202012Validator(self.tool.parameters)
        self._signature = inspect.signature(handler)
        properties = self.tool.parameters.get("properties", {})
        first = next(iter(self._signature.parameters.values()), None)
        self._takes_state = bool(
            first
            and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
            and first.default is first.empty
            and first.name not in properties
        )
        for names in (properties, self.tool.parameters.get("required", ())):
            try:
                self._bound(None, dict.fromkeys(names))
            except TypeError as error:
                raise TypeError(
                    f"The handler of {self.tool.name} does not fit its schema: {error}. It must take each "
                    "property as a keyword, with a default for those that are not required."
                ) from None

    def bind(self, state: object, arguments: Any) -> Callable[[], object]:
        """Return the call, ready to run. Raises ValueError if the arguments do not fit."""
        if problem := best_match(self._validator.iter_errors(arguments)):
            raise ValueError(problem.message)
        try:
            bound = self._bound(state, arguments)
        except TypeError as error:
            # Most schemas allow further properties, and most handlers do not.
            raise ValueError(str(error)) from None
        return lambda: self.handler(*bound.args, **bound.kwargs)

    def _bound(self, state: object, arguments: Mapping[str, Any]) -> inspect.BoundArguments:
        if self._takes_state:
            return self._signature.bind(state, **arguments)
        return self._signature.bind(**arguments)


def _read_definition(definition: Any) -> Tool:
    function = definition.get("function", definition) if isinstance(definition, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(name := function.get("name"), str) or not name:
        raise TypeError('A SchemaTool\'s definition needs a name, as in {"name": ..., "parameters": ...}.')
    if (schema := schema_in(function)) is None:
        raise TypeError(f"The tool {name} has no schema. {SCHEMA_ADVICE}")
    parameters = json.loads(json.dumps(schema or NO_PARAMETERS))
    try:
        Draft202012Validator.check_schema(parameters)
        root = DRAFT202012.create_resource(parameters)
        # An empty registry fetches nothing.
        resolver = Registry[Any]().resolver_with_root(root)
        for reference in _references(root):
            resolver.lookup(reference)
    except SchemaError as error:
        raise TypeError(
            f"The parameters of {name} are not valid JSON Schema at {error.json_path}: {error.message}."
        ) from None
    except Unresolvable:
        raise TypeError(f"The parameters of {name} refer to {reference}. Put it in their $defs.") from None
    if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
        raise TypeError(f'The parameters of {name} must have "type": "object".')
    if not parameters.keys() & _SCHEMA_KEYWORDS:
        raise TypeError(f"The parameters of {name} are not a JSON Schema. {SCHEMA_ADVICE}")
    return Tool(name, str(function.get("description") or ""), parameters)


def _references(schema: SchemaResource) -> Iterator[str]:
    if isinstance(schema.contents, Mapping) and "$ref" in schema.contents:
        yield schema.contents["$ref"]
    for part in schema.subresources():
        yield from _references(part)
