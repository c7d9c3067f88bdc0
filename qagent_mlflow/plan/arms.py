"""Parses a command's options, once, into the arms that it will run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from qagent_mlflow.agent.repair import automatic_suites, is_automatic, parse_repairs
from qagent_mlflow.analysis.gate.policy import Policy, load_policy
from qagent_mlflow.analysis.roles import CONTROL_LABEL
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.backends.selection import choose_backend
from qagent_mlflow.backends.server.endpoint import base_url
from qagent_mlflow.config.options import Config
from qagent_mlflow.envs.catalog import catalog, find_suites
from qagent_mlflow.errors import InputError
from qagent_mlflow.plan.entries import declared_checkpoint, listed_precisions, normalize_entries, settings_of
from qagent_mlflow.plan.normal_form import absolute, normalize_settings
from qagent_mlflow.plan.suites import Suites
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.declarations import declarations, normalize_declaration
from qagent_mlflow.precision.labels import fitting_label
from qagent_mlflow.precision.spec import Precision, parse_precision
from qagent_mlflow.role import Role


@dataclass(frozen=True)
class ReusedBaseline:
    """What planning needs to know of a stored baseline. The config's precisions are then all candidates."""

    label: str
    dtype: str | None


@dataclass(frozen=True)
class BaselineStack:
    """What played a stored baseline, and can play more of it."""

    config: Config
    arm: Arm


@dataclass(frozen=True)
class Plan:
    """A command's options in their normal form, and the arms that follow from them."""

    config: Config
    # In a sweep, the baseline is first, unless a stored one is reused.
    arms: Sequence[Arm]
    # The model to name runs after. None if every precision has its own endpoint, which may serve any model.
    model: str | None
    # The policy that will judge the arms. None for an evaluation that names none.
    policy: Policy | None = None
    reused: ReusedBaseline | None = None
    # With --limit auto, if the reused baseline may need more tasks and can be started.
    baseline_stack: BaselineStack | None = None
    # How many candidates are tried, the arms of other processes included.
    tried: int = 1
    suites: Suites = field(default_factory=Suites, compare=False, repr=False)

    @property
    def gate_policy(self) -> Policy:
        return self.policy or load_policy()

    @property
    def baseline_name(self) -> str:
        return self.reused.label if self.reused else self.arms[0].name

    @property
    def started_arms(self) -> list[Arm]:
        """Every arm whose model may have to start."""
        return [*self.arms, *([self.baseline_stack.arm] if self.baseline_stack else [])]

    @property
    def candidates(self) -> list[Arm]:
        return [arm for arm in self.arms if arm.role is Role.CANDIDATE]


def with_settings(arm: Arm, changes: Mapping[str, object]) -> Arm:
    return replace(arm, settings=arm.settings.model_copy(update=changes))


def plan_sweep(config: Config, reused: ReusedBaseline | None = None) -> Plan:
    """Return one arm for each precision. A repair arm's runs are planned later, from these arms' results."""
    config, precisions = normalize_config(config)
    if not precisions:
        raise InputError(
            "No precision was named. Pass --precisions, such as bf16,gptq4 with the baseline first."
        )
    if is_automatic(config.repair) and (len(precisions) < (1 if reused else 2) or config.held_out):
        raise InputError(
            "--repair auto needs a baseline and at least one candidate, and it chooses the held-out tasks "
            "itself. Name at least two precisions, and leave out --held-out."
        )
    if unknown := {label.lower() for label in config.repair_precisions} - {
        precision.label for precision in precisions
    }:
        raise InputError(
            f"--repair-precisions names {min(unknown)}, which is not among --precisions. Add it there, or "
            "correct the label."
        )
    plan = plan_arms(config, precisions, precisions)
    arms = [replace(with_settings(arm, {"repair": ()}), role=Role.CANDIDATE) for arm in plan.arms]
    if reused:
        arms = [replace(arm, baseline_dtype=reused.dtype) for arm in arms]
    else:
        arms[0] = replace(arms[0], role=Role.BASELINE)
    if config.control:
        arms.append(_control(arms))
    return replace(plan, arms=arms, policy=plan.gate_policy, reused=reused, tried=config.candidate_count)


def _control(arms: Sequence[Arm]) -> Arm:
    """Return the baseline again, with another seed for sampling and the same tasks."""
    if any(arm.label == CONTROL_LABEL for arm in arms):
        raise InputError(
            f"--control adds an arm labelled {CONTROL_LABEL}. Give your precision another label."
        )
    baseline = arms[0]
    # Not seed + 1, which a later sweep is likely to use.
    reseeded = with_settings(baseline, {"sampling_seed": baseline.settings.seed + 2**32})
    return replace(reseeded, role=Role.CONTROL)


