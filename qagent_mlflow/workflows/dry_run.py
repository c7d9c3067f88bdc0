"""`qagent sweep --dry-run`: checks a config and says what it would run, with no network, GPU or store."""

from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.agent.sampling import sampling_of
from qagent_mlflow.envs.catalog import Entry, build_suite, find_suites
from qagent_mlflow.envs.ojbench.suite import OjbenchSuite
from qagent_mlflow.harness.setup import check_reply_fits, chosen_tasks
from qagent_mlflow.options import Config
from qagent_mlflow.precision.calibration import read_samples
from qagent_mlflow.precision.plan import starting_checkpoint
from qagent_mlflow.workflows.arms import Arm, arms_of, settled, sweep_precisions


@dataclass(frozen=True)
class Plan:
    model: str | None
    # By label: where its weights come from, and what runs them on this machine.
    precisions: dict[str, str]
    # By suite. None where the number depends on data that is not downloaded.
    tasks: dict[str, int | None]
    trials: int
    episodes: int | None
    settings: dict[str, object]


def plan_sweep(config: Config) -> Plan:
    config = settled(config)
    arms = arms_of(config, sweep_precisions(config))
    check_reply_fits(config.max_tokens, config.context_length)
    if config.quantize.calibration:
        read_samples(config.quantize.calibration)
    precisions = {arm.precision.label: _described(arm) for arm in arms}
    tasks = {entry.name: _task_count(entry, config) for entry in find_suites(config.tasks)}
    known = [count for count in tasks.values() if count is not None]
    episodes = sum(known) * config.trials * len(arms) if len(known) == len(tasks) else None
    told_above = {"model", "precisions", "tasks", "trials"}
    settings = config.model_dump(mode="json", include={"seed", "max_errors", "tool_format"})
    settings |= config.model_dump(mode="json", exclude=told_above, exclude_defaults=True)
    return Plan(
        config.model,
        precisions,
        tasks,
        config.trials,
        episodes,
        settings | {"temperature": sampling_of(config).temperature},
    )


def _described(arm: Arm) -> str:
    precision, model = arm.precision, arm.config.model
    if precision.url:
        return f"served at {precision.url}"
    weights = precision.source or model
    if not weights or Path(weights).is_absolute():
        starting_checkpoint(model, precision, arm.config.revision)
    return f"{'quantized from ' if precision.is_built else ''}{weights}, on {arm.backend}"


def _task_count(entry: Entry, config: Config) -> int | None:
    suite = build_suite(entry.target, config)
    if isinstance(suite, OjbenchSuite) and config.data is None:
        return suite.published_tasks(config.limit_for(entry.name))
    suite.describe()
    return len(chosen_tasks(suite, config, config.limit_for(entry.name)))
