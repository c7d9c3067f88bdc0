"""Parses a command's options, once, into the arms that it will run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qagent_mlflow.agent.repair import automatic_suites, is_automatic, parse_repairs
from qagent_mlflow.analysis.roles import CONTROL_LABEL
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.backends.selection import choose_backend
from qagent_mlflow.backends.server.endpoint import base_url
from qagent_mlflow.backends.vllm.arguments import normalize_args
from qagent_mlflow.config.options import Config
from qagent_mlflow.envs.catalog import catalog, find_suites
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.declarations import declarations, normalize_declaration
from qagent_mlflow.precision.spec import Precision, absolute_if_local, parse_precision, parse_precisions
from qagent_mlflow.role import Role


@dataclass(frozen=True)
class Plan:
    """A command's options in their normal form, and the arms that follow from them."""

    config: Config
    # In a sweep, the baseline is first.
    arms: Sequence[Arm]
    # The model to name runs after. None if every precision has its own endpoint, which may serve any model.
    model: str | None

    @property
    def candidates(self) -> list[Arm]:
        return [arm for arm in self.arms if arm.role is Role.CANDIDATE]


def plan_sweep(config: Config) -> Plan:
    """Return one arm for each precision. A repair arm's runs are planned later, from these arms' results."""
    config, precisions = normalize_config(config)
    if not precisions:
        raise InputError(
            "No precision was named. Pass --precisions, such as bf16,gptq4 with the baseline first."
        )
    if is_automatic(config.repair) and (len(precisions) < 2 or config.held_out):
        raise InputError("--repair auto needs a candidate beside the baseline, and sets --held-out itself.")
    if unknown := {label.lower() for label in config.repair_precisions} - {each.label for each in precisions}:
        raise InputError(f"--repair-precisions names {min(unknown)}, which is not among --precisions.")
    plan = plan_arms(config, precisions, precisions)
    settings = config.arm_settings().model_copy(update={"repair": ()})
    arms = [
        replace(arm, settings=settings, role=Role.CANDIDATE if position else Role.BASELINE)
        for position, arm in enumerate(plan.arms)
    ]
    return replace(plan, arms=[*arms, *([_control(arms)] if config.control else [])])


def _control(arms: Sequence[Arm]) -> Arm:
    """Return the baseline again, with another seed for sampling and the same tasks."""
    if any(arm.label == CONTROL_LABEL for arm in arms):
        raise InputError(
            f"--control adds an arm labelled {CONTROL_LABEL}. Give your precision another label."
        )
    baseline = arms[0]
    # Not seed + 1, which a later sweep is likely to use.
    settings = baseline.settings.model_copy(update={"sampling_seed": baseline.settings.seed + 2**32})
    return replace(baseline, settings=settings, role=Role.CONTROL)


def plan_evaluation(config: Config, precision: str | None) -> Plan:
    """Return the arm to evaluate: the given precision, the config's only one, or the model's own."""
    config, listed = normalize_config(config)
    parse_repairs(config.repair)
    if not precision and len(listed) > 1:
        raise InputError(
            f"The config has several precisions ({', '.join(config.precisions)}). Pass --precision."
        )
    chosen = [parse_precision(precision)] if precision else listed or [own_precision(config)]
    plan = plan_arms(config, chosen, listed)
    stopping = EarlyStopping(config.baseline, config.policy) if config.stop_early else None
    return replace(plan, arms=[replace(plan.arms[0], role=config.role, early_stopping=stopping)])


def plan_arms(config: Config, chosen: Sequence[Precision], listed: Sequence[Precision]) -> Plan:
    """Make an arm of each `chosen` precision. `listed` has every precision, with the baseline first."""
    arms = [_arm(config, precision, listed) for precision in chosen]
    urls = [arm.precision.url for arm in arms if arm.is_endpoint]
    if config.base_url and config.base_url not in urls:
        raise InputError("No precision would use --base-url, as each names its own weights. Remove it.")
    if config.checkpoint and not urls and len(chosen) >= len(listed):
        raise InputError(
            "--checkpoint says what an endpoint serves. To run one, write LABEL=CHECKPOINT as a precision."
        )
    if len(set(urls)) < len(urls):
        raise InputError(
            "Two precisions have the same endpoint, so they would be the same model. "
            "Give each its own, as in --precisions bf16=URL,gptq4=URL."
        )
    all_endpoints = listed and all(each.url for each in listed)
    return Plan(config, arms, None if all_endpoints else config.model)


def normalize_config(config: Config) -> tuple[Config, list[Precision]]:
    """Return the config with one spelling for each name and absolute paths, and its precisions."""
    # This applies whatever the back end, since the config is logged and the arguments could hold a key.
    vllm = config.vllm.model_copy(update={"args": normalize_args(config.vllm.args)})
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
        "tasks": tuple(entry.tasks_argument for entry in entries),
        "precisions": tuple(map(str, precisions)),
        "base_url": config.base_url and base_url(config.base_url),
        "output": _absolute(config.output),
        "data": _absolute(config.data),
        "checkpoint": tuple(map(normalize_declaration, config.checkpoint)),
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
    return config.model_copy(update=changes), precisions


def own_precision(config: Config) -> Precision:
    """Return the precision to evaluate when none is named: the model as it is stored or served."""
    if config.base_url:
        return Precision("served")
    if not config.model:
        raise InputError("No model was named. Pass --model, or --base-url for one that is already served.")
    checkpoint = inspect_checkpoint(config.model, config.revision)
    if stored := checkpoint.quantization:
        pinned = f"{checkpoint.name}@{checkpoint.revision}" if checkpoint.revision else checkpoint.name
        return Precision(f"{stored.algorithm}{stored.bits or ''}", source=pinned)
    return parse_precision({"float16": "fp16", "float32": "fp32"}.get(checkpoint.stored_dtype or "", "bf16"))


def _arm(config: Config, precision: Precision, listed: Sequence[Precision]) -> Arm:
    declared = None
    if url := precision.url or (None if precision.source else config.base_url):
        precision = replace(precision, url=base_url(url))
        labels = [each.label for each in listed] or [precision.label]
        by_label = declarations(config.checkpoint, labels)
        if unknown := by_label.keys() - {precision.label, *labels}:
            raise InputError(f"--checkpoint names {min(unknown)}, which is not among the precisions.")
        declared = by_label.get(precision.label)
    settings = config.arm_settings()
    return Arm(
        precision,
        choose_backend(precision, settings),
        settings,
        baseline_dtype=listed[0].dtype if listed else None,
        declared_checkpoint=declared,
    )


def _absolute(path: Path | None) -> Path | None:
    return path and user_path(path).absolute()
