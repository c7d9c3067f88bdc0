"""One function for each model family's tool-call format."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from qagent_mlflow.agent.calls import call_from_parts
from qagent_mlflow.agent.parsers.coercion import coerce_arguments
from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.episode import ToolCall

# The reply's text without its calls, and the calls.
ParsedReply = tuple[str, list[ToolCall]]

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_BLOCK = re.compile(rf"{_OPEN}(.*?)(?:{_CLOSE}|\Z)", re.DOTALL)
_XML_START = re.compile(rf"{_OPEN}|<function=")
_XML_FUNCTION = re.compile(r"<function=([^<>]*)>(.*?)(?:</function>|(?=<function=)|\Z)", re.DOTALL)
_XML_PARAMETER = re.compile(
    r"<\s*parameter\s*=\s*([^>]*)>\n?(.*?)\n?(?:<\s*/\s*parameter\s*>|(?=<\s*parameter\s*=))", re.DOTALL
)
_MISTRAL_MARK = "[TOOL_CALLS]"
_MISTRAL_CALL = re.compile(r"(.*?)(?:\[ARGS\]|(?=\{)|\Z)(.*)", re.DOTALL)
_LLAMA_MARK = "<|python_tag|>"
# A model's JSON can be nested deeply enough to exhaust the stack.
_NOT_A_CALL = (ValueError, LookupError, TypeError, RecursionError)


def hermes(text: str, tools: Sequence[Tool]) -> ParsedReply:
    """Read JSON objects in <tool_call> tags. One broken call makes the parser reject all of them."""
    try:
        blocks = [(block[0], json.loads(block[1])) for block in _BLOCK.finditer(text)]
        calls = [_call(raw, body["name"], json.dumps(body["arguments"])) for raw, body in blocks]
    except _NOT_A_CALL:
        return text, []
    return text.partition(_OPEN)[0].strip() if calls else text, calls


def granite4(text: str, tools: Sequence[Tool]) -> ParsedReply:
    """Read the Hermes format, where every tag must be closed and the arguments may be a JSON string."""
    tags = re.findall(f"{_OPEN}|{_CLOSE}", text)
    if not tags or tags != [_OPEN, _CLOSE] * (len(tags) // 2):
        return text, []
    try:
        blocks = [(block[0], json.loads(block[1])) for block in _BLOCK.finditer(text)]
        calls = [_call(raw, body["name"], _arguments_text(body["arguments"])) for raw, body in blocks]
    except _NOT_A_CALL:
        return text, []
    return _BLOCK.sub("", text).strip(), calls


def qwen_xml(text: str, tools: Sequence[Tool]) -> ParsedReply:
    """Read <function=NAME> blocks. The closing tags and the surrounding <tool_call> may be missing."""
    calls = []
    for function in _XML_FUNCTION.finditer(text):
        arguments = json.dumps(dict(_XML_PARAMETER.findall(function[2])))
        calls.append(coerce_arguments(_call(function[0], function[1], arguments), tools))
    if not calls:
        return text, []
    return _XML_START.split(text, maxsplit=1)[0].strip(), calls


def mistral(text: str, tools: Sequence[Tool]) -> ParsedReply:
    """Read `[TOOL_CALLS]name[ARGS]{...}`, and ignore any text that follows the arguments."""
    content, *chunks = text.split(_MISTRAL_MARK)
    calls = []
    for chunk in chunks:
        parts = _MISTRAL_CALL.match(chunk)
        assert parts, "the pattern matches any text"
        name, arguments = parts[1].strip(), parts[2].strip()
        try:
            arguments = arguments[: json.JSONDecoder().raw_decode(arguments)[1]]
        except _NOT_A_CALL:
            arguments = arguments or "{}"
        calls.append(coerce_arguments(_call(_MISTRAL_MARK + chunk, name, arguments), tools))
    return content.strip() if calls else text, calls


def mistral_list(text: str, tools: Sequence[Tool]) -> ParsedReply:
    """Read `[TOOL_CALLS][{"name": ..., "arguments": ...}]`, the format of Mistral's earlier models."""
    content, *chunks = text.split(_MISTRAL_MARK)
    body = next(filter(None, map(str.strip, chunks)), "")
    bracketed = re.search(r"\[\{.*\}\]", body, re.DOTALL)
    for candidate in (body, bracketed[0] if bracketed else ""):
        try:
            listed = json.JSONDecoder().raw_decode(candidate)[0]
        except _NOT_A_CALL:
            continue
        calls = [
            _call(
                _MISTRAL_MARK + json.dumps([item]),
                name if isinstance(name := item.get("name"), str) else "",
                "{}" if item.get("arguments") is None else _arguments_text(item["arguments"]),
            )
            for item in (listed if isinstance(listed, list) else [listed])
            if isinstance(item, dict) and item.keys() & {"name", "arguments"}
        ]
        return content.strip() if calls else text, calls
    return text, []


def llama_json(text: str, tools: Sequence[Tool]) -> ParsedReply:
    """Read JSON calls with semicolons between them, from the start of the reply or after <|python_tag|>."""
    content, _, listed = ("", "", text) if text.startswith("{") else text.partition(_LLAMA_MARK)
    try:
        calls = [
            _call(
                raw, body["name"], _arguments_text(body["arguments" if "arguments" in body else "parameters"])
            )
            for raw, body in _json_sequence(listed)
        ]
    except _NOT_A_CALL:
        return text, []
    return content.strip() if calls else text, [coerce_arguments(call, tools) for call in calls]


def _json_sequence(text: str) -> Iterator[tuple[str, Any]]:
    """Yield the text and value of each JSON value between semicolons. Raises ValueError for other text."""
    while text := text.strip():
        value, end = json.JSONDecoder().raw_decode(text)
        yield text[:end], value
        text = text[end:].strip()
        if text and not text.startswith(";"):
            raise ValueError("text follows the call")
        text = text[1:]


def _arguments_text(arguments: object) -> str:
    if arguments is None:
        raise TypeError("the arguments are null")
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _call(raw: str, name: object, arguments: str) -> ToolCall:
    """Build the call from a name and JSON text, exactly as we do when a server sends them."""
    if not isinstance(name, str):
        raise TypeError("the tool's name is not a string")
    # A JSON escape can spell half a character, which could not be stored.
    return call_from_parts(raw, name.encode(errors="replace").decode(), arguments)
