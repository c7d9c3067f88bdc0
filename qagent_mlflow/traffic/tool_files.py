"""Reads the file of --tool-schemas."""

from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.json_rows import json_rows
from qagent_mlflow.io.text import read_text
from qagent_mlflow.traffic.conversation import Function
from qagent_mlflow.traffic.messages import first, read_tools

_SHAPE = 'Give the `tools` list of a chat request, such as [{"type": "function", "function": {"name": ...}}].'


def read_tool_file(path: Path) -> list[Function]:
    """The file holds a list of tools, one tool a line, or an object with `tools`."""
    tools = []
    for row in json_rows(read_text(path, "tool schemas file"), path):
        try:
            found = read_tools(first(row.value, "tools", "functions") or [row.value])
        except (AttributeError, TypeError):
            found = []
        if not (found or _is_providers_own(row.value)):
            raise InputError(f"{row.where} is not a function tool. {_SHAPE}")
        tools += found
    if not tools:
        raise InputError(f"The tool schemas file {path} has no function tool. {_SHAPE}")
    return tools


def _is_providers_own(tool: object) -> bool:
    """A request's list may also hold tools such as OpenAI's web search, which a replay cannot offer."""
    return isinstance(tool, dict) and tool.get("type") not in (None, "function", "object")
