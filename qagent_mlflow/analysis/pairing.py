"""Finds the tasks that two runs share. Every statistical test is paired by task."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from qagent_mlflow.analysis.facts import EpisodeFacts
from qagent_mlflow.analysis.scenarios import scenario_of
from qagent_mlflow.episode import UNKNOWN_TASK_HASH


@dataclass(frozen=True)
class Pairing:
    # By task id, in order of id: each run's episodes by trial, the unscored included.
    shared: dict[str, tuple[list[EpisodeFacts], list[EpisodeFacts]]]
    only_baseline: list[str]
    only_candidate: list[str]
    # In both runs, with different content.
    changed: list[str]

    @property
    def scored_in_both(self) -> list[str]:
        return [
            task
            for task, sides in self.shared.items()
            if all(any(episode.scored for episode in trials) for trials in sides)
        ]

    def task_kind(self, task: str) -> str | None:
        """Return a shared task's kind. An older run may lack the label that the other has."""
        return next(filter(None, (episodes[0].task_kind for episodes in self.shared[task])), None)

    def scenario(self, task: str) -> str:
        baseline, candidate = self.shared[task]
        return scenario_of(task, {**candidate[0].labels, **baseline[0].labels})


def pair_tasks(baseline: Iterable[EpisodeFacts], candidate: Iterable[EpisodeFacts]) -> Pairing:
    """Pair two runs' episodes of one suite by their tasks."""
    before, after = by_task(baseline), by_task(candidate)
    both = {task: (before[task], after[task]) for task in sorted(before.keys() & after.keys())}
    changed = {
        task
        for task, (first, second) in both.items()
        if len({episode.task_hash for episode in first + second} - {UNKNOWN_TASK_HASH}) > 1
    }
    return Pairing(
        {task: pair for task, pair in both.items() if task not in changed},
        sorted(before.keys() - both.keys()),
        sorted(after.keys() - both.keys()),
        sorted(changed),
    )


def by_suite(episodes: Iterable[EpisodeFacts]) -> dict[str, list[EpisodeFacts]]:
    return grouped(episodes, lambda episode: episode.suite)


def by_task(episodes: Iterable[EpisodeFacts]) -> dict[str, list[EpisodeFacts]]:
    return grouped(sorted(episodes, key=lambda episode: episode.trial), lambda episode: episode.task_id)


def grouped(
    episodes: Iterable[EpisodeFacts], key: Callable[[EpisodeFacts], str]
) -> dict[str, list[EpisodeFacts]]:
    groups: dict[str, list[EpisodeFacts]] = defaultdict(list)
    for episode in episodes:
        groups[key(episode)].append(episode)
    return dict(groups)
