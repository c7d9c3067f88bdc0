"""Answers Chat Completions requests as qagent's own loop prompts the model and reads its replies.

It serves a model that has no server, gets its tools in the prompt, or needs its earlier calls rewritten.
"""

import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qagent_mlflow.agent.formats import Format, tool_format
from qagent_mlflow.agent.protocols import Briefing, Model, Overflow, Request
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.gateway.answer import OVERFLOW_CODE, Answer
from qagent_mlflow.gateway.chat_request import ChatRequest, read_chat_request
from qagent_mlflow.gateway.prompting import Prompting
from qagent_mlflow.gateway.request import BadRequest, ModelRequest
from qagent_mlflow.manifest import Engine, Sampling

# The longest reply where nothing sets a limit. It takes at most half of the context.
_DEFAULT_TOKENS = 8192


@dataclass(frozen=True)
class Translator:
    name: str
    model: Model
    engine: Engine
    call_tag: str

    async def answer(self, request: ModelRequest, prompting: Prompting, answer: Answer) -> None:
        """Raises BadRequest and SetupFault."""
        asked = read_chat_request(request.body)
        completion = await self._complete(asked, prompting)
        if asked.stream:
            await answer.add_events("".join(_events(completion)).encode())
        else:
            answer.set_whole(json.dumps(completion).encode())

    async def _complete(self, asked: ChatRequest, prompting: Prompting) -> dict[str, Any]:
        system, messages = asked.conversation()
        system = "\n\n".join(filter(None, [system, prompting.repair_prompt]))
        tools = asked.offered_tools()
        form = tool_format(self.engine.tool_format, Briefing(system, tools), self.call_tag)
        shown = (turn for message in messages for turn in form.show(self._with_raw_calls(message)))
        sampling = asked.model_dump(include=set(Sampling.model_fields), exclude_none=True)
        max_tokens = asked.max_completion_tokens or asked.max_tokens or prompting.max_tokens
        request = Request(
            conversation=object(),
            turns=(*form.preamble, *shown),
            tools=form.tools,
            sampling=prompting.full_sampling.model_copy(update=sampling),
            max_tokens=max_tokens or self._default_tokens(),
            seed=secrets.randbits(31) if asked.seed is None else asked.seed,
        )
        try:
            reply = await self.model.reply(request)
        finally:
            self.model.forget(request.conversation)
        if isinstance(reply, Overflow):
            raise BadRequest(
                "The conversation exceeds the model's maximum context length. Shorten it.", OVERFLOW_CODE
            )
        return self._completion(reply, form if tools else None)

    def _default_tokens(self) -> int:
        context = self.engine.context_length
        return min(_DEFAULT_TOKENS, context // 2) if context else _DEFAULT_TOKENS

    def _with_raw_calls(self, message: Message) -> Message:
        """Give each call the text in which the prompted format shows it."""
        calls = []
        for call in message.calls:
            text = json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
            calls.append(call.model_copy(update={"raw": f"<{self.call_tag}>{text}</{self.call_tag}>"}))
        return message.model_copy(update={"calls": tuple(calls)})

    def _completion(self, reply: Message, form: Format | None) -> dict[str, Any]:
        attempts = form.read(reply) if form else list(reply.calls)
        calls = [call for call in attempts if form and not call.error and isinstance(call.arguments, dict)]
        # A call that is not well formed is never repaired. It stays in the text, where the client can see it.
        broken = [call.raw for call in attempts if call not in calls and call.raw not in reply.content]
        spoken = reply.model_copy(update={"calls": tuple(calls)}).spoken
        content = "\n".join(filter(None, [spoken, *broken]))
        message: dict[str, Any] = {"role": "assistant", "content": content or (None if calls else "")}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if calls:
            message["tool_calls"] = list(map(_tool_call, calls))
        finish = "tool_calls" if calls else "stop"
        if reply.cut_off:
            finish = "length"
        read, written = reply.prompt_tokens or 0, reply.completion_tokens or 0
        return {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self.name,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }


def _tool_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    # Nine letters and digits, as Mistral's templates demand.
    return {"id": call.id or secrets.token_hex(5)[:9], "type": "function", "function": function}


def _events(completion: dict[str, Any]) -> Iterator[str]:
    """Yield a whole reply as a stream. qagent's parsers read calls only from whole replies."""
    [choice] = completion["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(delta["tool_calls"])]
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        {"choices": [], "usage": completion["usage"]},
    ]
    head = {key: completion[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    yield from (f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
    yield "data: [DONE]\n\n"
