"""One replica: a Ray actor that holds a model. It reads no file of the machine that sent the work."""

import asyncio
import os
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

from qagent_mlflow._version import __version__
from qagent_mlflow.agent.protocols import Cached, Model, Overflow, Request
from qagent_mlflow.backends.checkpoint_backend import (
    CheckpointBackend,
    describe_weights,
    prepared_checkpoint,
)
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.backends.ray.file_transfer import FileStore
from qagent_mlflow.backends.server.backend import endpoint_model
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Message
from qagent_mlflow.io.output_folder import server_log
from qagent_mlflow.manifest import Engine, Weights
from qagent_mlflow.precision.checkpoint import fingerprint, inspect_checkpoint


class Worker(FileStore):
    def __init__(self, home: str | None) -> None:
        super().__init__()
        if home:
            os.environ["HOME"] = home
        self._loaded = ExitStack()
        self._connection = AsyncExitStack()
        self._folder = Path(self._loaded.enter_context(tempfile.TemporaryDirectory()))
        self._log: Path | None = None
        self._model: Model

    def version(self) -> str:
        return __version__

    async def quantize(self, arm: Arm) -> str:
        return (await asyncio.to_thread(prepared_checkpoint, arm)).name

    async def load_checkpoint(self, arm: Arm, name: str) -> str:
        """Load the checkpoint on this node, and return its hash."""
        checkpoint = await asyncio.to_thread(inspect_checkpoint, name)
        assert isinstance(arm.backend, CheckpointBackend)
        self._log = server_log(self._folder, arm.backend.name)
        loading = arm.backend.load(arm, checkpoint, self._folder)
        self._model = await asyncio.to_thread(self._loaded.enter_context, loading)
        return (await asyncio.to_thread(fingerprint, checkpoint)).sha256

    async def describe(self, arm: Arm, name: str) -> Weights:
        return await asyncio.to_thread(lambda: describe_weights(arm, inspect_checkpoint(name)))

    def use_endpoint(self, arm: Arm, headers: Mapping[str, str]) -> None:
        self._model = endpoint_model(arm, headers)

    async def connect(self, options: AgentOptions) -> Engine:
        return await self._connection.enter_async_context(self._model.connect(options))

    async def disconnect(self) -> None:
        await self._connection.aclose()

    async def reply(self, request: Request) -> Message | Overflow:
        return await self._model.reply(request)

    def forget(self, conversation: object) -> None:
        self._model.forget(conversation)

    async def cache_use(self) -> tuple[int, int]:
        return await self._model.cache_use() if isinstance(self._model, Cached) else (0, 0)

    async def stop(self) -> str:
        """Unload the model, and return its server's log."""
        text = self._log.read_text("utf-8") if self._log and self._log.exists() else ""
        await asyncio.to_thread(self._loaded.close)
        return text
