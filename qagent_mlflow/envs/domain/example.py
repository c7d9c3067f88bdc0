"""Reads the worked example in a task file, which the prompted format shows before each task."""

import json
import re

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from qagent_mlflow.agent.formats import tagged_text
from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.errors import InputError

_FORMS = "`user: TEXT`, `agent: TEXT` or `{tool: NAME, arguments: {...}, result: ...}`"
# With u for the user, t for a tool call and a for the agent. Many chat templates refuse any other order.
_ORDER = re.compile(r"(?:ut*a)+")


def read_example(turns: object, tools: tuple[Tool, ...], where: str) -> tuple[Message, ...]:
    """`where` names the example in error messages. Its tools are not run."""
    if not isinstance(turns, list):
        raise InputError(f"{where} must be a list of turns, each {_FORMS}.")
    messages = tuple(_message(turn, tools, f"{where}, turn {number}") for number, turn in enumerate(turns, 1))
    if not _ORDER.fullmatch("".join("t" if each.calls else each.role[0] for each in messages)):
        raise InputError(
            f"{where} must begin with the user, and answer each of the user's turns with any tool calls and "
            "then one turn of the agent."
        )
    return messages


def _message(turn: object, tools: tuple[Tool, ...], where: str) -> Message:
    match turn:
        case {"user": str(text), **rest} if text.strip() and not rest:
            return Message(role="user", content=text)
        case {"agent": str(text), **rest} if text.strip() and not rest:
            return Message(role="assistant", content=text)
        case {"tool": str(name), "result": result, **rest} if rest.keys() <= {"arguments"}:
            arguments = rest.get("arguments", {})
            _check_call(name, arguments, tools, where)
            shown = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
            call = ToolCall(raw=tagged_text(name, arguments), result=shown)
            return Message(role="assistant", content=call.raw, calls=(call,))
    raise InputError(f"{where} must be {_FORMS}.")


def _check_call(name: str, arguments: object, tools: tuple[Tool, ...], where: str) -> None:
    """A model copies the example, so a wrong call in it would be counted as the model's error."""
    schemas = {tool.name: tool.parameters for tool in tools}
    if name not in schemas:
        raise InputError(
            f"{where} calls {name}, which is not one of the agent's tools. Use one of {', '.join(schemas)}."
        )
    if problem := best_match(Draft202012Validator(schemas[name]).iter_errors(arguments)):
        raise InputError(f"{where} has bad arguments for {name}: {problem.message}.")
