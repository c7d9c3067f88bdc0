"""Finds what would turn an INCONCLUSIVE into a verdict. report/commands.py writes it as a command."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil

from qagent_mlflow.analysis.gate.conditions import TooFewTasks
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Origin
from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.manifest import Manifest

# When no number of tasks can be estimated, a run this much larger may still move the estimate.
_GROWTH = 4
_MOST_GUESSED_TASKS = 2000
# Trials remove only the noise of sampling. Beyond this many, the differences between tasks are what is left.
_MOST_TRIALS = 10
_SAMPLED_TEMPERATURE = 0.7


@dataclass(frozen=True)
class Resume:
    """Finish a run that has gaps."""

    origin: Origin


@dataclass(frozen=True)
class PlayAnew:
    """Play both runs again, with other tasks and more of them."""

    # Of the baseline, and of the candidate.
    origins: tuple[Origin, Origin]
    seed: int
    tasks: Mapping[str, int]
    # None where the run's own value stays.
    trials: int | None = None
    temperature: float | None = None


def next_steps(decision: Decision) -> list[Resume | PlayAnew]:
    """Return nothing if more episodes cannot help, or if a run was imported."""
    if decision.verdict is not GateVerdict.INCONCLUSIVE:
        return []
    runs = decision.baseline, decision.candidate
    if unfinished := [Resume(run.origin) for run in runs if run.origin and _has_gaps(run.manifest)]:
        return list(dict.fromkeys(unfinished))
    if any(not isinstance(condition, TooFewTasks) for condition in decision.conditions):
        return []
    step = _larger_run(decision)
    return [step] if step else []


def _has_gaps(manifest: Manifest | None) -> bool:
    return bool(manifest and (not manifest.finished or manifest.unscored > manifest.final_faults))


def _larger_run(decision: Decision) -> PlayAnew | None:
    manifest, wanted = decision.candidate.manifest, _wanted_tasks(decision)
    if not (manifest and wanted and decision.baseline.origin and decision.candidate.origin):
        return None
    limits, trials = {}, manifest.trials
    for name, suite in manifest.suites.items():
        tasks = max(wanted.get(name, 0), suite.tasks)
        available = suite.available_tasks or tasks
        least = decision.policy.settings.min_tasks if KINDS[suite.kind].trials_add_evidence else tasks
        if available < least:
            return None
        wanted_trials = ceil(manifest.trials * tasks / available)
        if wanted_trials <= max(_MOST_TRIALS, manifest.trials):
            trials = max(trials, wanted_trials)
        elif suite.tasks >= available:
            return None
        limits[name] = min(tasks, available)
    step = PlayAnew(
        (decision.baseline.origin, decision.candidate.origin), (manifest.seed + 1) % 2**32, limits
    )
    if trials == manifest.trials:
        return step
    # Greedy trials would repeat each other.
    return replace(
        step, trials=trials, temperature=None if manifest.sampling.temperature else _SAMPLED_TEMPERATURE
    )


def _wanted_tasks(decision: Decision) -> dict[str, int]:
    wanted = {}
    for suite, needed in decision.tasks_needed.items():
        guess = max(_GROWTH * decision.paired(suite).tasks, decision.policy.settings.min_tasks)
        if needed or guess <= _MOST_GUESSED_TASKS:
            wanted[suite] = needed or guess
    return wanted
