"""Turns a config into the arms of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from qagent_mlflow.agent.parsers.choice import BUILT_IN, shows_tools
from qagent_mlflow.agent.repair import automatic_suites, is_automatic, parse_repairs
from qagent_mlflow.envs.catalog import catalog, find_suites
from qagent_mlflow.errors import InputError
from qagent_mlflow.files import user_path
from qagent_mlflow.manifest import Engine, Weights
from qagent_mlflow.models.endpoint import Endpoint, base_url, key_headers
from qagent_mlflow.models.server import ServerModel
from qagent_mlflow.options import DEFAULT_CONCURRENCY, Config
from qagent_mlflow.precision.checkpoint import Checkpoint, inspect_checkpoint
from qagent_mlflow.precision.device import gpu_count
from qagent_mlflow.precision.identity import declarations, declared, settled_declaration
from qagent_mlflow.precision.spec import Precision, absolute_if_local, parse_precisions
from qagent_mlflow.precision.vllm_args import settled_args
from qagent_mlflow.precision.vllm_command import (
    ServePlan,
    default_context_length,
    serve_plan,
    served_template,
)

Backend = Literal["vllm", "hf", "server"]


@dataclass(frozen=True)
class Arm:
    """One precision of a config, and how it will run."""

    config: Config
    precision: Precision
    backend: Backend

    @property
    def runs_here(self) -> bool:
        """Whether this machine's GPUs and libraries say anything about it."""
        return self.backend != "server" and self.config.executor == "local"

    def server_model(self, headers: Mapping[str, str] | None = None) -> ServerModel:
        endpoint = Endpoint(base_url(self.precision.url or ""), key_headers() if headers is None else headers)
        # The endpoints of one sweep seldom share a model name, but a name given with --base-url is meant.
        return ServerModel(endpoint, self.config.model, any_name=not self.config.base_url)

    async def probe_endpoint(self) -> Engine:
        async with self.server_model().connect(self.config) as engine:
            return engine

    def served_weights(self) -> Weights:
        """All that is known of an endpoint's: a name, and what --checkpoint declares."""
        label = self.precision.label
        weights = Weights(model=self.config.model or label, precision=label)
        labels = [each.label for each in parse_precisions(self.config.precisions)] or [label]
        found = declarations(self.config.checkpoint, labels)
        if unknown := found.keys() - {label, *labels}:
            raise InputError(f"--checkpoint names {min(unknown)}, which is not among the precisions.")
        return declared(weights, found[label]) if label in found else weights

    def serve_plan(self, checkpoint: Checkpoint) -> ServePlan:
        return serve_plan(
            checkpoint,
            self.precision,
            self.config.vllm,
            native_tools=self.native_tools(checkpoint),
            context_length=self.config.context_length
            or default_context_length(checkpoint, self.config.max_tokens),
            concurrency=self.config.concurrency or DEFAULT_CONCURRENCY,
            seed=self.config.seed,
            gpus=gpu_count(),
            baseline_dtype=self.baseline_dtype,
        )

    def native_tools(self, checkpoint: Checkpoint) -> bool:
        """For vLLM, which must be told before it starts."""
        if self.config.tool_format == "prompted":
            return False
        template = served_template(checkpoint, self.config.vllm)
        built_in = checkpoint.config.get("model_type") in BUILT_IN
        return built_in or template is None or shows_tools(template)

    @property
    def baseline_dtype(self) -> str | None:
        return parse_precisions(self.config.precisions)[0].dtype if self.config.precisions else None


