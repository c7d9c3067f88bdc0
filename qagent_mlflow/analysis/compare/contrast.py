"""One candidate against its baseline, on one suite."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from qagent_mlflow.analysis.compare import shifts
from qagent_mlflow.analysis.compare.differences import (
    ALPHA,
    Difference,
    HypothesisTest,
    interval,
    paired_differences,
)
from qagent_mlflow.analysis.compare.kinds import KindResult, results_by_kind
from qagent_mlflow.analysis.compare.tools import ToolAgreement, results_by_tool
from qagent_mlflow.analysis.compare.turns import TurnErrors, errors_by_turn
from qagent_mlflow.analysis.measures.coding import SolvePath
from qagent_mlflow.analysis.notes import Note
from qagent_mlflow.analysis.paired import Paired, pair_scored_tasks
from qagent_mlflow.analysis.pairing import Pairing, by_suite, pair_tasks
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError


@dataclass(frozen=True)
class TasksLeftOut(Note):
    baseline: str
    candidate: str
    compared: int
    only_baseline: int
    only_candidate: int
    changed: int
    unscored: int


class NoSharedTask(InputError):
    def __init__(self, baseline: str, candidate: str, left_out: Sequence[TasksLeftOut]) -> None:
        super().__init__(f"{baseline} and {candidate} share no scored task.")
        self.left_out = left_out


@dataclass(frozen=True)
class Equivalence:
    """Two one-sided bounds on the difference in success."""

    margin: float
    low: float
    high: float

    @property
    def holds(self) -> bool:
        return -self.margin < self.low and self.high < self.margin


@dataclass(frozen=True, eq=False)
class Contrast:
    suite: str
    baseline: str
    candidate: str
    paired: Paired
    margin: float

    @cached_property
    def differences(self) -> dict[str, Difference]:
        return {change.measure: change for change in paired_differences(self.paired)}

    @cached_property
    def equivalence(self) -> Equivalence:
        return Equivalence(self.margin, *interval(self.paired.scenario_differences("success"), 2 * ALPHA))

    @cached_property
    def flips(self) -> shifts.Flips:
        return shifts.flips(self.paired)

    @cached_property
    def path_moves(self) -> dict[SolvePath, dict[SolvePath, int]]:
        return shifts.path_moves(self.paired)

    @cached_property
    def failure_profile(self) -> list[shifts.FailureShare]:
        return shifts.failure_profile(self.paired) if self.paired.traits.is_solved_or_failed else []

    @cached_property
    def signatures(self) -> shifts.Signatures:
        return shifts.compare_signatures(self.paired)

    @cached_property
    def kinds(self) -> list[KindResult]:
        return results_by_kind(self.paired)

    @cached_property
    def tools(self) -> list[ToolAgreement]:
        return results_by_tool(self.paired)

    @cached_property
    def errors_by_turn(self) -> list[TurnErrors]:
        return errors_by_turn(self.paired)

    @property
    def kind_differences(self) -> list[Difference]:
        """The differences within each kind of task, or for a replay within each tool."""
        groups: list[KindResult | ToolAgreement] = [*self.kinds, *self.tools]
        return [change for group in groups for change in group.differences.values()]

    @property
    def tests(self) -> list[HypothesisTest]:
        return [*self.differences.values(), *self.failure_profile, *self.kind_differences]


def contrasts(
    baseline: Run, candidate: Run, margin: float, suites: Collection[str] | None = None
) -> tuple[list[Contrast], list[TasksLeftOut]]:
    """Return a contrast for each suite with a scored task in both runs, and the tasks that were left out."""
    before, after = by_suite(baseline.facts), by_suite(candidate.facts)
    found, left_out = [], []
    for suite in suites or dict.fromkeys([*before, *after]):
        pairing = _as_judged(
            pair_tasks(before.get(suite, ()), after.get(suite, ())), suite, baseline, candidate
        )
        compared = len(pairing.scored_in_both)
        if compared:
            paired = pair_scored_tasks(suite, pairing, baseline, candidate)
            found.append(Contrast(suite, baseline.name, candidate.name, paired, margin))
        counts = (
            len(pairing.only_baseline),
            len(pairing.only_candidate),
            len(pairing.changed),
            len(pairing.shared) - compared,
        )
        if any(counts):
            left_out.append(TasksLeftOut(baseline.name, candidate.name, compared, *counts, suite=suite))
    if not found:
        raise NoSharedTask(baseline.name, candidate.name, left_out)
    return found, left_out


def _as_judged(pairing: Pairing, suite: str, baseline: Run, candidate: Run) -> Pairing:
    """Keep to the tasks that the verdict rests on. With --limit auto, either run may have played further."""
    if baseline.manifest and baseline.manifest.orders:
        pairing = replace(pairing, only_baseline=[])
    if not (order := candidate.manifest.orders.get(suite) if candidate.manifest else None):
        return pairing
    judged = set(order.tasks[: order.judged or order.last_look])
    shared = {task: sides for task, sides in pairing.shared.items() if task in judged}
    return replace(pairing, shared=shared, only_baseline=[], only_candidate=[])
