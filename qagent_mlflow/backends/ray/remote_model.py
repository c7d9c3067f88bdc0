"""A model that lives in a Ray actor."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from qagent_mlflow.agent.protocols import Overflow, Request
from qagent_mlflow.backends.ray.cluster import ReplicaResources, real_home
from qagent_mlflow.backends.ray.worker import Worker
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Message
from qagent_mlflow.errors import EndpointDown, QagentError, QuotingError, RunError
from qagent_mlflow.manifest import Engine

# The runner bounds the number of requests.
_CONCURRENT_CALLS = 100_000


class RemoteModel:
    def __init__(self, resources: ReplicaResources) -> None:
        settings = {
            "num_cpus": resources.cpus,
            "num_gpus": resources.gpus,
            "max_concurrency": _CONCURRENT_CALLS,
        }
        self._actor: Any = (
            ray.remote(Worker).options(scheduling_strategy="SPREAD", **settings).remote(real_home())
        )
        # A conversation is known by its environment, which stays here.
        self._numbers: dict[object, int] = {}
        self._next = count()

    async def call(self, method: str, *arguments: object) -> Any:
        try:
            return await getattr(self._actor, method).remote(*arguments)
        except RayTaskError as error:
            if isinstance(error.cause, QagentError):
                raise error.cause from None
            raise QuotingError("A replica failed.", str(error)) from None
        except RayError as error:
            if "No module named 'qagent_mlflow" in str(error):
                raise RunError(
                    "A node of the cluster has no qagent. Install the same version on each."
                ) from None
            raise EndpointDown(f"A replica was lost ({type(error).__name__}).") from None

    @asynccontextmanager
    async def connect(self, options: AgentOptions) -> AsyncIterator[Engine]:
        engine = await self.call("connect", options)
        try:
            yield engine
        finally:
            with suppress(QagentError):
                await self.call("disconnect")

    async def reply(self, request: Request) -> Message | Overflow:
        number = self._numbers.setdefault(request.conversation, next(self._next))
        answer: Message | Overflow = await self.call("reply", replace(request, conversation=number))
        return answer

    def forget(self, conversation: object) -> None:
        if (number := self._numbers.pop(conversation, None)) is not None:
            self._actor.forget.remote(number)

    async def cache_use(self) -> tuple[int, int]:
        with suppress(QagentError):
            hits, queries = await self.call("cache_use")
            return hits, queries
        return 0, 0

    def kill(self) -> None:
        ray.kill(self._actor)
