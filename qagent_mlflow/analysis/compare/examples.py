"""Finds the tasks, and the trials, that show a difference best."""

from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.measures.lookup import split_name
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.paired import Mask, Paired
from qagent_mlflow.episode import Episode


@dataclass(frozen=True)
class Example:
    """A task on which a measure differs, and the trial, counted from 0, that shows it best."""

    task: int
    trial: int
    change: float


def examples_of(paired: Paired, measure: str) -> list[Example]:
    """Return the tasks that differ.

    Those that moved in the mean's direction come first, the largest first.
    """
    grouped = split_name(measure)
    is_counted: Mask = np.ones(paired.tasks, bool)
    if grouped and grouped.grouping is Grouping.KIND:
        measure, is_counted = grouped.measure, paired.of_kind(grouped.group)
    if measure not in paired.measures:
        return []
    changes = np.nan_to_num(paired.task_differences(measure)) * is_counted
    baseline, candidate = paired.baseline[measure], paired.candidate[measure]
    trials = min(baseline.shape[1], candidate.shape[1])
    by_trial = candidate[:, :trials] - baseline[:, :trials]
    best = np.nan_to_num(by_trial * np.sign(changes)[:, None], nan=-np.inf).argmax(axis=1)
    # With no net change, losses come first.
    direction = 1 if changes.sum() > 1e-9 else -1
    order = np.lexsort((-np.abs(changes), changes * direction < 0))
    return [Example(int(row), int(best[row]), float(changes[row])) for row in order if changes[row]]


def transcripts_of(paired: Paired, example: Example) -> tuple[Episode, Episode]:
    """Read the example's episode from each run."""
    place = example.task, example.trial
    return paired.baseline_episodes.transcript(*place), paired.candidate_episodes.transcript(*place)
