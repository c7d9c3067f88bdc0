"""Starts an arm's replicas, gives them all the same weights, and stops them."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from qagent_mlflow._version import __version__
from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.backends.checkpoint_backend import describe_weights, source_checkpoint
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.backends.ray.cluster import replica_count, replica_resources
from qagent_mlflow.backends.ray.file_transfer import FileStore, copy_files, local_call
from qagent_mlflow.backends.ray.remote_model import RemoteModel
from qagent_mlflow.backends.ray.replicas import Replicas
from qagent_mlflow.backends.server.backend import endpoint_headers, endpoint_weights
from qagent_mlflow.config.options import DEFAULT_CONCURRENCY
from qagent_mlflow.errors import InputError, QagentError, RunError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import save_file, server_log
from qagent_mlflow.io.text import counted
from qagent_mlflow.manifest import Weights
from qagent_mlflow.precision.checkpoint import Checkpoint, fingerprint, inspect_checkpoint
from qagent_mlflow.precision.digests import file_digest
from qagent_mlflow.precision.quantize.build_check import refuse_broken_build
from qagent_mlflow.traffic.source import log_files

_STOP_SECONDS = 60

logger = logging.getLogger(__name__)


@contextmanager
def start_replicas(arm: Arm, folder: Path) -> Iterator[ModelUnderTest]:
    """Run the arm's replicas for the duration of the block. The cluster must already be connected."""
    fleet = _Fleet(arm)
    try:
        yield run_blocking(fleet.start())
    finally:
        if log := run_blocking(fleet.stop()):
            save_file(server_log(folder, arm.backend.name), log)


class _Fleet:
    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._resources = replica_resources(arm)
        self._members: list[RemoteModel] = []
        self._here = local_call(FileStore())
        self._checkpoint: Checkpoint | None = None
        self._weights: Weights

    async def start(self) -> ModelUnderTest:
        count = replica_count(self._arm, self._resources)
        if count > self._resources.capacity and not self._arm.is_endpoint:
            needs = (
                counted(self._resources.gpus, "GPU")
                if self._resources.gpus
                else f"{self._resources.cpus:g} CPUs"
            )
            logger.warning(
                "The cluster has room for only %d of the %d replicas, which take %s each. Waiting for it "
                "to grow.",
                self._resources.capacity,
                count,
                needs,
            )
        models = await asyncio.gather(*(self._place() for _ in range(count)))
        self._weights = await self._prepare_weights(models[0])
        await asyncio.gather(*map(self._load, models))
        logger.info("%s runs on %s.", self._arm.label, counted(count, "replica"))
        return ModelUnderTest(Replicas(models, self._replacement), self._weights, DEFAULT_CONCURRENCY * count)

    async def stop(self) -> str:
        """Stop every replica, and return their logs."""
        logs = []
        for number, member in enumerate(self._members, 1):
            # One that was never placed would not answer.
            with suppress(QagentError, TimeoutError):
                await asyncio.wait_for(member.call("version"), 1)
                if log := await asyncio.wait_for(member.call("stop"), _STOP_SECONDS):
                    logs.append(f"Replica {number}\n{log}")
            member.kill()
        return "\n".join(logs)

    async def _replacement(self) -> RemoteModel:
        await self._load(model := await self._place())
        return model

    async def _place(self) -> RemoteModel:
        self._members.append(model := RemoteModel(self._resources))
        seconds = self._arm.settings.vllm.startup_timeout
        try:
            version = await asyncio.wait_for(model.call("version"), seconds)
        except TimeoutError:
            raise RunError(
                f"The cluster found no room for a replica in {seconds:g} s (see --startup-timeout). "
                "Lower --replicas or --tensor-parallel, or pass --backend hf if it has no GPU."
            ) from None
        if version != __version__:
            raise InputError(
                f"A node of the cluster has qagent {version}, and this machine has {__version__}. Install "
                "the same version on each."
            )
        return model

    async def _prepare_weights(self, first: RemoteModel) -> Weights:
        arm = self._arm
        if arm.is_endpoint:
            return endpoint_weights(arm)
        self._checkpoint = source_checkpoint(arm)
        if arm.precision.needs_quantizing:
            self._checkpoint = inspect_checkpoint(await self._quantized(first, self._checkpoint))
            # A replica refuses a broken build too, but no replica is asked for one that is cached here.
            if arm.settings.checks:
                refuse_broken_build(self._checkpoint)
        if self._checkpoint.revision:
            # This machine need not download what it will not run.
            weights: Weights = await first.call("describe", arm, await self._send(self._checkpoint, first))
            return weights
        return describe_weights(arm, self._checkpoint)

    async def _quantized(self, builder: RemoteModel, source: Checkpoint) -> str:
        """Quantize on one replica and copy the result here, since two GPUs may produce different bytes."""
        arm, options = self._arm, self._arm.settings.quantize
        settings = options.model_dump(mode="json", exclude={"calibration"})
        # A label does not say what the weights are, since a config may give it to any precision.
        identity = [arm.backend.weights_identity(arm), arm.precision.weights_name, settings]
        key = content_hash([__version__, *identity])
        if found := await self._here("find", key):
            return str(found)
        if options.calibration:
            calibration = await self._send_calibration(options.calibration, builder)
            options = options.model_copy(update={"calibration": calibration})
        changes = {"model": await self._send(source, builder), "revision": None, "quantize": options}
        built = await builder.call("quantize", replace(arm, settings=arm.settings.model_copy(update=changes)))
        return await copy_files(builder.call, built, self._here, key)

    async def _send_calibration(self, path: Path, model: RemoteModel) -> Path:
        """Copy the calibration file, or the folder of logs, to a replica's node. Return its path there."""
        files = [file for file in {path, *log_files(path)} if file.is_file()]
        digests = {file.relative_to(path.parent).as_posix(): file_digest(file) for file in files}
        key = content_hash(digests)
        return Path(await copy_files(self._here, str(path.parent), model.call, key, list(digests)), path.name)

    async def _send(self, checkpoint: Checkpoint, model: RemoteModel) -> str:
        """Make the checkpoint available on a replica's node, and return its name there."""
        if checkpoint.revision:
            return checkpoint.pinned_name
        folder = Path(checkpoint.name)
        small = {name: file_digest(folder / name) for name in checkpoint.repository().small_files()}
        return await copy_files(
            self._here, checkpoint.name, model.call, content_hash([fingerprint(checkpoint).sha256, small])
        )

    async def _load(self, model: RemoteModel) -> None:
        if not self._checkpoint:
            await model.call("use_endpoint", self._arm, endpoint_headers(self._arm))
            return
        name = await self._send(self._checkpoint, model)
        if await model.call("load_checkpoint", self._arm, name) != self._weights.checkpoint_hash:
            raise RunError(
                f"A node's copy of the weights, {name}, differs from the original. Delete that copy on the "
                "node, and run the same command again."
            )
