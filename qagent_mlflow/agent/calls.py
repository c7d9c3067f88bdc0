"""Finds tool calls in a model's text. Nothing here repairs one: that would hide the damage."""

import re
from collections.abc import Collection
from functools import cache, lru_cache

import orjson
from pydantic import JsonValue

from qagent_mlflow.episode import Channel, ToolCall

# Deeper values are refused, so that a runaway reply cannot make its own episode unreadable.
MAX_DEPTH = 32

CALL_TAG = "tool_call"

_PROGRAM = re.compile(r"```[ \t]*(?:python3?|py|cpp|c\+\+)(?!\w)(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_CALL_IN_TEXT = re.compile(
    r"""
      <(?:tool_call|function_call|tool_use)> .*?
      (?: </(?:tool_call|function_call|tool_use)> | (?=<tool_call>) | \Z )
    | <function= .*? (?: </function> | \Z )
    | \[TOOL_CALL\] .*? (?: \[/TOOL_CALL\] | \Z )
    | (?: \[TOOL_CALLS\] | <\|python_tag\|> | <\|tool_call ) .*
    | \{ \s* (?: ["']type["'] \s*:\s* ["']function["'] \s*,\s* )?
      ["'](?:name|tool)["'] \s*:\s* ["'][^"'\n]{1,200}["'] \s*,\s*
      ["'](?:arguments|parameters|args)["'] [^\n]*
    | \{ \s* ["']arguments["'] \s*:\s* \{ [^\n]*
    """,
    re.DOTALL | re.VERBOSE,
)
_NAMED_TOOL = r"""(?mx)
      \{{ \s* ["'](?:name|tool|tool_name|function|action)["'] \s*:\s* ["'](?:{names})["']
      (?! \s*,\s* ["']description["'] ) .*  # With a description, it is the tool's schema and not a call.
    # A tool's name straight before an object is a call, whatever words or tags stand around it.
    | (?<!\w) (?:{names}) [^A-Za-z{{]{{0,6}} \{{ \s* (?: ["'] | \w+ : | \}} ) .*
    | (?i: \[ (?: tool\ call | calling\ tool ) : ) \s* (?:{names}) \b .*
    | <invoke\ name="(?:{names})" .*
    | ^ [ \t`\[]* (?:{names}) \( (?: .* \) [ \t`\]]* | [ \t]* ) $
"""
_CLOSING_TAG = re.compile(r"</\w*(?:tool|function)\w*>\Z")


def load_json(text: str) -> JsonValue:
    """Parse strict JSON of bounded depth. Raises ValueError for anything else."""
    value: JsonValue = orjson.loads(text)
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = [child for container in containers for child in container]
        if not level:
            return value
    raise ValueError(f"nested more than {MAX_DEPTH} deep")


def malformed(raw: str, problem: str, name: str | None = None, call_id: str | None = None) -> ToolCall:
    return ToolCall(raw=raw, id=call_id, name=name, error=Channel.MALFORMED_CALL, result=f"Error: {problem}.")


def call_from_object(raw: str, value: JsonValue, arguments_key: str = "arguments") -> ToolCall:
    if not isinstance(value, dict) or not isinstance(name := value.get("name"), str):
        return malformed(raw, 'a tool call must be a JSON object with "name" and "arguments"')
    return ToolCall(raw=raw, name=name, arguments=value.get(arguments_key, {}))


def call_from_json(raw: str, body: str, arguments_key: str = "arguments") -> ToolCall:
    try:
        return call_from_object(raw, load_json(body), arguments_key)
    except ValueError:
        return malformed(raw, "the tool call is not valid JSON")


def call_from_parts(raw: str, name: str, arguments: str, call_id: str | None = None) -> ToolCall:
    """Build a call from a tool's name and the JSON text of its arguments."""
    try:
        return ToolCall(raw=raw, id=call_id, name=name, arguments=load_json(arguments.strip() or "{}"))
    except ValueError:
        return malformed(raw, "the arguments of the tool call are not valid JSON", name, call_id)


@cache
def tagged(tag: str = CALL_TAG) -> re.Pattern[str]:
    # The first form lets a tag stand inside a JSON string. The second takes whatever else there is.
    return re.compile(
        rf"""<{tag}> ( (?: "(?:[^"\\\n]|\\.)*+" | [^"<] )*+ (?=</{tag}>) | .*? )
             (?: </{tag}> | (?=<{tag}>) | \Z )""",
        re.DOTALL | re.VERBOSE,
    )


def tagged_calls(text: str, tag: str = CALL_TAG) -> list[ToolCall]:
    """Return the calls of the prompted format."""
    return [call_from_json(match[0], match[1]) for match in tagged(tag).finditer(text)]


def missed_calls(text: str, tool_names: Collection[str]) -> list[ToolCall]:
    """Return a malformed call for each attempt at a call that is still in the text.

    Code blocks are not searched.
    """
    if not text:
        return []
    names = _any_of(frozenset(tool_names))
    prose = _PROGRAM.sub(lambda block: block[1] if re.match(rf"\s*({names})\(", block[1]) else "", text)
    found = _CALL_IN_TEXT.findall(prose) or re.findall(_NAMED_TOOL.format(names=names), prose)
    return [malformed(raw, "the tool call is not in the required format, so it was not run") for raw in found]


@lru_cache
def _any_of(names: frozenset[str]) -> str:
    return "|".join(map(re.escape, sorted(names)))


def is_unfinished(call: ToolCall, text: str) -> bool:
    """Return whether a cut-off reply's last call is one that the cut broke."""
    was_last = call.raw not in text or text.rstrip().endswith(call.raw.rstrip())
    return call.error is not None and was_last and not _CLOSING_TAG.search(call.raw)
