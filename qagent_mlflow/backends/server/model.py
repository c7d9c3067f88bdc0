"""A model behind any OpenAI-compatible chat endpoint."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from qagent_mlflow.agent.calls import call_from_parts, malformed, missed_calls
from qagent_mlflow.agent.protocols import MemoryUse, Overflow, Request
from qagent_mlflow.agent.sampling import sampling_of
from qagent_mlflow.backends.chat.fields import STRICT, asking_fields, ignored_fields
from qagent_mlflow.backends.chat.messages import new_call_id, probe_request
from qagent_mlflow.backends.chat.reasoning import Tags, has_lone_closing_tag, split_reasoning, tags_in
from qagent_mlflow.backends.server.client import Client, open_client
from qagent_mlflow.backends.server.completion import Completion
from qagent_mlflow.backends.server.dropped_fields import fields_in_effect
from qagent_mlflow.backends.server.endpoint import Endpoint
from qagent_mlflow.backends.server.error_causes import Cause
from qagent_mlflow.backends.server.handshake import Handshake, ServerTraits
from qagent_mlflow.backends.server.http import Refused
from qagent_mlflow.backends.server.refused_fields import FieldCheckingClient, FieldRefusal
from qagent_mlflow.backends.server.request_body import RequestBuilder, sent_fields
from qagent_mlflow.backends.server.sampling_probes import BAD_REQUEST
from qagent_mlflow.backends.server.truncation import TruncationDetector
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Message
from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.manifest import Engine

_PROBE_SECONDS = 300
_UNPARSED = malformed("(a tool call that does not parse)", "the tool call could not be parsed")


class ServerModel:
    def __init__(
        self,
        endpoint: Endpoint,
        name: str | None,
        *,
        any_name: bool = False,
        known: Mapping[str, Any] | None = None,
        capacity: int | None = None,
        memory_use: Callable[[], MemoryUse | None] = lambda: None,
    ) -> None:
        """With `any_name`, an endpoint that serves one model may call it by another name than `name`.

        `known` has the Engine fields that the caller knows because it started the server, and
        `capacity` the number of conversations that such a server can work on at once.
        """
        self.capacity = capacity
        self.memory_use = memory_use
        self.endpoint = endpoint
        self.requests = RequestBuilder(name)
        self._any_name = any_name
        self._known = known or {}
        self.client: Client
        self._checking_client: FieldCheckingClient
        # Called with a connection's first request, cut to one token, before any request is sent.
        self.warm_up: Callable[[Client, Mapping[str, Any]], Awaitable[None]] | None = None
        self._warming_up: asyncio.Lock
        self._is_warm = False
        self._traits: ServerTraits
        self.truncation: TruncationDetector

    @asynccontextmanager
    async def connect(self, options: AgentOptions) -> AsyncIterator[Engine]:
        sampling = sampling_of(options)
        native = self._known.get("tool_format", options.tool_format) != "prompted"
        async with open_client(self.endpoint, options) as self.client:
            handshake = Handshake(self.client, self.requests, self.endpoint.url, sampling, _chosen(options))
            try:
                async with asyncio.timeout(_PROBE_SECONDS):
                    self._traits = await handshake.run(
                        native_tools=native, any_name=self._any_name, known=self._known
                    )
            except (SetupFault, TimeoutError) as fault:
                raise InputError(self._explain(fault)) from None
            self.truncation = TruncationDetector(self._traits.counting, self._traits.engine.context_length)
            await self.client.begin(self.requests.body(replace(probe_request((), sampling), max_tokens=1)))
            self._checking_client = FieldCheckingClient(self.client, self.requests)
            self._warming_up, self._is_warm = asyncio.Lock(), False
            yield self._traits.engine

    async def reply(self, request: Request) -> Message | Overflow:
        if self.warm_up and not self._is_warm:
            async with self._warming_up:
                if not self._is_warm:
                    await self.warm_up(self.client, self.requests.body(replace(request, max_tokens=1)))
                    self._is_warm = True
        try:
            completion = await self._checking_client.complete(request)
        except Refused as refusal:
            if refusal.cause is Cause.CONTEXT_OVERFLOW:
                return Overflow()
            if refusal.cause is Cause.MALFORMED_CALL:
                streamed = bool(request.fields.get("stream"))
                return Message(
                    role="assistant", content="", raw=refusal.body, calls=(_UNPARSED,), streamed=streamed
                )
            raise
        if isinstance(completion, FieldRefusal):
            return Message(
                role="assistant", content="", raw=completion.error, refused_fields=completion.names
            )
        self.truncation.check(request, completion.prompt_tokens, completion.completion_tokens)
        # Some servers leave unseen reasoning out of the count. A simulated user has no conversation.
        if completion.cut_off and not completion.hides_reasoning and request.conversation is not None:
            self.truncation.check_cut_off(request, completion.prompt_tokens, completion.completion_tokens)
        return self._message(completion, request)

    def forget(self, conversation: object) -> None:
        self.truncation.forget(conversation)

    @property
    def overloads(self) -> int:
        return self.client.overloads

    async def cache_use(self) -> tuple[int, int]:
        return await self.client.cache_use()

    def _message(self, completion: Completion, request: Request) -> Message:
        reasoning, content = self._split_reasoning(completion)
        calls, raw = [], completion.text
        for position, (call_id, name, arguments) in enumerate(completion.calls):
            text = f'{{"name": {json.dumps(name)}, "arguments": {arguments}}}'
            call_id = call_id or new_call_id(request, position)
            call = call_from_parts(text, name, arguments, call_id)
            if completion.cut_off and position == len(completion.calls) - 1 and (call.error or not arguments):
                # The loop drops a call that the cut broke, so its text is kept here.
                call, raw = malformed(text, "the tool call was cut off", name, call_id), raw + text
            calls.append(call)
        # The loop counts a call that it can see in the text.
        if completion.lost_call and not missed_calls(content, [tool.name for tool in request.tools]):
            calls.append(_UNPARSED)
        return Message(
            role="assistant",
            content=content,
            raw=raw,
            reasoning=reasoning,
            calls=tuple(calls),
            cut_off=completion.cut_off,
            prompt_tokens=completion.prompt_tokens,
            completion_tokens=completion.completion_tokens,
            model=completion.model,
            streamed=completion.streamed,
            ignored_fields=self._ignored_fields(request, completion),
        )

    def _ignored_fields(self, request: Request, completion: Completion) -> tuple[str, ...]:
        if not asking_fields(request):
            return ()
        honoured = fields_in_effect(self._traits.engine, sent_fields(request) | {STRICT: True})
        if not completion.streamed:
            honoured.discard("stream")
        return ignored_fields(request, honoured | {"stream_options"})

    def _split_reasoning(self, completion: Completion) -> tuple[str | None, str]:
        """Return the reasoning and the answer, and note how to send the reasoning back: the way it came."""
        if completion.reasoning_key:
            self.requests.reasoning_as = completion.reasoning_key
            return completion.reasoning, completion.text
        if not self._traits.may_open_thinking and has_lone_closing_tag(completion.text):
            return None, completion.text
        if isinstance(self.requests.reasoning_as, Tags):
            self.requests.reasoning_as = tags_in(completion.text) or self.requests.reasoning_as
        return split_reasoning(completion.text, opened=self._traits.opens_thinking and completion.cut_off)

    def _explain(self, fault: Exception) -> str:
        advice = "Check the URL and the model's name, and that the server is running."
        if isinstance(fault, Refused) and fault.status in (401, 403):
            advice = f"Put its key in {self.endpoint.key_variable}."
        elif isinstance(fault, Refused) and fault.status in BAD_REQUEST:
            advice = "It refuses the plainest request, so check the model's name and its chat template."
        cause = str(fault) or f"no reply in {_PROBE_SECONDS} s"
        return f"The endpoint {self.endpoint.url} gave no completion ({cause}). {advice}"


def _chosen(options: AgentOptions) -> list[str]:
    """Return the sampling settings that differ from the defaults. Some models take no switch for thinking."""
    default = sampling_of(AgentOptions(trials=options.trials, thinking=options.thinking))
    return [name for name, value in sampling_of(options) if value != getattr(default, name)]
