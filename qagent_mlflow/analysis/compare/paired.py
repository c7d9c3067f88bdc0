"""Two runs' episodes of one suite, as arrays over the tasks that both have scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qagent_mlflow.analysis.measures import measures, pooled_errors
from qagent_mlflow.analysis.pairing import Pairing
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.episode import Episode


@dataclass(frozen=True)
class Example:
    """A task on which a measure differs, and the trial, counted from 0, that shows it best."""

    task: int
    trial: int
    change: float


class RunValues:
    def __init__(self, tasks: Sequence[Sequence[Episode]], names: Sequence[str], trials: int) -> None:
        # By task and then by trial, the unscored included.
        self.tasks = tasks
        self._columns = {name: column for column, name in enumerate(names)}
        self._values = np.full((len(tasks), trials, len(names)), np.nan, np.float32)
        for row, episodes in enumerate(tasks):
            for trial, episode in enumerate(episodes):
                if episode.scored:
                    values = _values(episode)
                    self._values[row, trial] = [values[name] for name in names]

    @cached_property
    def scored(self) -> list[Episode]:
        return [episode for episodes in self.tasks for episode in episodes if episode.scored]

    def by_trial(self, measure: str) -> Floats:
        """Return a tasks-by-trials array, with NaN for an episode that is missing or unscored."""
        return self._values[:, :, self._columns[measure]].astype(np.float64)

    def by_task(self, measure: str) -> Floats:
        return np.asarray(np.nanmean(self.by_trial(measure), axis=1), np.float64)

    def total(self, measure: str) -> int:
        return int(np.nansum(self.by_trial(measure)))


class Paired:
    """Two runs' values on the tasks that both have scored. There must be at least one such task."""

    def __init__(self, pairing: Pairing) -> None:
        self.tasks = scored_in_both(pairing)
        ours, theirs = zip(*(pairing.shared[task] for task in self.tasks), strict=True)
        scored = [episode for episodes in ours + theirs for episode in episodes if episode.scored]
        # The budgets go up to the smallest `max_errors`, and coding measures need coding episodes.
        narrowest = min(scored, key=lambda episode: episode.max_errors)
        self.kind = "coding" if all(episode.kind == "coding" for episode in scored) else "tools"
        asked = None if any(episode.asked_to_submit is None for episode in scored) else False
        common = narrowest.model_copy(update={"kind": self.kind, "asked_to_submit": asked})
        self.measures = list(_values(common))
        trials = max(map(len, ours + theirs))
        self.baseline = RunValues(ours, self.measures, trials)
        self.candidate = RunValues(theirs, self.measures, trials)

    def differences(self, measure: str) -> Floats:
        """Return the candidate's value minus the baseline's, for each task."""
        return np.round(self.candidate.by_task(measure) - self.baseline.by_task(measure), 12)

    def examples(self, measure: str) -> list[Example]:
        """Return the tasks that differ.

        Those that moved in the mean's direction come first, the largest first.
        """
        changes = self.differences(measure)
        by_trial = self.candidate.by_trial(measure) - self.baseline.by_trial(measure)
        best = np.nan_to_num(by_trial * np.sign(changes)[:, None], nan=-np.inf).argmax(axis=1)
        # With no net change, losses come first.
        direction = 1 if changes.sum() > 1e-9 else -1
        order = np.lexsort((-np.abs(changes), changes * direction < 0))
        return [Example(int(row), int(best[row]), float(changes[row])) for row in order if changes[row]]

    def episodes(self, example: Example) -> tuple[Episode, Episode]:
        """Return the example's episode in each run. A run with fewer trials gives its last trial."""
        ours, theirs = self.baseline.tasks[example.task], self.candidate.tasks[example.task]
        return ours[min(example.trial, len(ours) - 1)], theirs[min(example.trial, len(theirs) - 1)]

    def episode_pairs(self) -> Iterator[tuple[Episode, Episode]]:
        """Yield the scored episodes that have the same task and the same place among its trials."""
        for ours, theirs in zip(self.baseline.tasks, self.candidate.tasks, strict=True):
            yield from ((a, b) for a, b in zip(ours, theirs, strict=False) if a.scored and b.scored)


def scored_in_both(pairing: Pairing) -> list[str]:
    return [
        task
        for task, arms in pairing.shared.items()
        if all(any(episode.scored for episode in episodes) for episodes in arms)
    ]


def _values(episode: Episode) -> dict[str, float]:
    return measures(episode) | pooled_errors(episode)
