"""The two tool-call formats: how a conversation is shown to the model, and how its calls are read."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from qagent_mlflow.agent.calls import CALL_TAG, missed_calls, tagged, tagged_calls
from qagent_mlflow.agent.protocols import Briefing, Tool, Turn
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.manifest import ToolFormat

_TOOL_PROMPT = """\
{system}

Tools:
{tools}

To call a tool, write <{tag}>{{"name": ..., "arguments": {{...}}}}</{tag}> \
and wait for its result."""
# Small models confuse a result's tag with a call's, so results are plain text. But reasoning models'
# templates know a result by that tag, and without it would drop the reasoning as after a new request.
_PLAIN_RESULT = "Result: {}"
_TAGGED_RESULT = "<tool_response>{}</tool_response>"
_COMPOSITE = {"properties", "additionalProperties", "prefixItems", "anyOf", "oneOf", "allOf", "$ref"}
_EXAMPLES_NOTE = " The first exchanges are worked examples, unrelated to the last request."


class Format(Protocol):
    # What is sent apart from the messages, and what comes before the task.
    tools: tuple[Tool, ...]
    preamble: tuple[Turn, ...]

    def show(self, message: Message) -> Iterator[Turn]:
        """Yield the turns that show a stored message, and the results of its calls, to the model."""

    def read(self, reply: Message) -> list[ToolCall]:
        """Return every call that the reply attempts, including malformed ones."""


class Native:
    """The server or the chat template presents the tools, and its parser finds the calls."""

    def __init__(self, briefing: Briefing) -> None:
        self.tools = briefing.tools
        self.preamble: tuple[Turn, ...] = _system_turn(briefing.system)

    def show(self, message: Message) -> Iterator[Turn]:
        if message.role != "assistant":
            yield Turn(message.role, message.content)
            return
        # Servers refuse a history whose native calls are not well formed, so those go back as text.
        native = [call for call in message.calls if call.id and isinstance(call.arguments, dict)]
        textual = [call for call in message.calls if call not in native]
        unseen = [call.raw for call in textual if call.raw not in message.content]
        text = "\n".join(filter(None, [message.content, *unseen]))
        yield Turn("assistant", text, message.reasoning, tuple(native))
        complaints = [call.result or "" for call in textual]
        for call in native:
            # Mistral's templates refuse a user turn after a tool result, so complaints join the last one.
            extra = complaints if call is native[-1] else []
            yield Turn("tool", "\n".join([call.result or "", *extra]), call_id=call.id)
        if complaints and not native:
            yield Turn("user", "\n".join(complaints))

    def read(self, reply: Message) -> list[ToolCall]:
        return [*reply.calls, *missed_calls(reply.content, {tool.name for tool in self.tools})]


class Prompted:
    """The system prompt presents the tools, and calls are tagged JSON in the text."""

    def __init__(self, briefing: Briefing, tag: str = CALL_TAG) -> None:
        self.tools: tuple[Tool, ...] = ()
        self._tag = tag
        self._names = {tool.name for tool in briefing.tools}
        system = briefing.system
        if briefing.tools:
            system = _TOOL_PROMPT.format(
                system=system, tag=tag, tools="\n".join(map(_describe, briefing.tools))
            )
        if briefing.examples:
            system += _EXAMPLES_NOTE
        examples = (
            replace(turn, content=turn.content.replace(f"{CALL_TAG}>", f"{tag}>"))
            for message in briefing.examples
            for turn in self.show(message)
        )
        self.preamble: tuple[Turn, ...] = (*_system_turn(system), *examples)

    def show(self, message: Message) -> Iterator[Turn]:
        if message.role != "assistant":
            yield Turn(message.role, message.content)
            return
        unseen = [call.raw for call in message.calls if call.raw not in message.content]
        yield Turn("assistant", "\n".join(filter(None, [message.content, *unseen])), message.reasoning)
        if message.calls:
            form = _TAGGED_RESULT if message.reasoning else _PLAIN_RESULT
            yield Turn("user", "\n".join(form.format(call.result) for call in message.calls))

    def read(self, reply: Message) -> list[ToolCall]:
        rest = tagged(self._tag).sub("", reply.content)
        # Some servers take tagged calls out of the text even when no tools were sent.
        return [*reply.calls, *tagged_calls(reply.content, self._tag), *missed_calls(rest, self._names)]


def tool_format(name: ToolFormat, briefing: Briefing, call_tag: str) -> Format:
    return Native(briefing) if name == "native" else Prompted(briefing, call_tag)


def tagged_text(name: str, arguments: object) -> str:
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def worked_example(
    request: str, steps: Sequence[tuple[str, object, str]], answer: str
) -> tuple[Message, ...]:
    """Build an example conversation from its (tool, arguments, result) steps."""
    calls = (ToolCall(raw=tagged_text(name, arguments), result=result) for name, arguments, result in steps)
    return (
        Message(role="user", content=request),
        *(Message(role="assistant", content=call.raw, calls=(call,)) for call in calls),
        Message(role="assistant", content=answer),
    )


def _system_turn(text: str) -> tuple[Turn, ...]:
    return (Turn("system", text),) if text else ()


def _describe(tool: Tool) -> str:
    """Describe a tool as a function signature, which small models follow better than a JSON schema."""
    properties = tool.parameters.get("properties", {})
    required = tool.parameters.get("required", ())
    arguments = (
        f"{name}{'' if name in required else '?'}: {_type_of(schema)}" for name, schema in properties.items()
    )
    definitions = f" $defs: {json.dumps(tool.parameters['$defs'])}" if "$defs" in tool.parameters else ""
    return f"- {tool.name}({', '.join(arguments)}): {tool.description}{definitions}"


def _type_of(schema: Mapping[str, Any]) -> str:
    """Describe a type in words where possible, because a small model copies a schema into its arguments."""
    if (
        not isinstance(schema, Mapping)
        or schema.keys() & _COMPOSITE
        or not isinstance(schema.get("type"), str)
    ):
        return json.dumps(schema)
    if "enum" in schema:
        text = " | ".join(map(json.dumps, schema["enum"]))
    else:
        text = f"list of {_type_of(schema['items'])}" if "items" in schema else schema["type"]
    notes = [f"{key} {value}" for key, value in schema.items() if key not in ("type", "enum", "items")]
    return f"{text} ({', '.join(notes)})" if notes else text
