"""Reads the calls of an agent whose own prompt asks for them as text, in tags or in ReAct's form."""

import re
from contextlib import suppress

from qagent_mlflow.agent.calls import call_from_json, load_json, tagged_calls
from qagent_mlflow.episode import ToolCall

_ACTION = re.compile(r"Action:\s*(?:```\w*\s*)?(\{.*)", re.DOTALL)
# tau-bench's ReAct agent speaks to the user through this action.
_SPEAK = "respond"
_ARGUMENT_KEYS = ("parameters", "args", "input")


def written_calls(text: str) -> tuple[ToolCall, ...]:
    if not (action := _ACTION.search(text)):
        return tuple(map(_with_arguments, tagged_calls(text)))
    call = call_from_json(action[1], action[1][: action[1].rfind("}") + 1])
    return () if call.name == _SPEAK else (_with_arguments(call),)


def _with_arguments(call: ToolCall) -> ToolCall:
    """An agent's prompt may ask for the arguments under another key, or beside the tool's name."""
    with suppress(ValueError):
        written = load_json(call.raw[call.raw.find("{") : call.raw.rfind("}") + 1])
        if isinstance(written, dict) and "arguments" not in written and not call.error:
            beside = {key: value for key, value in written.items() if key != "name"}
            named = (beside[key] for key in _ARGUMENT_KEYS if isinstance(beside.get(key), dict))
            return call.model_copy(update={"arguments": next(named, beside)})
    return call
