"""Finds why a call of the team's agent failed: from the offered tools, and from the result that came back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from qagent_mlflow.agent.calls import malformed
from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.analysis.error_text import Rule, classify, is_error
from qagent_mlflow.envs.call_checks import UnusableSchema, check_call
from qagent_mlflow.episode import ToolCall

# How agent frameworks and tools hand a failure to the model, besides a text that begins with "Error".
_FAILURE = re.compile(
    r"""\s*(
        (?i: error ) \s*: | An\ error\ occurred | Traceback\ \(most | \w+(Error|Exception)[:(]
      | \{\s* ["']error["'] \s*:\s* (?! \s | null | None | false | False | "" | '' )
      | \[?\{\s* "type":\s*"text",\s*"text":\s*"Error\b
    )""",
    re.VERBOSE,
)


def checked(call: ToolCall, tools: Mapping[str, Tool]) -> ToolCall:
    """Return the call with the error that shows before any tool has run, if it has one."""
    if call.error:
        return call
    if not isinstance(call.arguments, dict) or not call.name:
        return malformed(call.raw, "the arguments of the tool call are not a JSON object", call.name, call.id)
    offered = {call.name: _with_optional_arguments(tools[call.name])} if call.name in tools else {}
    try:
        outcome = check_call(offered, call.name, call.arguments, has_schemas=True)
    except UnusableSchema:
        return call
    if not outcome.error:
        return call
    return call.model_copy(update={"error": outcome.error, "result": outcome.result})


def with_result(call: ToolCall, result: str, rules: Sequence[Rule], *, flagged: bool) -> ToolCall:
    """`flagged` means that the request itself marks the result as an error."""
    error = call.error
    if not error and (flagged or _FAILURE.match(result) or is_error(result, rules)):
        error = classify(result, tool=call.name, user_tools=(), rules=rules)
    return call.model_copy(update={"result": result, "error": error})


def _with_optional_arguments(tool: Tool) -> Tool:
    """OpenAI's strict mode makes frameworks list every argument as required, even one with a default."""
    required, properties = tool.parameters.get("required"), tool.parameters.get("properties")
    if not (isinstance(required, list) and isinstance(properties, dict)):
        return tool
    needed = [name for name in required if not _is_optional(properties.get(str(name)))]
    return replace(tool, parameters=tool.parameters | {"required": needed})


def _is_optional(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    choices, types = schema.get("anyOf"), schema.get("type")
    is_nullable = isinstance(choices, list) and {"type": "null"} in choices
    return "default" in schema or is_nullable or (isinstance(types, list) and "null" in types)