def settled(config: Config) -> Config:
    """The config with one spelling for each name, and paths that hold from any working folder."""
    # Whatever the back end, since the config is logged and these could hold a key.
    vllm = config.vllm.model_copy(update={"args": settled_args(config.vllm.args)})
    precisions = parse_precisions(config.precisions)
    for precision in precisions:
        if precision.url:
            base_url(precision.url)
    entries = find_suites(config.tasks)
    repaired = automatic_suites(config.repair) or set(parse_repairs(config.repair))
    names = {entry.name for entry in entries}
    if unknown := repaired - {"", *names}:
        raise InputError(f"--repair names {min(unknown)}, which is not among --tasks.")
    # A config's limits stay valid when --tasks picks some of its suites.
    if isinstance(config.limit, dict) and (unknown := config.limit.keys() - {*names, *catalog()}):
        raise InputError(f"--limit names {min(unknown)!r}, which is no suite. Write N or SUITE=N,SUITE=N.")
    changes = {
        "user_base_url": config.user_base_url and base_url(config.user_base_url),
        "judge_base_url": config.judge_base_url and base_url(config.judge_base_url),
        "tasks": tuple(entry.spelling for entry in entries),
        "precisions": tuple(map(str, precisions)),
        "base_url": config.base_url and base_url(config.base_url),
        "output": _absolute(config.output),
        "data": _absolute(config.data),
        "checkpoint": tuple(map(settled_declaration, config.checkpoint)),
        "register": config.register and config.register.strip(),
        "vllm": vllm,
        "policy": _absolute(config.policy),
        "quantize": config.quantize.model_copy(
            update={"calibration": _absolute(config.quantize.calibration)}
        ),
    }
    # A server's name for its model may look like a path here, and must stay as it is.
    if config.model and not config.base_url:
        changes["model"] = absolute_if_local(config.model.strip())
    return config.model_copy(update=changes)


def own_precision(config: Config) -> Precision:
    """The precision to evaluate when none is named: the model as it is stored or served."""
    if config.base_url:
        return Precision("served")
    if not config.model:
        raise InputError("No model was named. Pass --model, or --base-url for one that is already served.")
    checkpoint = inspect_checkpoint(config.model, config.revision)
    if stored := checkpoint.quantization:
        pinned = f"{checkpoint.name}@{checkpoint.revision}" if checkpoint.revision else checkpoint.name
        return Precision(f"{stored.algorithm}{stored.bits or ''}", source=pinned)
    return parse_precisions(
        [{"float16": "fp16", "float32": "fp32"}.get(checkpoint.stored_dtype or "", "bf16")]
    )[0]


def sweep_precisions(config: Config) -> list[Precision]:
    if not config.precisions:
        raise InputError(
            "No precision was named. Pass --precisions, such as bf16,gptq4 with the baseline first."
        )
    if is_automatic(config.repair) and (len(config.precisions) < 2 or config.held_out):
        raise InputError("--repair auto needs a candidate beside the baseline, and sets --held-out itself.")
    precisions = parse_precisions(config.precisions)
    if unknown := {label.lower() for label in config.repair_precisions} - {each.label for each in precisions}:
        raise InputError(f"--repair-precisions names {min(unknown)}, which is not among --precisions.")
    return precisions


def arms_of(config: Config, precisions: list[Precision]) -> list[Arm]:
    arms = [_arm(config, precision) for precision in precisions]
    urls = [arm.precision.url for arm in arms if arm.precision.url]
    if config.base_url and config.base_url not in urls:
        raise InputError("No precision would use --base-url, as each names its own weights. Remove it.")
    if config.checkpoint and not urls and len(precisions) >= len(config.precisions):
        raise InputError(
            "--checkpoint says what an endpoint serves. To run one, write LABEL=CHECKPOINT as a precision."
        )
    if len(set(urls)) < len(urls):
        raise InputError(
            "Two precisions have the same endpoint, so they would be the same model. "
            "Give each its own, as in --precisions bf16=URL,gptq4=URL."
        )
    return arms


def _arm(config: Config, precision: Precision) -> Arm:
    if url := precision.url or (None if precision.source else config.base_url):
        if config.base_url and config.backend in ("hf", "vllm"):
            raise InputError(
                f"--base-url needs the server back end, not {config.backend}. Remove one of them."
            )
        return Arm(config, replace(precision, url=base_url(url)), "server")
    if config.backend == "server":
        raise InputError(
            f"The server back end needs a URL for {precision.label}. Pass --base-url, or label=URL."
        )
    if config.backend == "auto":
        # This machine's GPUs say nothing about a cluster's.
        on_cluster = config.executor == "ray" and config.ray.address
        return Arm(config, precision, "vllm" if on_cluster or gpu_count() else "hf")
    return Arm(config, precision, config.backend)


def _absolute(path: Path | None) -> Path | None:
    return path and user_path(path).absolute()
