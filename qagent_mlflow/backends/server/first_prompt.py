"""Has llama-server read a run's first prompt once, for all of its slots.

Each slot has a cache of its own, so each would read the suite's system prompt again, which takes minutes on a
CPU. Asked for several replies to one prompt, the server reads it in one slot and copies it to the others.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from qagent_mlflow.agent.protocols import Request
from qagent_mlflow.backends.server.client import Client
from qagent_mlflow.backends.server.request_body import RequestBuilder
from qagent_mlflow.errors import SetupFault


class FirstPrompt:
    def __init__(self, client: Client, requests: RequestBuilder, slots: int) -> None:
        self._client = client
        self._requests = requests
        self._slots = slots
        self._reading = asyncio.Lock()
        self.is_shared = slots == 1

    async def share(self, request: Request) -> None:
        """Return once every slot has the first prompt that this was called with."""
        async with self._reading:
            if self.is_shared:
                return
            body = self._requests.body(replace(request, max_tokens=1)) | {"n": self._slots}
            # The request itself follows, and meets any fault again.
            with suppress(SetupFault):
                await self._client.complete_once(body)
            self.is_shared = True
