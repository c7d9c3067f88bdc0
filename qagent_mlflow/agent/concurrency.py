"""Limits how many episodes use the model at once. An episode that waits for the judge gives up its slot."""

import asyncio
from contextlib import AbstractAsyncContextManager

from qagent_mlflow.agent.protocols import Model, Overflow, Request
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Message
from qagent_mlflow.manifest import Engine


class ConcurrencyLimit(asyncio.Semaphore):
    """The slots for the model. It also counts every reply, even those of episodes that never finish."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count
        self.replies = self.prompt_tokens = self.completion_tokens = 0

    def note(self, reply: Message) -> None:
        self.replies += 1
        self.prompt_tokens += reply.prompt_tokens or 0
        self.completion_tokens += reply.completion_tokens or 0


class LimitedModel:
    """The model as one episode sees it. The episode already holds a slot of `limit` when this is created.

    The slot is given up only while the episode really waits for something else. It is kept across a tool that
    answers at once, so that no more episodes start than can make progress.
    """

    def __init__(self, model: Model, limit: ConcurrencyLimit) -> None:
        self._model = model
        self._limit = limit
        self._held = True
        self._leaving: asyncio.Handle | None = None

    def connect(self, options: AgentOptions) -> AbstractAsyncContextManager[Engine]:
        return self._model.connect(options)

    async def reply(self, request: Request) -> Message | Overflow:
        if self._leaving:
            self._leaving.cancel()
        if not self._held:
            self._held = await self._limit.acquire()
        try:
            reply = await self._model.reply(request)
        finally:
            self._leaving = asyncio.get_running_loop().call_soon(self.leave)
        if isinstance(reply, Message):
            self._limit.note(reply)
        return reply

    def forget(self, conversation: object) -> None:
        self._model.forget(conversation)

    def leave(self) -> None:
        if self._held:
            self._held = False
            self._limit.release()
