"""Two runs' values on one suite, with a gap wherever an episode is missing or unscored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from qagent_mlflow.analysis.facts import EpisodeFacts, listed_tasks, shared_measures
from qagent_mlflow.analysis.gate.rules import GROUPED, KIND_SUCCESS, TOOL_AGREEMENT, Rule
from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.analysis.pairing import Pairing
from qagent_mlflow.analysis.replay.measures import BY_TOOL, tool_measure, tools_in
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.scenarios import scenario_means
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.episode import SuiteKind

# By measure: tasks by trials, with NaN in the gaps. A measure that the run lacks is left out.
# Where success is no gap, NaN means that the measure does not apply to the episode.
Table = Mapping[str, Floats]


@dataclass(frozen=True)
class Evidence:
    suite: str
    kind: SuiteKind
    baseline: Table
    candidate: Table
    # Each task's kind, or "" if it has none. Empty if no task has one.
    task_kinds: Sequence[str] = ()
    # Each task's scenario. Empty if no two tasks share one.
    task_scenarios: Sequence[str] = ()

    @property
    def tasks(self) -> int:
        return len(self.baseline["success"])

    @property
    def scenarios(self) -> int:
        """The number of independent values that each test has."""
        return len(set(self.task_scenarios)) or self.tasks

    @property
    def gaps(self) -> int:
        return int(np.isnan(self.baseline["success"]).sum() + np.isnan(self.candidate["success"]).sum())

    def has(self, measure: str) -> bool:
        if measure == KIND_SUCCESS:
            return len(set(self.task_kinds)) > 1
        if measure == TOOL_AGREEMENT:
            return bool(self.by_tool())
        return measure in self.baseline and measure in self.candidate and bool(self._applies(measure).any())

    def by_tool(self) -> dict[str, "Evidence"]:
        """Return the agreement on each tool's recorded calls, as evidence of success."""
        parts = {}
        for tool in tools_in(name for name in self.baseline if name in self.candidate):
            ours, theirs = (table[tool_measure(tool)] for table in (self.baseline, self.candidate))
            if (both := _in_both(ours, theirs)).any():
                first, second = (
                    {"success": np.nanmean(each[both], axis=1, keepdims=True)} for each in (ours, theirs)
                )
                parts[tool] = Evidence(self.suite, self.kind, first, second)
        return parts

    def of_tasks(self, chosen: NDArray[np.bool_]) -> "Evidence":
        """Return the evidence of success alone, on some of the tasks."""
        ours, theirs = ({"success": table["success"][chosen]} for table in (self.baseline, self.candidate))
        return Evidence(self.suite, self.kind, ours, theirs, (), self._scenarios_of(chosen))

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
        """Return each scenario's slack, with every gap filled in the candidate's favour or against it."""
        top = self.ceiling(rule.measure) / (1 if is_share(rule.measure) else 2)
        ours, theirs = (0, top) if favoured == (rule.sign > 0) else (top, 0)
        rows = self._applies(rule.measure)
        first, second = (
            np.nanmean(_filled(table, rule.measure, value)[rows], axis=1)
            for table, value in ((self.baseline, ours), (self.candidate, theirs))
        )
        return scenario_means(rule.slack(first, second), self._scenarios_of(rows))

    def observed(self, measure: str) -> tuple[Floats, Floats]:
        """Return each run's mean in each scenario, over its scored trials of the tasks that both scored."""
        ours, theirs = self.baseline[measure], self.candidate[measure]
        both = _in_both(ours, theirs)
        first, second = (
            scenario_means(np.nanmean(each[both], axis=1), self._scenarios_of(both))
            for each in (ours, theirs)
        )
        return first, second

    def _scenarios_of(self, chosen: NDArray[np.bool_]) -> list[str]:
        return list(compress(self.task_scenarios, chosen)) if self.task_scenarios else []

    def _applies(self, measure: str) -> NDArray[np.bool_]:
        """Return the tasks on which both runs have a value of the measure, or a gap that could hide one."""
        return _in_both(_filled(self.baseline, measure, 0), _filled(self.candidate, measure, 0))


def _in_both(ours: Floats, theirs: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(ours).any(axis=1) & np.isfinite(theirs).any(axis=1))


def _filled(table: Table, measure: str, value: float) -> Floats:
    return np.where(np.isnan(table["success"]), value, table[measure])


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
    if not shared_only:
        tasks = max(tasks, *(listed_tasks(chain.from_iterable(arm)) for arm in arms))
    # Without a manifest, a trial that either run has is one that both should have.
    seen = max(len({episode.trial for episodes in arm for episode in episodes}) for arm in arms)
    ours, theirs = (
        _table(arm, wanted, tasks, max([run.manifest.trials if run.manifest else seen, *map(len, arm)]))
        for run, arm in zip(runs, arms, strict=True)
    )
    kinds = [pairing.task_kind(task) or "" for task in pairing.shared]
    kinds = kinds + [""] * (tasks - len(kinds)) if any(kinds) else []
    return Evidence(suite, arms[0][0][0].kind, ours, theirs, kinds, _scenarios(pairing, tasks))


def _scenarios(pairing: Pairing, tasks: int) -> list[str]:
    """Return each row's scenario, or nothing if no two share one. A row of gaps is a scenario of its own."""
    known = [pairing.scenario(task) for task in pairing.shared]
    gaps = [f"missing task {row}" for row in range(len(known), tasks)]
    return known + gaps if len(set(known)) < len(known) else []


def _table(arm: Sequence[Sequence[EpisodeFacts]], wanted: Collection[str], tasks: int, trials: int) -> Table:
    # A run with no scored episode has only gaps.
    known = shared_measures(chain.from_iterable(arm)) or wanted
    by_tool = [name for name in known if name.startswith(BY_TOOL) and TOOL_AGREEMENT in wanted]
    table = {
        name: np.full((tasks, trials), np.nan)
        for name in {"success", *wanted, *by_tool} - set(GROUPED)
        if name in {"success", *known}
    }
    for row, episodes in enumerate(arm):
        for column, episode in enumerate(episodes):
            for name in table if episode.scored else ():
                table[name][row, column] = episode[name]
    return table
