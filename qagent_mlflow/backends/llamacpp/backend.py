"""The `llamacpp` back end's implementation of the back-end protocol."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from qagent_mlflow.agent.parsers.choice import shows_tools
from qagent_mlflow.agent.protocols import Model
from qagent_mlflow.backends.checkpoint_backend import CheckpointBackend, local_source, source_checkpoint
from qagent_mlflow.backends.llamacpp import capacity
from qagent_mlflow.backends.llamacpp.command import cache_types, serve_plan, served_template
from qagent_mlflow.backends.llamacpp.failures import explain_failure
from qagent_mlflow.backends.llamacpp.first_prompt import share_prompt
from qagent_mlflow.backends.process.managed_server import ServerCommand, serve
from qagent_mlflow.backends.protocol import Arm, MemoryNeed
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import server_log
from qagent_mlflow.manifest import Engine
from qagent_mlflow.precision.calibration.samples import read_samples
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.gguf import programs
from qagent_mlflow.precision.gguf.names import NEED_IMATRIX, is_gguf
from qagent_mlflow.precision.gguf_build import check_gguf_build, converter_path, first_file, uses_imatrix

logger = logging.getLogger(__name__)


class LlamacppBackend(CheckpointBackend):
    name = "llamacpp"
    loads_gguf = True
    probe_after_start = True

    def check_settings(self, arm: Arm) -> None:
        precision, settings = arm.precision, arm.settings
        if precision.method not in (None, "float", "gguf"):
            raise InputError(
                f"llama.cpp cannot run {precision.name}. Choose a GGUF type such as q8_0 or q4_k_m, "
                "or give a Hugging Face model to another back end."
            )
        cache_types(settings)
        if (source := precision.source or settings.model) and not is_gguf(source):
            converter_path(settings)
        if precision.spec.gguf_type in NEED_IMATRIX and not (precision.source or settings.quantize.imatrix):
            raise InputError(
                f"llama-quantize makes {precision.name} only with an importance matrix. Pass --imatrix."
            )

    def takes_tools(self, arm: Arm, checkpoint: Checkpoint) -> bool:
        template = served_template(checkpoint, arm.settings)
        return template is None or shows_tools(template)

    def check_local_files(self, arm: Arm) -> None:
        super().check_local_files(arm)
        if checkpoint := local_source(arm):
            self.check_checkpoint(arm, checkpoint)

    def extra_arguments(self, arm: Arm) -> Sequence[str]:
        return arm.settings.llamacpp.args

    def check_installed(self, arm: Arm) -> None:
        programs.version()

    def installed_version(self) -> str:
        return programs.version()

    def template_hash(self, arm: Arm) -> str | None:
        source = source_checkpoint(arm)
        template = served_template(source, arm.settings)
        # The converter decides what becomes of the template of a model that is not GGUF yet.
        is_known = source.gguf or template != source.chat_template
        return content_hash(template) if template and is_known else None

    def check_checkpoint(self, arm: Arm, checkpoint: Checkpoint) -> None:
        serve_plan(checkpoint, arm.settings)
        options = arm.settings.quantize
        if arm.precision.is_made_from_model and options.calibration and not options.imatrix:
            logger.warning(
                "%s does not use the calibration text %s. Pass --imatrix to make a GGUF file with it.",
                arm.label,
                options.calibration,
            )

    def check(self, arm: Arm) -> None:
        super().check(arm)
        check_gguf_build(source_checkpoint(arm), arm.precision, arm.settings)

    def memory(self, arm: Arm, *, on_gpu: bool) -> MemoryNeed:
        source = source_checkpoint(arm)
        weights = capacity.weight_bytes(source, arm.precision)
        return MemoryNeed(weights, capacity.slot_bytes(source, arm.settings), offloads=True)

    def weights_identity(self, arm: Arm) -> object:
        options = arm.settings.quantize
        calibrates = uses_imatrix(source_checkpoint(arm), arm.precision, options)
        return [super().weights_identity(arm), calibrates and content_hash(read_samples(options.calibration))]

    def command_line(self, arm: Arm, evaluated: Engine, port: int) -> list[str]:
        checkpoint = source_checkpoint(arm)
        slots = capacity.choose_slots(checkpoint, arm.settings, gpus=())
        plan, name = serve_plan(checkpoint, arm.settings), f"qagent-{arm.precision.label}"
        return [programs.SERVER, *plan.command(first_file(checkpoint), name, slots, port)]

    @contextmanager
    def load(self, arm: Arm, checkpoint: Checkpoint, folder: Path) -> Iterator[Model]:
        settings, name = arm.settings, f"qagent-{arm.precision.label}"
        plan, gpus = serve_plan(checkpoint, settings), capacity.used_gpus(settings)
        slots = capacity.choose_slots(checkpoint, settings, gpus)
        device = ", ".join(gpu.description for gpu in gpus) or "cpu"
        facts = {"backend": self.name, "name": "llama.cpp", "version": programs.version(), "device": device}
        with tempfile.TemporaryDirectory(prefix="qagent-slots-") as saved_slots:

            def arguments(port: int) -> list[str]:
                # A later argument wins, so the user may change the first of these and not the last.
                return [
                    *("--cache-ram", str(capacity.parked_mebibytes(checkpoint, settings, slots))),
                    *plan.command(first_file(checkpoint), name, slots, port),
                    *("--slot-save-path", saved_slots),
                ]

            command = ServerCommand(
                title="llama.cpp",
                program=programs.find_program(programs.SERVER),
                arguments=arguments,
                environment=programs.environment(),
                served_name=name,
                startup_timeout=settings.vllm.startup_timeout,
                explain_failure=explain_failure,
            )
            with serve(command, server_log(folder, self.name), private=settings.is_private) as server:
                model = server.model(facts | plan.engine_facts, capacity=slots)
                # A GPU reads a prompt in seconds, so its cache is not worth a large file.
                if slots > 1 and not gpus:
                    model.warm_up = partial(share_prompt, slots, Path(saved_slots))
                yield model
