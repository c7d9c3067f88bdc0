"""One candidate against its baseline, on one suite."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from qagent_mlflow.analysis.coding import SolvePath
from qagent_mlflow.analysis.compare import shifts
from qagent_mlflow.analysis.compare.differences import (
    ALPHA,
    Difference,
    HypothesisTest,
    interval,
    paired_differences,
)
from qagent_mlflow.analysis.compare.kinds import KindResult, results_by_kind
from qagent_mlflow.analysis.compare.paired import Paired, scored_in_both
from qagent_mlflow.analysis.compare.tools import ToolAgreement, results_by_tool
from qagent_mlflow.analysis.compare.turns import TurnErrors, errors_by_turn
from qagent_mlflow.analysis.pairing import Pairing, by_suite, pair_tasks
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError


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
        return {each.measure: each for each in paired_differences(self.paired)}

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
        return [] if self.paired.is_replay else shifts.failure_profile(self.paired)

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
        return [each for group in groups for each in group.differences.values()]

    @property
    def tests(self) -> list[HypothesisTest]:
        return [*self.differences.values(), *self.failure_profile, *self.kind_differences]


def contrasts(
    baseline: Run, candidate: Run, margin: float, suites: Collection[str] | None = None
) -> tuple[list[Contrast], list[str]]:
    """Return a contrast for each suite with a scored task in both runs, and notes on what was left out."""
    ours, theirs = by_suite(baseline.facts), by_suite(candidate.facts)
    found, notes = [], []
    for suite in suites or dict.fromkeys([*ours, *theirs]):
        pairing = pair_tasks(ours.get(suite, ()), theirs.get(suite, ()))
        shared = len(scored_in_both(pairing))
        if shared:
            found.append(
                Contrast(suite, baseline.name, candidate.name, Paired(pairing, baseline, candidate), margin)
            )
        if left_out := ", ".join(_left_out(pairing, baseline.name, candidate.name)):
            notes.append(f"{suite}: {shared} tasks are compared. Left out: {left_out}.")
    if not found:
        raise InputError(
            f"{baseline.name} and {candidate.name} share no scored task. {' '.join(notes)} Tasks pair by "
            "suite, id and content, so run both with the same --tasks, --seed and --data."
        )
    return found, notes


def _left_out(pairing: Pairing, baseline: str, candidate: str) -> Iterator[str]:
    counts = (
        (len(pairing.only_baseline), f"only in {baseline}"),
        (len(pairing.only_candidate), f"only in {candidate}"),
        (len(pairing.changed), "with the same id and other content"),
        (len(pairing.shared) - len(scored_in_both(pairing)), "that one run could not score"),
    )
    return (f"{count} {why}" for count, why in counts if count)
