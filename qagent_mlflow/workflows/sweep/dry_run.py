"""`qagent sweep --dry-run`: checks a config and says what it would run, with no network, GPU or store."""

import shlex
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.agent.protocols import DownloadsData
from qagent_mlflow.agent.sampling import sampling_of
from qagent_mlflow.agent.setup import check_reply_fits
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.options import Config
from qagent_mlflow.envs.replay.suite import ReplaySuite
from qagent_mlflow.errors import InputError
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.plan.preflight import check_registrable
from qagent_mlflow.plan.suites import PlannedSuite
from qagent_mlflow.plan.task_counts import warn_of_too_few_tasks
from qagent_mlflow.plan.traffic import EarlierReplay, with_pinned_traffic
from qagent_mlflow.plan.traffic_outline import TrafficOutline, outline_of
from qagent_mlflow.precision.calibration.samples import read_samples
from qagent_mlflow.store.baseline import StoredBaseline, plan_with_baseline, reuse_baseline
from qagent_mlflow.store.baseline_conflicts import check_baseline_is_usable, check_comparable
from qagent_mlflow.traffic.source import experiment_in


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
    # By label: each part of its stack that the options state, such as its back end or its KV cache.
    stacks: dict[str, dict[str, str]]
    notes: list[str]
    # None unless a replay's traffic is in files.
    traffic: TrafficOutline | None


def dry_run(config: Config) -> DryRun:
    if config.resume or config.extend:
        # These import MLflow, which a dry run otherwise does without.
        from qagent_mlflow.store.continuing import take_candidate
        from qagent_mlflow.store.resuming import resumed

        config, _ = take_candidate(resumed(config, "sweep")[0])
    config, stored = reuse_baseline(config)
    return describe_plan(plan_with_baseline(config, stored), stored)


def describe_plan(plan: Plan, stored: StoredBaseline | None) -> DryRun:
    config, arms = plan.config, plan.arms
    if stored:
        check_baseline_is_usable(stored, plan.gate_policy)
        with tempfile.TemporaryDirectory() as scratch:
            plan = with_pinned_traffic(
                plan, Path(scratch), EarlierReplay(stored.run, stored.run.traffic_sample)
            )
            check_comparable(stored, plan)
    check_registrable(config.register, arms)
    for arm in arms:
        _check_offline(arm)
    precisions = {arm.label: _described(arm) for arm in arms}
    suites = plan.suites.of(plan.config)
    tasks = {planned.name: _task_count(planned) for planned in suites}
    warn_of_too_few_tasks(plan, tasks)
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
        settings | {"temperature": _temperature(config)},
        {arm.label: _stack(arm) for arm in arms},
        _missing_programs(arms),
        _traffic(suites),
    )


def _check_offline(arm: Arm) -> None:
    """Refuse what is wrong with the arm's settings and its files on this machine."""
    settings = arm.settings
    check_reply_fits(settings.max_tokens, settings.context_length)
    if settings.quantize.calibration:
        read_samples(settings.quantize.calibration)
    arm.backend.check_local_files(arm)


def _stack(arm: Arm) -> dict[str, str]:
    precision, settings = arm.precision, arm.settings
    if arm.is_endpoint:
        parts = {
            "endpoint": precision.url,
            "model": settings.model,
            "key variable": settings.api_key_variable,
        }
    else:
        source = precision.source or settings.model
        is_made = precision.is_made_from_model
        calibrates = settings.quantize.imatrix if precision.spec.gguf_type else precision.method != "rtn"
        parts = {
            "weights": f"{precision.weights_name} {'quantized from' if is_made else 'of'} {source}",
            "calibration": str(settings.quantize.calibration or "the default")
            if is_made and calibrates
            else None,
            "back end": arm.backend.name,
            "KV cache": settings.kv_cache,
            "context": str(settings.context_length or ""),
            "engine arguments": shlex.join(arm.backend.extra_arguments(arm)),
        }
    return {part: value for part, value in parts.items() if value}


def _described(arm: Arm) -> str:
    if arm.precision.url:
        return f"served at {arm.precision.url}"
    weights = arm.precision.source or arm.settings.model
    return f"{'quantized from ' if arm.precision.is_made_from_model else ''}{weights}, on {arm.backend.name}"


def _missing_programs(arms: Sequence[Arm]) -> list[str]:
    """Return a note for each engine that this machine lacks. The sweep may be meant for another machine."""
    notes = []
    for arm in {arm.backend.name: arm for arm in arms if arm.backend.runs_here}.values():
        try:
            arm.backend.check_installed(arm)
        except InputError as error:
            notes.append(str(error))
    return notes


def _traffic(suites: Iterable[PlannedSuite]) -> TrafficOutline | None:
    for planned in suites:
        if isinstance(planned.suite, ReplaySuite) and planned.suite.sample:
            return outline_of(planned.suite.sample.formats, planned.tasks)
    return None


def _task_count(planned: PlannedSuite) -> int | None:
    suite, settings = planned.suite, planned.settings
    if isinstance(suite, DownloadsData) and settings.data is None:
        return suite.published_tasks(settings.limit_for(planned.name))
    suite.describe()
    if isinstance(suite, ReplaySuite) and experiment_in(settings.traffic or ""):
        return None
    return len(planned.tasks)


def _temperature(config: Config) -> float | str:
    is_unset = config.command.command and config.temperature is None
    return "the agent's own" if is_unset else sampling_of(config).temperature
