"""Reads a Chat Completions request that must be translated, and refuses what would then be ignored."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from qagent_mlflow.agent.calls import call_from_parts
from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.gateway.request import BadRequest
from qagent_mlflow.traffic.tool_schemas import NO_PARAMETERS

# The parameters that qagent cannot honour, each with the values that ask for nothing.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "stop": ("", []),
    "logprobs": (False,),
    "logit_bias": ({},),
    "response_format": ({"type": "text"},),
    "tool_choice": ("auto", "none"),
    "parallel_tool_calls": (True,),
    "functions": ([],),
    "reasoning_effort": (),
    "chat_template_kwargs": ({},),
}


def _text(content: object) -> object:
    if not isinstance(content, list):
        return "" if content is None else content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("only text was evaluated, so every part must be text")
    return "".join(part["text"] for part in content)


class _CalledFunction(BaseModel):
    name: str
    arguments: str


class _Call(BaseModel):
    id: str
    function: _CalledFunction


class _ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[str, BeforeValidator(_text)] = ""
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"] = "function"
    function: _Function


class ChatRequest(BaseModel):
    messages: list[_ChatMessage] = Field(min_length=1)
    tools: list[_Tool] = []
    tool_choice: str = "auto"
    stream: bool = False
    seed: int | None = Field(None, ge=0, lt=2**31)
    max_tokens: int | None = Field(None, gt=0)
    max_completion_tokens: int | None = Field(None, gt=0)
    # None leaves the value that was evaluated.
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=0)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, gt=0)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)

    def offered_tools(self) -> tuple[Tool, ...]:
        functions = [] if self.tool_choice == "none" else [tool.function for tool in self.tools]
        return tuple(
            Tool(function.name, function.description or "", function.parameters or NO_PARAMETERS)
            for function in functions
        )

    def conversation(self) -> tuple[str, list[Message]]:
        """Return the system prompt, and the other messages as in an episode: each result on its call."""
        system: list[str] = []
        messages: list[Message] = []
        for position, sent in enumerate(self.messages):
            if sent.role == "tool":
                if not messages or sent.tool_call_id not in (call.id for call in messages[-1].calls):
                    raise BadRequest(
                        f"messages.{position} is a tool result, but its tool_call_id matches no call in the "
                        "assistant's message before it."
                    )
                messages[-1] = _with_result(messages[-1], sent)
            elif sent.role in ("system", "developer") and not messages:
                system.append(sent.content)
            else:
                messages.append(
                    Message(
                        role="system" if sent.role == "developer" else sent.role,
                        content=sent.content,
                        reasoning=sent.reasoning_content,
                        calls=tuple(map(_call, sent.tool_calls or ())),
                    )
                )
        if not messages:
            raise BadRequest("messages has only a system prompt. Add the user's message.")
        if unanswered := [call.id for message in messages for call in message.calls if call.result is None]:
            raise BadRequest(
                f"The tool call {unanswered[0]} has no result. Add a message with the role tool."
            )
        return "\n\n".join(system), messages


def read_chat_request(body: Mapping[str, Any]) -> ChatRequest:
    given = {key: value for key, value in body.items() if value is not None}
    for key, harmless in _UNSUPPORTED.items():
        if key in given and given[key] not in harmless:
            raise BadRequest(
                f"This stack does not support that value of {key}, because the gateway must translate its "
                f"requests. Remove {key}, or run the model on vllm or llamacpp with native tool calls."
            )
    try:
        return ChatRequest.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise BadRequest(f"{place}: {first['msg'].removeprefix('Value error, ')}.") from None


def _call(call: _Call) -> ToolCall:
    parsed = call_from_parts("", call.function.name, call.function.arguments, call.id)
    if not isinstance(parsed.arguments, dict):
        raise BadRequest(f"The arguments of the tool call {call.id} are not a JSON object.")
    return parsed


def _with_result(message: Message, answer: _ChatMessage) -> Message:
    calls = (
        call.model_copy(update={"result": answer.content}) if call.id == answer.tool_call_id else call
        for call in message.calls
    )
    return message.model_copy(update={"calls": tuple(calls)})
