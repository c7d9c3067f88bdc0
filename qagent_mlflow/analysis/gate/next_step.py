"""Finds the command that would turn an INCONCLUSIVE into a verdict."""

from math import ceil

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.io.hashing import content_hash

# When no number of tasks can be estimated, a run this much larger may still move the estimate.
_GROWTH = 4
_MOST_GUESSED_TASKS = 2000
# Trials remove only the noise of sampling. Beyond this many, the differences between tasks are what is left.
_MOST_TRIALS = 10


def next_commands(decision: Decision) -> list[str]:
    """Return the shell commands to run next. Empty if more episodes cannot help, or a run was imported."""
    if decision.verdict is not GateVerdict.INCONCLUSIVE:
        return []
    runs = decision.baseline, decision.candidate
    unfinished = [
        run.origin.resume
        for run in runs
        if run.origin
        and (manifest := run.manifest)
        and (not manifest.finished or manifest.unscored > manifest.final_faults)
    ]
    if unfinished:
        return list(dict.fromkeys(unfinished))
    manifest = decision.candidate.manifest
    origins = [run.origin for run in runs if run.origin]
    if not manifest or len(origins) < len(runs) or not (wanted := _wanted_tasks(decision)):
        return []
    if any(each.kind == "evidence" and not each.needs_more_tasks for each in decision.open_checks):
        return []
    limits, trials = [], manifest.trials
    for name, suite in manifest.suites.items():
        tasks = max(wanted.get(name, 0), suite.tasks)
        available = suite.available_tasks or tasks
        # More trials of a log's conversations cannot stand in for more traffic.
        if available < (tasks if suite.kind == "replay" else decision.policy.settings.min_tasks):
            return []
        if (wanted_trials := ceil(manifest.trials * tasks / available)) <= max(_MOST_TRIALS, manifest.trials):
            trials = max(trials, wanted_trials)
        elif suite.tasks >= available:
            return []
        limits.append(f"{name}={min(tasks, available)}")
    flags = f"--seed {(manifest.seed + 1) % 2**32} --limit {','.join(limits)}"
    if trials > manifest.trials:
        flags += f" --trials {trials}"
        # Greedy trials would repeat each other.
        flags += "" if manifest.sampling.temperature else " --temperature 0.7"
    if (ours := origins[-1]).baseline_again:
        # A stored baseline has only its own tasks, so it must play the new ones first.
        folder = f"qagent-runs/baseline-{content_hash([ours.baseline_again, flags])[:8]}"
        return [
            f"{ours.baseline_again} {flags} --output {folder} && {ours.again} {flags} --baseline {folder}"
        ]
    return list(dict.fromkeys(f"{origin.again} {flags}" for origin in origins))


def _wanted_tasks(decision: Decision) -> dict[str, int]:
    wanted = {}
    for evidence in decision.evidence:
        if evidence.suite in decision.tasks_needed:
            guess = max(_GROWTH * evidence.tasks, decision.policy.settings.min_tasks)
            if needed := decision.tasks_needed[evidence.suite] or (guess <= _MOST_GUESSED_TASKS and guess):
                wanted[evidence.suite] = needed
    return wanted
