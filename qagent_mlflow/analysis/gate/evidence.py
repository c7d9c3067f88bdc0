"""Two runs' values on one suite, with a gap wherever an episode is missing or unscored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.gate.rules import Rule, is_share
from qagent_mlflow.analysis.measures import measures, pooled_errors
from qagent_mlflow.analysis.pairing import Pairing
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.episode import Episode, SuiteKind

# By measure: tasks by trials, with NaN in the gaps. A measure that the run lacks is left out.
Table = Mapping[str, Floats]


@dataclass(frozen=True)
class Evidence:
    suite: str
    kind: SuiteKind
    baseline: Table
    candidate: Table

    @property
    def tasks(self) -> int:
        return len(self.baseline["success"])

    @property
    def gaps(self) -> int:
        return int(np.isnan(self.baseline["success"]).sum() + np.isnan(self.candidate["success"]).sum())

    def has(self, measure: str) -> bool:
        return measure in self.baseline and measure in self.candidate

    def ceiling(self, measure: str) -> float:
        """Return a measure's upper bound. A count has none, so twice the largest value seen serves as one."""
        if is_share(measure):
            return 1.0
        seen = (np.nan_to_num(table[measure]).max() for table in (self.baseline, self.candidate))
        return 2 * float(max(1, *seen))

    def extremes(self, rule: Rule) -> tuple[float, float]:
        """Return the least and the most slack that a task could have."""
        ends = np.array([0, self.ceiling(rule.measure)])
        slacks = rule.slack(ends, ends[::-1])
        return float(slacks.min()), float(slacks.max())

    def slack(self, rule: Rule, *, favoured: bool) -> Floats:
        """Return each task's slack, with every gap filled in the candidate's favour or against it."""
        top = self.ceiling(rule.measure) / (1 if is_share(rule.measure) else 2)
        ours, theirs = (0, top) if favoured == (rule.sign > 0) else (top, 0)
        return rule.slack(
            np.nan_to_num(self.baseline[rule.measure], nan=ours).mean(axis=1),
            np.nan_to_num(self.candidate[rule.measure], nan=theirs).mean(axis=1),
        )

    def observed(self, measure: str) -> tuple[Floats, Floats]:
        """Return each run's mean over its scored trials, on the tasks that both have scored."""
        ours, theirs = self.baseline[measure], self.candidate[measure]
        both = np.isfinite(ours).any(axis=1) & np.isfinite(theirs).any(axis=1)
        return np.nanmean(ours[both], axis=1), np.nanmean(theirs[both], axis=1)


def gather_evidence(
    suite: str, pairing: Pairing, runs: tuple[Run, Run], wanted: Collection[str], *, shared_only: bool
) -> Evidence:
    """Collect one suite's evidence. Unless `shared_only`, a task that a run lacks becomes a row of gaps."""
    arms = [[pair[side] for pair in pairing.shared.values()] for side in (0, 1)]
    tasks = len(pairing.shared)
    if not shared_only:
        tasks += len(pairing.only_baseline) + len(pairing.only_candidate) + len(pairing.changed)
    planned = [
        run.manifest.suites[suite].tasks for run in runs if run.manifest and suite in run.manifest.suites
    ]
    if not shared_only or (
        len(planned) == 2 and not all(run.manifest and run.manifest.finished for run in runs)
    ):
        tasks = max([tasks, *planned])
    # Without a manifest, a trial that either run has is one that both should have.
    seen = max(len({episode.trial for episodes in arm for episode in episodes}) for arm in arms)
    ours, theirs = (
        _table(arm, wanted, tasks, max([run.manifest.trials if run.manifest else seen, *map(len, arm)]))
        for run, arm in zip(runs, arms, strict=True)
    )
    return Evidence(suite, arms[0][0][0].kind, ours, theirs)


def episode_values(episode: Episode) -> dict[str, float]:
    """Return a scored episode's measures. `output_tokens` is missing if its source did not count tokens."""
    counted = episode.completion_tokens or any(
        each.completion_tokens is not None for each in episode.messages
    )
    # An episode that overflowed before its first reply has nothing to count.
    silent = not any(each.role == "assistant" for each in episode.messages)
    tokens = {"output_tokens": float(episode.completion_tokens)} if counted or silent else {}
    return measures(episode) | pooled_errors(episode) | tokens


def _table(arm: Sequence[Sequence[Episode]], wanted: Collection[str], tasks: int, trials: int) -> Table:
    table = {name: np.full((tasks, trials), np.nan) for name in {"success", *wanted}}
    for row, episodes in enumerate(arm):
        for column, episode in enumerate(episodes):
            values = episode_values(episode) if episode.scored else dict.fromkeys(table, np.nan)
            for name in list(table):
                if name in values:
                    table[name][row, column] = values[name]
                else:
                    del table[name]
    return table
