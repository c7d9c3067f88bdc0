"""Several copies of one model. A conversation stays with one of them, whose prefix cache holds it."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from qagent_mlflow.agent.protocols import Cached, Model, Overflow, Request
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Message
from qagent_mlflow.errors import EndpointDown, InputError
from qagent_mlflow.manifest import Engine

logger = logging.getLogger(__name__)


class Replicas:
    """Spreads conversations over replicas. If one is lost, its conversations continue on the others."""

    def __init__(self, models: Sequence[Model], replacement: Callable[[], Awaitable[Model]]) -> None:
        """`replacement` starts another replica when the last one is lost. It is called at most once."""
        self._models = list(models)
        self._replacement: Callable[[], Awaitable[Model]] | None = replacement
        # How many conversations each living replica has.
        self._load = Counter(dict.fromkeys(range(len(models)), 0))
        self._homes: dict[object, int] = {}

    @asynccontextmanager
    async def connect(self, options: AgentOptions) -> AsyncIterator[Engine]:
        self._options, self._losing = options, asyncio.Lock()
        async with AsyncExitStack() as self._connections:
            first, *others = (self._models[index] for index in self._load)
            self._engine = await self._connections.enter_async_context(first.connect(options))
            for other in others:
                await self._join(other)
            yield self._engine

    async def reply(self, request: Request) -> Message | Overflow:
        while True:
            home = self._homes.get(request.conversation)
            if home is None or home not in self._load:
                home = self._homes[request.conversation] = min(self._load, key=self._load.__getitem__)
                self._load[home] += 1
            try:
                return await self._models[home].reply(request)
            except EndpointDown as error:
                async with self._losing:
                    await self._lose(home, error)

    async def _lose(self, home: int, error: EndpointDown) -> None:
        if self._load.keys() == {home}:
            replacement, self._replacement = self._replacement, None
            if not replacement:
                raise error
            logger.warning("%s Starting another replica.", error)
            await self._join(model := await replacement())
            self._load[len(self._models)] = 0
            self._models.append(model)
        elif home in self._load:
            logger.warning("%s The other replicas take over.", error)
        self._load.pop(home, None)

    async def _join(self, model: Model) -> None:
        engine = await self._connections.enter_async_context(model.connect(self._options))
        if differing := [name for name, value in engine if value != getattr(self._engine, name)]:
            raise InputError(
                f"The replicas differ in {', '.join(differing)}. Give all their nodes the same software and "
                "settings."
            )

    def forget(self, conversation: object) -> None:
        home = self._homes.pop(conversation, None)
        if home is not None and home in self._load:
            self._load[home] -= 1
            self._models[home].forget(conversation)

    async def cache_use(self) -> tuple[int, int]:
        uses = [await model.cache_use() for model in self._models if isinstance(model, Cached)]
        return sum(hits for hits, _ in uses), sum(queries for _, queries in uses)
