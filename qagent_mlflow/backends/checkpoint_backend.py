"""The base class of back ends that load a checkpoint, which it downloads, quantizes and hashes."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.parsers.choice import shows_tools
from qagent_mlflow.agent.protocols import Model, ModelUnderTest
from qagent_mlflow.agent.setup import check_reply_fits
from qagent_mlflow.backends.protocol import Arm, Backend
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.config.options import DEFAULT_CONCURRENCY, ArmSettings
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import Engine, PrecisionSpec, Weights
from qagent_mlflow.precision.calibration.samples import read_samples
from qagent_mlflow.precision.checkpoint import Checkpoint, fingerprint
from qagent_mlflow.precision.checks import check_build_options, check_precision, starting_checkpoint
from qagent_mlflow.precision.gguf.names import is_gguf
from qagent_mlflow.precision.gguf_build import gguf_recipe, prepare_gguf
from qagent_mlflow.precision.gpus import gpu_count
from qagent_mlflow.precision.quantize.build import prepare_checkpoint, recipe
from qagent_mlflow.precision.quantize.build_check import refuse_broken_build, stored_check
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.precision.stored_format import GGUF


class CheckpointBackend(Backend):
    """A subclass sets `name`, and implements `check_checkpoint`, `memory` and `load`."""

    @abstractmethod
    def check_checkpoint(self, arm: Arm, checkpoint: Checkpoint) -> None:
        """Raise InputError if the engine cannot run this checkpoint here, at the arm's precision.

        `checkpoint` is not quantized yet.
        """

    @abstractmethod
    def load(self, arm: Arm, checkpoint: Checkpoint, folder: Path) -> AbstractContextManager[Model]:
        """Load the checkpoint on this machine at the arm's precision, and free it when the block ends."""

    def check_settings(self, arm: Arm) -> None:
        """Refuse GGUF and a type for the KV cache. A back end that has either overrides this."""
        self.check_not_gguf(arm)
        if arm.settings.kv_cache:
            raise InputError(
                f"The {self.name} back end cannot change the type of the KV cache, as {arm.label} asks. Use "
                "the vllm or the llamacpp back end."
            )

    def check_not_gguf(self, arm: Arm) -> None:
        if wants_gguf(arm.precision, arm.settings):
            raise InputError(
                f"The {self.name} back end cannot run {arm.label}, which is GGUF. Set its back end to "
                "llamacpp or auto."
            )

    def check_local_files(self, arm: Arm) -> None:
        if checkpoint := local_source(arm):
            check_reply_fits(
                arm.settings.max_tokens, arm.settings.context_length or checkpoint.context_length
            )
            if arm.precision.needs_quantizing:
                check_build_options(checkpoint, arm.precision, arm.settings.quantize)

    def takes_tools(self, arm: Arm, checkpoint: Checkpoint) -> bool:
        """Return whether the chat template can show tools to the model."""
        return checkpoint.chat_template is None or shows_tools(checkpoint.chat_template)

    def check(self, arm: Arm) -> None:
        settings, runs_here = arm.settings, arm.backend.runs_here
        checkpoint = check_precision(
            settings.model,
            arm.precision,
            settings.quantize,
            revision=settings.revision,
            gpu=gpu_count() > 0 or not runs_here,
        )
        check_reply_fits(settings.max_tokens, settings.context_length or checkpoint.context_length)
        if settings.tool_format == "native" and not self.takes_tools(arm, checkpoint):
            raise InputError(
                f"The chat template of {checkpoint.name} cannot show tools to the model. Pass --tool-format "
                "prompted."
            )
        if runs_here:
            self.check_installed(arm)
            self.check_checkpoint(arm, checkpoint)

    @contextmanager
    def start(self, arm: Arm, folder: Path) -> Iterator[ModelUnderTest]:
        checkpoint = prepared_checkpoint(arm)
        weights = describe_weights(arm, checkpoint)
        with self.load(arm, checkpoint, folder) as model:
            yield ModelUnderTest(model, weights, default_concurrency(model))

    def weights_identity(self, arm: Arm) -> object:
        source = source_checkpoint(arm)
        calibration = arm.settings.quantize.calibration if arm.precision.needs_quantizing else None
        files = source.revision or [fingerprint(source).sha256, source.chat_template]
        return [files, calibration and content_hash(read_samples(calibration))]

    def installed_version(self) -> str | None:
        """Return the engine's version as the manifest has it. Raises InputError if it is not installed."""
        return None

    def is_unchanged(self, arm: Arm, engine: Engine) -> bool:
        # A finished run may be reported on a machine that has no engine.
        with suppress(InputError):
            if arm.backend.runs_here and self.installed_version() not in (None, engine.version):
                return False
        return self.template_hash(arm) in (None, engine.chat_template_hash)


def wants_gguf(precision: Precision, settings: ArmSettings) -> bool:
    """Return whether the precision is a GGUF type, or its weights come from a GGUF file."""
    return precision.method == GGUF or is_gguf(precision.source or settings.model)


def default_concurrency(model: Model) -> int:
    """Return the capacity of a server that qagent started, where it is known."""
    return (model.capacity if isinstance(model, ServerModel) else None) or DEFAULT_CONCURRENCY


def source_checkpoint(arm: Arm) -> Checkpoint:
    """Return the checkpoint that the arm starts from, before any quantizing.

    No weights are downloaded, except a GGUF file, which holds its own description.
    """
    return starting_checkpoint(arm.settings.model, arm.precision, arm.settings.revision)


def local_source(arm: Arm) -> Checkpoint | None:
    """Return the checkpoint that the arm starts from, or None if only the hub could describe it."""
    name = arm.precision.source or arm.settings.model
    return source_checkpoint(arm) if not name or Path(name).is_absolute() else None


def prepared_checkpoint(arm: Arm) -> Checkpoint:
    """Return the checkpoint to load, and quantize it first if the arm asks for that."""
    settings = arm.settings
    if arm.backend.loads_gguf:
        return prepare_gguf(arm.precision, settings)
    found = prepare_checkpoint(settings.model, arm.precision, settings.quantize, revision=settings.revision)
    if settings.checks:
        refuse_broken_build(found)
    return found


def describe_weights(arm: Arm, checkpoint: Checkpoint) -> Weights:
    """Hash the prepared checkpoint, and describe it for the manifest."""
    found, stored, spec = fingerprint(checkpoint), checkpoint.quantization, arm.precision.spec
    if checkpoint.gguf and stored:
        spec = PrecisionSpec(method=GGUF, bits=stored.bits, gguf_type=checkpoint.gguf.type)
    elif not arm.precision.method:
        # A free label such as `my-int4` was not checked against the checkpoint, so the checkpoint decides.
        unquantized_bits = 32 if checkpoint.stored_dtype == "float32" else 16
        spec = PrecisionSpec(bits=stored.bits if stored else unquantized_bits)
    return Weights(
        model=arm.settings.model or checkpoint.name,
        precision=arm.label,
        precision_spec=spec,
        revision=source_checkpoint(arm).revision,
        checkpoint=checkpoint.name,
        checkpoint_hash=found.sha256,
        checkpoint_bytes=found.size_bytes,
        quantization=_quantization(checkpoint),
        build_check=stored_check(checkpoint),
    )


def _quantization(checkpoint: Checkpoint) -> dict[str, Any] | None:
    if not (stored := checkpoint.quantization):
        return None
    if checkpoint.gguf:
        return gguf_recipe(checkpoint) | stored.summary()
    return recipe(checkpoint) or stored.summary()
