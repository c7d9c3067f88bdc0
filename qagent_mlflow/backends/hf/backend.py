"""The `hf` back end's implementation of the back-end protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from qagent_mlflow.agent.protocols import Model
from qagent_mlflow.backends.checkpoint_backend import CheckpointBackend, source_checkpoint
from qagent_mlflow.backends.context_length import checked_context_length
from qagent_mlflow.backends.hf.load import load_model
from qagent_mlflow.backends.hf.support import check_in_process
from qagent_mlflow.backends.in_process.model import LocalModel
from qagent_mlflow.backends.protocol import Arm, MemoryNeed
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import LOW_FLOAT_METHODS
from qagent_mlflow.precision import sizes
from qagent_mlflow.precision.checkpoint import Checkpoint


class HfBackend(CheckpointBackend):
    name = "hf"
    extra = "hf"
    takes_cpu_node = True

    def check_settings(self, arm: Arm) -> None:
        super().check_settings(arm)
        if arm.precision.method in LOW_FLOAT_METHODS:
            raise InputError(
                f"{arm.label} needs a GPU and vLLM, so the hf back end cannot run it. Try gptq8 or rtn8."
            )

    def check_checkpoint(self, arm: Arm, checkpoint: Checkpoint) -> None:
        settings = arm.settings
        check_in_process(checkpoint, arm.precision)
        if settings.cpu_dtype != "float32" and arm.precision.dtype not in (None, settings.cpu_dtype):
            raise InputError(
                f"--cpu-dtype {settings.cpu_dtype} would change the weights of {arm.label}. Remove "
                "--cpu-dtype."
            )
        if not checkpoint.chat_template:
            raise InputError(f"{checkpoint.name} has no chat template. Use an instruction-tuned model.")
        checked_context_length(checkpoint, settings.context_length)

    def installed_version(self) -> str | None:
        return next((package.version for package in metadata.distributions(name="transformers")), None)

    def memory(self, arm: Arm, *, on_gpu: bool) -> MemoryNeed:
        # Quantized weights are unpacked as they load, so they take as much as the baseline's.
        dtype = arm.precision.dtype if on_gpu else arm.settings.cpu_dtype
        return MemoryNeed(sizes.parameter_count(source_checkpoint(arm)) * sizes.dtype_bytes(dtype))

    @contextmanager
    def load(self, arm: Arm, checkpoint: Checkpoint, folder: Path) -> Iterator[Model]:
        context_length = checked_context_length(checkpoint, arm.settings.context_length)
        loaded = load_model(
            checkpoint, arm.precision, baseline_dtype=arm.baseline_dtype, cpu_dtype=arm.settings.cpu_dtype
        )
        # This module imports torch, which is an optional dependency.
        from qagent_mlflow.backends.hf.decoder import HfDecoder

        decoder = HfDecoder(loaded.model, loaded.tokenizer)
        yield LocalModel(decoder, loaded.tokenizer, context_length, model_type=loaded.model.config.model_type)
