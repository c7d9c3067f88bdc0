"""Each measure's paired difference, with its interval and its test."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from qagent_mlflow.analysis.measures.lookup import is_share, measure_named, split_name
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.stats.fieller import Ratio, fieller
from qagent_mlflow.analysis.stats.gaffke import gaffke_bounds
from qagent_mlflow.analysis.stats.holm import holm
from qagent_mlflow.analysis.stats.signflip import Floats, max_t, sign_flip

ALPHA = 0.05


@dataclass
class HypothesisTest:
    p: float
    # Which member of the family this is. None where no task differs, so that nothing could be found.
    member: Hashable | None = field(repr=False)
    # Set by `adjust_p_values`, once the family is known.
    p_adjusted: float = field(default=1.0, init=False)

    @property
    def significant(self) -> bool:
        return self.p_adjusted <= ALPHA


@dataclass
class Difference(HypothesisTest):
    """The change in one measure. Means are over scenarios, and `difference` is candidate minus baseline."""

    measure: str
    baseline: float
    candidate: float
    difference: float
    low: float
    high: float
    tasks_up: int
    tasks_down: int
    # For counts of errors.
    ratio: Ratio | None = None

    @property
    def is_share(self) -> bool:
        return is_share(self.measure)


def paired_differences(paired: Paired) -> Iterator[Difference]:
    for measure in paired.measures:
        if measure == "budget/1":
            yield from _budget_gaps(paired)
        elif (
            measure_named(measure).compared and not measure.startswith("budget/") and not split_name(measure)
        ):
            baseline, candidate = paired.observed(measure)
            found = difference(measure, baseline, candidate, owner=paired)
            if measure.startswith("errors/"):
                found.ratio = fieller(candidate, baseline, ALPHA)
            yield found


def difference(measure: str, baseline: Floats, candidate: Floats, *, owner: Hashable) -> Difference:
    """Test the paired difference in one measure.

    Two measures of one `owner` that differ alike on every task, as `success` and `verdict/AC` do, count as
    one test in the correction.
    """
    changes = np.round(candidate - baseline, 12)
    moved = changes[changes != 0]
    # Adding zero turns -0.0 into 0.0, whose bytes differ.
    member = (owner, (np.round(changes / moved[0], 9) + 0.0).tobytes()) if len(moved) else None
    return Difference(
        sign_flip(changes),
        member,
        measure,
        float(baseline.mean()),
        float(candidate.mean()),
        round(float(changes.mean()), 12) + 0.0,
        *interval(changes, ALPHA),
        tasks_up=int((moved > 0).sum()),
        tasks_down=int((moved < 0).sum()),
    )


def interval(changes: Floats, alpha: float) -> tuple[float, float]:
    """Return a two-sided interval for the mean change.

    For a count, the largest change seen serves as its bound.
    """
    end = max(1.0, float(np.abs(changes).max()))
    return gaffke_bounds(changes, alpha / 2, low=-end, high=end)


def adjust_p_values(tests: Sequence[HypothesisTest]) -> int:
    """Set each test's adjusted p-value, and return the size of the family."""
    family = [test for test in tests if test.member is not None]
    members = [test.member for test in family]
    for test, adjusted in zip(family, holm([test.p for test in family], members), strict=True):
        test.p_adjusted = adjusted
    return len(set(members))


def _budget_gaps(paired: Paired) -> Iterator[Difference]:
    """Test the whole budget curve as one hypothesis, with a confidence band that covers all budgets."""
    names = [name for name in paired.measures if name.startswith("budget/")]
    together = max_t(np.column_stack([paired.scenario_differences(name) for name in names]), ALPHA)
    for name, p, half_width in zip(names, together.p, together.half_width, strict=True):
        gap = difference(name, *paired.observed(name), owner=paired)
        gap.p, gap.member = float(p), gap.member and (paired, "budget")
        # The band collapses where few tasks differ, and the pointwise interval does not.
        gap.low = max(-1.0, min(gap.low, gap.difference - float(half_width)))
        gap.high = min(1.0, max(gap.high, gap.difference + float(half_width)))
        yield gap