def plan_evaluation(config: Config, precision: str | None) -> Plan:
    """Return the arm to evaluate: the given precision, the config's only one, or the model's own."""
    config, listed = normalize_config(config)
    parse_repairs(config.repair)
    if not precision and len(listed) > 1:
        raise InputError(
            f"The config has several precisions ({', '.join(map(str, listed))}), and `qagent evaluate` runs "
            "only one. Pass --precision to choose it, or use `qagent sweep` to run them all."
        )
    if precision:
        mapped = [entry for entry in listed if entry.mapped_name and entry.label == precision.strip().lower()]
        chosen = mapped or [parse_precision(precision)]
    else:
        chosen = listed or [own_precision(config)]
    plan = plan_arms(config, chosen, listed)
    stopping = EarlyStopping(config.baseline) if config.stop_early else None
    return replace(plan, arms=[replace(plan.arms[0], early_stopping=stopping)])


def plan_arms(config: Config, chosen: Sequence[Precision], listed: Sequence[Precision]) -> Plan:
    """Make an arm of each `chosen` precision. `listed` has every precision, with the baseline first."""
    arms = [_arm(config, precision, listed) for precision in chosen]
    if config.command.command:
        # No arm's command may see another arm's key.
        named = (settings_of(config, precision).api_key_variable for precision in listed or chosen)
        hidden = {"key_variables": tuple(sorted(set(filter(None, named))))}
        config = config.model_copy(update=hidden)
        arms = [with_settings(arm, hidden) for arm in arms]
    urls = [arm.precision.url for arm in arms if arm.is_endpoint]
    if config.base_url and config.base_url not in urls:
        raise InputError(
            "No precision would use --base-url, because each one names its own weights or endpoint. Remove "
            "--base-url."
        )
    if config.checkpoint and not urls and len(chosen) >= len(listed):
        raise InputError(
            "--checkpoint declares which weights an endpoint serves, but no precision is an endpoint. To "
            "run a checkpoint, write LABEL=CHECKPOINT in --precisions."
        )
    served = {
        (arm.precision.url, arm.settings.model, arm.settings.tool_format, arm.settings.api_key_variable)
        for arm in arms
        if arm.is_endpoint
    }
    if len(served) < len(urls):
        raise InputError(
            "Two precisions have the same endpoint, so they would be the same model. Give each its own, "
            "as in --precisions bf16=URL,gptq4=URL, or in a config file give each its own `model`."
        )
    all_endpoints = listed and all(precision.url for precision in listed)
    policy = load_policy(config.policy) if config.policy else None
    return Plan(config, arms, None if all_endpoints else config.model, policy)


def normalize_config(config: Config) -> tuple[Config, list[Precision]]:
    """Return the config with one spelling for each name and absolute paths, and its precisions."""
    config = normalize_settings(config)
    config = config.model_copy(update={"precisions": normalize_entries(config)})
    entries = find_suites(config.tasks)
    repaired = automatic_suites(config.repair) or set(parse_repairs(config.repair))
    names = {entry.name for entry in entries}
    if unknown := repaired - {"", *names}:
        raise InputError(
            f"--repair names {min(unknown)}, which is not among --tasks. Add it there, or correct the name."
        )
    # A config's limits stay valid when --tasks picks some of its suites.
    if isinstance(config.limit, dict) and (unknown := config.limit.keys() - {*names, *catalog()}):
        raise InputError(f"--limit names {min(unknown)!r}, which is not a suite. Write N or SUITE=N,SUITE=N.")
    changes = {
        "tasks": tuple(entry.tasks_argument for entry in entries),
        "output": absolute(config.output),
        "checkpoint": tuple(map(normalize_declaration, config.checkpoint)),
        "register": config.register and config.register.strip(),
        "policy": absolute(config.policy),
    }
    return config.model_copy(update=changes), listed_precisions(config)


def own_precision(config: Config) -> Precision:
    """Return the precision to evaluate when none is named: the model as it is stored or served."""
    if config.base_url:
        return Precision("served")
    if not config.model:
        raise InputError("No model was named. Pass --model, or --base-url for one that is already served.")
    checkpoint = inspect_checkpoint(config.model, config.revision)
    if stored := checkpoint.quantization:
        label = checkpoint.gguf.type if checkpoint.gguf else f"{stored.algorithm}{stored.bits or ''}"
        return Precision(label, source=checkpoint.pinned_name)
    return parse_precision(fitting_label(checkpoint))


def _arm(config: Config, precision: Precision, listed: Sequence[Precision]) -> Arm:
    declared, settings = None, settings_of(config, precision)
    if url := precision.url or (None if precision.source else settings.base_url):
        precision = replace(precision, url=base_url(url))
        labels = [entry.label for entry in listed] or [precision.label]
        by_label = declarations(config.checkpoint, labels)
        if unknown := by_label.keys() - {precision.label, *labels}:
            raise InputError(
                f"--checkpoint names {min(unknown)}, which is not among the precisions. Use one of their "
                f"labels: {', '.join(labels)}."
            )
        declared = declared_checkpoint(config, precision) or by_label.get(precision.label)
    arm = Arm(
        precision,
        choose_backend(precision, settings),
        settings,
        baseline_dtype=listed[0].dtype if listed else None,
        declared_checkpoint=declared,
    )
    arm.backend.check_settings(arm)
    return arm
