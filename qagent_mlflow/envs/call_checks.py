"""Checks a call against the tools that its request offered. No tool is ever run."""

from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.validators import validator_for
from referencing import Registry

from qagent_mlflow.agent.dispatch import refusal, schema_refusal
from qagent_mlflow.agent.protocols import Tool, ToolResult
from qagent_mlflow.episode import Channel

NOT_RUN = ToolResult("")


class UnusableSchema(Exception):
    """A logged schema that is not valid JSON Schema, or that refers to a document outside the log."""


def check_call(
    tools: Mapping[str, Tool], name: str, arguments: Mapping[str, Any], *, has_schemas: bool
) -> ToolResult:
    if name not in tools:
        return refusal(Channel.UNKNOWN_TOOL, f"there is no tool named {name!r}")
    if not has_schemas:
        return NOT_RUN
    problem = schema_problem(tools[name].parameters, arguments)
    return schema_refusal(name, problem) if problem else NOT_RUN


def schema_problem(schema: Mapping[str, Any], value: Any) -> ValidationError | None:
    """Raises UnusableSchema."""
    try:
        # With an empty registry, a `$ref` to a URL is an error and not a download.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        problem: ValidationError | None = best_match(validator.iter_errors(value))
    # A broken schema can make a validator raise anything.
    except Exception:
        raise UnusableSchema from None
    return problem
