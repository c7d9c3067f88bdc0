"""`qagent sweep --dry-run`: checks a config and says what it would run, with no network, GPU or store."""

from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.agent.protocols import DownloadsData
from qagent_mlflow.agent.sampling import sampling_of
from qagent_mlflow.agent.setup import check_reply_fits, chosen_tasks
from qagent_mlflow.backends.checkpoint_backend import source_checkpoint
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.options import ArmSettings, Config
from qagent_mlflow.envs.catalog import SuiteEntry, build_suite, find_suites
from qagent_mlflow.precision.calibration import read_samples
from qagent_mlflow.workflows.common.arms import plan_sweep


@dataclass(frozen=True)
class DryRun:
    model: str | None
    # By label: where its weights come from, and what runs them on this machine.
    precisions: dict[str, str]
    # By suite. None where the number depends on data that is not downloaded.
    tasks: dict[str, int | None]
    trials: int
    episodes: int | None
    settings: dict[str, object]


def dry_run(config: Config) -> DryRun:
    plan = plan_sweep(config)
    config, arms = plan.config, plan.arms
    check_reply_fits(config.max_tokens, config.context_length)
    if config.quantize.calibration:
        read_samples(config.quantize.calibration)
    precisions = {arm.label: _described(arm) for arm in arms}
    tasks = {entry.name: _task_count(entry, config) for entry in find_suites(config.tasks)}
    known = [count for count in tasks.values() if count is not None]
    episodes = sum(known) * config.trials * len(arms) if len(known) == len(tasks) else None
    listed_apart = {"model", "precisions", "tasks", "trials"}
    settings = config.model_dump(mode="json", include={"seed", "max_errors", "tool_format"})
    settings |= config.model_dump(mode="json", exclude=listed_apart, exclude_defaults=True)
    return DryRun(
        config.model,
        precisions,
        tasks,
        config.trials,
        episodes,
        settings | {"temperature": sampling_of(config).temperature},
    )


def _described(arm: Arm) -> str:
    precision, model = arm.precision, arm.settings.model
    if precision.url:
        return f"served at {precision.url}"
    weights = precision.source or model
    if not weights or Path(weights).is_absolute():
        source_checkpoint(arm)
    return f"{'quantized from ' if precision.needs_quantizing else ''}{weights}, on {arm.backend.name}"


def _task_count(entry: SuiteEntry, settings: ArmSettings) -> int | None:
    suite = build_suite(entry.target, settings)
    if isinstance(suite, DownloadsData) and settings.data is None:
        return suite.published_tasks(settings.limit_for(entry.name))
    suite.describe()
    return len(chosen_tasks(suite, settings, settings.limit_for(entry.name)))
