"""Reads the file of --tool-schemas."""

from pathlib import Path
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.json_rows import json_rows
from qagent_mlflow.io.text import read_text
from qagent_mlflow.traffic.conversation import Function
from qagent_mlflow.traffic.tool_schemas import SCHEMA_ADVICE, read_tools, schema_in
from qagent_mlflow.traffic.values import decoded, first

_SHAPE = 'Give the `tools` list of a chat request, such as [{"type": "function", "function": {"name": ...}}].'


def read_tool_file(path: Path) -> list[Function]:
    """The file holds a list of tools, one tool a line, or an object with `tools`."""
    tools = []
    for row in json_rows(read_text(path, "tool schemas file"), path):
        try:
            definitions = decoded(first(row.value, "tools", "functions")) or [row.value]
            found = read_tools(definitions)
        except (AttributeError, TypeError):
            found = []
        if not (found or _is_providers_own(row.value)):
            raise InputError(f"{row.where} is not a function tool. {_SHAPE}")
        if not all(tool["name"].strip() for tool in found):
            raise InputError(f"{row.where} has a tool with an empty name. Name it, or remove it.")
        for definition in map(decoded, definitions):
            _check_schema_is_found(definition.get("function") or definition, row.where)
        tools += found
    if not tools:
        raise InputError(f"The tool schemas file {path} has no function tool. {_SHAPE}")
    return tools


def _check_schema_is_found(function: dict[str, Any], where: str) -> None:
    """A request may leave out the schema of a tool with no arguments, but not keep one under another key."""
    for key, value in function.items():
        if isinstance(value, dict) and "properties" in value and schema_in(function) is None:
            raise InputError(f"{where} has the schema of {function.get('name')} under {key}. {SCHEMA_ADVICE}")


def _is_providers_own(tool: object) -> bool:
    """A request's list may also hold tools such as OpenAI's web search, which a replay cannot offer."""
    return isinstance(tool, dict) and tool.get("type") not in (None, "function", "object")
