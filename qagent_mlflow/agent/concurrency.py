"""Bounds the episodes that use the model, so that one waiting for the judge makes room for another."""

import asyncio
from contextlib import AbstractAsyncContextManager

from qagent_mlflow.agent.protocols import Model, Overflow, Request
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Message
from qagent_mlflow.manifest import Engine


class ConcurrencyLimit(asyncio.Semaphore):
    """Also counts the replies, those of episodes that never end included."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count
        self.replies = self.prompt_tokens = self.completion_tokens = 0

    def note(self, reply: Message) -> None:
        self.replies += 1
        self.prompt_tokens += reply.prompt_tokens or 0
        self.completion_tokens += reply.completion_tokens or 0


class LimitedModel:
    """One episode's access to the model. It is made holding one of `seats`.

    The seat is given up only if the episode really waits for something else. With a tool that answers at
    once it is kept, so no more episodes are begun than can go on.
    """

    def __init__(self, model: Model, seats: ConcurrencyLimit) -> None:
        self._model = model
        self._seats = seats
        self._held = True
        self._leaving: asyncio.Handle | None = None

    def connect(self, options: AgentOptions) -> AbstractAsyncContextManager[Engine]:
        return self._model.connect(options)

    async def reply(self, request: Request) -> Message | Overflow:
        if self._leaving:
            self._leaving.cancel()
        if not self._held:
            self._held = await self._seats.acquire()
        try:
            reply = await self._model.reply(request)
        finally:
            self._leaving = asyncio.get_running_loop().call_soon(self.leave)
        if isinstance(reply, Message):
            self._seats.note(reply)
        return reply

    def forget(self, conversation: object) -> None:
        self._model.forget(conversation)

    def leave(self) -> None:
        if self._held:
            self._held = False
            self._seats.release()
