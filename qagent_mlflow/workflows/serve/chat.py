"""Answers Chat Completions requests as the evaluation prompted the model and read its replies."""

import asyncio
import json
import secrets
import time
from dataclasses import dataclass
from typing import Any

from qagent_mlflow.agent.formats import Format, tool_format
from qagent_mlflow.agent.protocols import Briefing, Model, Overflow, Request
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import Manifest, Sampling, ToolFormat
from qagent_mlflow.workflows.serve.chat_request import BadRequest, ChatRequest


@dataclass(frozen=True)
class Prompting:
    """What the evaluation added to every request."""

    sampling: Sampling
    max_tokens: int
    repair_prompt: str | None


def evaluated_prompting(manifest: Manifest, suite: str | None) -> Prompting:
    """`suite` chooses among suites that were evaluated with different repair prompts."""
    if suite and suite not in manifest.suites:
        raise InputError(
            f"The version was not evaluated on {suite}. Its suites are {', '.join(manifest.suites)}."
        )
    suites = [manifest.suites[suite]] if suite else list(manifest.suites.values())
    if len({each.repair_prompt for each in suites}) > 1:
        raise InputError(
            "The version's suites were evaluated with different repair prompts. Choose one with --suite, or "
            f"with `suite` in MLflow's model_config: {', '.join(manifest.suites)}."
        )
    return Prompting(
        manifest.sampling, max(each.budgets.max_tokens for each in suites), suites[0].repair_prompt
    )


@dataclass(frozen=True)
class Chat:
    name: str
    model: Model
    prompting: Prompting
    tool_format: ToolFormat
    call_tag: str
    # Requests beyond the engine's capacity wait here.
    slots: asyncio.Semaphore

    async def complete(self, asked: ChatRequest) -> dict[str, Any]:
        system, messages = asked.conversation()
        system = "\n\n".join(filter(None, [system, self.prompting.repair_prompt]))
        tools = asked.offered_tools()
        form = tool_format(self.tool_format, Briefing(system, tools), self.call_tag)
        shown = (turn for message in messages for turn in form.show(self._with_raw_calls(message)))
        sampling = asked.model_dump(include=set(Sampling.model_fields), exclude_none=True)
        request = Request(
            conversation=object(),
            turns=(*form.preamble, *shown),
            tools=form.tools,
            sampling=self.prompting.sampling.model_copy(update=sampling),
            max_tokens=asked.max_completion_tokens or asked.max_tokens or self.prompting.max_tokens,
            seed=secrets.randbits(31) if asked.seed is None else asked.seed,
        )
        try:
            async with self.slots:
                reply = await self.model.reply(request)
        finally:
            self.model.forget(request.conversation)
        if isinstance(reply, Overflow):
            raise BadRequest(
                "The conversation exceeds the model's maximum context length. Shorten it.",
                "context_length_exceeded",
            )
        return self._completion(reply, form if tools else None)

    def _with_raw_calls(self, message: Message) -> Message:
        """Give each call the text in which the prompted format shows it."""
        texts = (json.dumps({"name": call.name, "arguments": call.arguments}) for call in message.calls)
        calls = (
            call.model_copy(update={"raw": f"<{self.call_tag}>{text}</{self.call_tag}>"})
            for call, text in zip(message.calls, texts, strict=True)
        )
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
        finish = "length" if reply.cut_off else "tool_calls" if calls else "stop"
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
