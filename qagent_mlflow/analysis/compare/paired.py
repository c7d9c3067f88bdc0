"""Two runs' episodes of one suite, as arrays over the tasks that both have scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from qagent_mlflow.analysis.facts import EpisodeFacts, shared_measures
from qagent_mlflow.analysis.pairing import Pairing
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.scenarios import scenario_means
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.episode import Episode

_ALL = slice(None)


@dataclass(frozen=True)
class Example:
    """A task on which a measure differs, and the trial, counted from 0, that shows it best."""

    task: int
    trial: int
    change: float


class RunValues:
    def __init__(
        self, run: Run, tasks: Sequence[Sequence[EpisodeFacts]], names: Sequence[str], trials: int
    ) -> None:
        self._run = run
        # By task and then by trial, the unscored included.
        self.tasks = tasks
        self._columns = {name: column for column, name in enumerate(names)}
        self._values = np.full((len(tasks), trials, len(names)), np.nan, np.float32)
        for row, episodes in enumerate(tasks):
            for trial, episode in enumerate(episodes):
                if episode.scored:
                    self._values[row, trial] = [episode[name] for name in names]

    @cached_property
    def scored(self) -> list[EpisodeFacts]:
        return [episode for episodes in self.tasks for episode in episodes if episode.scored]

    def episode(self, task: int, trial: int) -> Episode:
        """Read a whole episode. A task with fewer trials gives its last trial."""
        return self._run.episodes[self.tasks[task][min(trial, len(self.tasks[task]) - 1)].index]

    def by_trial(self, measure: str) -> Floats:
        """Return a tasks-by-trials array, with NaN for an episode that is missing or unscored."""
        return self._values[:, :, self._columns[measure]].astype(np.float64)

    def by_task(self, measure: str) -> Floats:
        """Return each task's mean over its trials, or NaN where the measure does not apply."""
        values = self.by_trial(measure)
        trials = np.isfinite(values).sum(axis=1)
        return np.asarray(np.nansum(values, axis=1) / np.where(trials, trials, np.nan), np.float64)

    def total(self, measure: str) -> int:
        return int(np.nansum(self.by_trial(measure)))


class Paired:
    """Two runs' values on the tasks that both have scored. There must be at least one such task."""

    def __init__(self, pairing: Pairing, baseline: Run, candidate: Run) -> None:
        self.tasks = scored_in_both(pairing)
        self.task_kinds = [pairing.task_kind(task) for task in self.tasks]
        self.scenarios = np.array([pairing.scenario(task) for task in self.tasks])
        ours, theirs = zip(*(pairing.shared[task] for task in self.tasks), strict=True)
        first, second = (shared_measures(chain.from_iterable(each)) for each in (ours, theirs))
        self.measures = [name for name in first if name in second]
        self.kind = "coding" if "path/one_shot" in self.measures else "tools"
        self.is_replay = ours[0][0].kind == "replay"
        trials = max(map(len, ours + theirs))
        self.baseline = RunValues(baseline, ours, self.measures, trials)
        self.candidate = RunValues(candidate, theirs, self.measures, trials)
        self.measures = [name for name in self.measures if self.applies(name).any()]

    def applies(self, measure: str) -> NDArray[np.bool_]:
        """Return the tasks on which both runs have a value. Only a replay's measures can lack one."""
        return np.isfinite(self.differences(measure))

    def differences(self, measure: str) -> Floats:
        """Return the candidate's value minus the baseline's, for each task."""
        return np.round(self.candidate.by_task(measure) - self.baseline.by_task(measure), 12)

    def by_scenario(self, measure: str, tasks: NDArray[np.bool_] | slice = _ALL) -> tuple[Floats, Floats]:
        """Return the baseline's and the candidate's value for each scenario, which are what a test takes."""
        rows = self.applies(measure)[tasks]
        ours, theirs = (
            scenario_means(run.by_task(measure)[tasks][rows], self.scenarios[tasks][rows])
            for run in (self.baseline, self.candidate)
        )
        return ours, theirs

    def scenario_differences(self, measure: str, tasks: NDArray[np.bool_] | slice = _ALL) -> Floats:
        ours, theirs = self.by_scenario(measure, tasks)
        return np.round(theirs - ours, 12)

    def examples(self, measure: str) -> list[Example]:
        """Return the tasks that differ.

        Those that moved in the mean's direction come first, the largest first.
        """
        kind, name = measure.split("/", 2)[1:] if measure.startswith("kind/") else (None, measure)
        changes = np.nan_to_num(self.differences(name)) * [kind in (None, each) for each in self.task_kinds]
        by_trial = self.candidate.by_trial(name) - self.baseline.by_trial(name)
        best = np.nan_to_num(by_trial * np.sign(changes)[:, None], nan=-np.inf).argmax(axis=1)
        # With no net change, losses come first.
        direction = 1 if changes.sum() > 1e-9 else -1
        order = np.lexsort((-np.abs(changes), changes * direction < 0))
        return [Example(int(row), int(best[row]), float(changes[row])) for row in order if changes[row]]

    def episodes(self, example: Example) -> tuple[Episode, Episode]:
        """Read the example's episode from each run."""
        place = example.task, example.trial
        return self.baseline.episode(*place), self.candidate.episode(*place)

    def episode_pairs(self) -> Iterator[tuple[EpisodeFacts, EpisodeFacts]]:
        """Yield the scored episodes that have the same task and the same place among its trials."""
        for ours, theirs in zip(self.baseline.tasks, self.candidate.tasks, strict=True):
            yield from ((a, b) for a, b in zip(ours, theirs, strict=False) if a.scored and b.scored)


def scored_in_both(pairing: Pairing) -> list[str]:
    return [
        task
        for task, arms in pairing.shared.items()
        if all(any(episode.scored for episode in episodes) for episodes in arms)
    ]
