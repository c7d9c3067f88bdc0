"""Reads the calls of an agent whose own prompt asks for them as text, in tags or in ReAct's form."""

import re

from qagent_mlflow.agent.calls import call_from_json, tagged_calls
from qagent_mlflow.episode import ToolCall

_ACTION = re.compile(r"Action:\s*(?:```\w*\s*)?(\{.*)", re.DOTALL)
# tau-bench's ReAct agent speaks to the user through this action.
_SPEAK = "respond"


def written_calls(text: str) -> tuple[ToolCall, ...]:
    if not (action := _ACTION.search(text)):
        return tuple(tagged_calls(text))
    call = call_from_json(action[1], action[1][: action[1].rfind("}") + 1])
    return () if call.name == _SPEAK else (call,)
