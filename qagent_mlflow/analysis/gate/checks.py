"""Tests each of the policy's rules on the evidence, and combines the results into a verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import stdtr, stdtrit

from qagent_mlflow.analysis.gate.evidence import Evidence
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind, more_is_better
from qagent_mlflow.analysis.stats.gaffke import lower_bound, upper_bound
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.analysis.stats.size import tasks_for_bound

# The part of alpha that --stop-early spends. The final FAIL has the rest.
EARLY_SHARE = 0.8


class GateVerdict(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"

    @property
    def exit_code(self) -> int:
        return {GateVerdict.PASS: 0, GateVerdict.FAIL: 1, GateVerdict.INCONCLUSIVE: 3}[self]


@dataclass(frozen=True)
class Check:
    """The result of one check.

    Its figures are candidate minus baseline, or the candidate's own for a floor.
    """

    suite: str
    name: str
    verdict: GateVerdict
    # A rule's kind, or "evidence" for a condition on the runs themselves.
    kind: str = "evidence"
    blocking: bool = True
    reason: str = ""
    measure: str | None = None
    baseline: float | None = None
    candidate: float | None = None
    estimate: float | None = None
    # The worst that the evidence leaves possible. For a FAIL and for a tripwire, the best.
    bound: float | None = None
    # The worst that the policy allows.
    margin: float | None = None
    tasks_needed: int | None = None

    @property
    def beyond_margin(self) -> bool:
        """Whether the point estimate is already beyond the margin."""
        excess = (self.estimate or 0) - (self.margin or 0)
        return excess <= 0 if more_is_better(self.measure or "") else excess >= 0


@dataclass(frozen=True)
class Looks:
    """How often the data were tested, or could have been. Each time is another chance of a lucky PASS."""

    extensions: int = 0
    candidates: int = 1
    watched: bool = False

    def pass_alpha(self, alpha: float) -> float:
        """Return the significance level that a PASS needs.

        The first test keeps the whole alpha, since nobody knows then how many will follow. Later tests share
        a fifth of it.

        Gaffke's bound spends less than its alpha, which leaves slack for that.
        """
        later = 5 * self.extensions * (self.extensions + 1)
        return alpha / self.candidates / max(later, 1)


def run_checks(suites: Sequence[Evidence], policy: Policy, looks: Looks) -> list[Check]:
    pairs = [(each, rule) for each in suites for rule in policy.rules(each.suite, each.kind)]
    # Bonferroni's correction counts equal tests once, and leaves out those of an event that never happened.
    tests = {
        (each.suite, rule.kind, each.slack(rule, favoured=True).tobytes())
        for each, rule in pairs
        if rule.blocking and each.has(rule.measure) and _could_fail(each, rule)
    }
    alpha = policy.settings.alpha
    levels = _Levels(
        looks.pass_alpha(alpha), alpha / max(len(tests), 1), alpha / looks.candidates, looks.watched
    )
    return [_check(each, rule, levels) for each, rule in pairs]


def verdict_of(checks: Iterable[Check]) -> GateVerdict:
    outcomes = {check.verdict for check in checks if check.blocking}
    if GateVerdict.FAIL in outcomes:
        return GateVerdict.FAIL
    return GateVerdict.PASS if outcomes == {GateVerdict.PASS} else GateVerdict.INCONCLUSIVE


@dataclass(frozen=True)
class _Levels:
    passing: float
    suspicion: float
    fresh_run: float
    watched: bool

    @property
    def failing(self) -> float:
        return self.suspicion * (1 - EARLY_SHARE if self.watched else 1)


def _could_fail(evidence: Evidence, rule: Rule) -> bool:
    seen = (np.nan_to_num(table[rule.measure]).any() for table in (evidence.baseline, evidence.candidate))
    return rule.kind is RuleKind.FLOOR or any(seen)


def _check(evidence: Evidence, rule: Rule, levels: _Levels) -> Check:
    ours, theirs = evidence.observed(rule.measure) if evidence.has(rule.measure) else (np.empty(0),) * 2
    if not len(ours):
        reason = f"The runs do not both record {rule.measure}. Change the policy or the runs' settings."
        return Check(evidence.suite, str(rule), GateVerdict.INCONCLUSIVE, rule.kind, rule.blocking, reason)
    observed = rule.slack(ours, theirs)
    decide = _tripwire if rule.kind is RuleKind.TRIPWIRE else _margin
    outcome, slack = decide(evidence, rule, observed, levels)
    origin = 0 if rule.kind is RuleKind.FLOOR else ours.mean()
    margin = float(rule.limit(ours).mean() - origin)
    needed = None
    if outcome is GateVerdict.INCONCLUSIVE and rule.kind is not RuleKind.TRIPWIRE:
        low, high = evidence.extremes(rule)
        passing = observed.mean() > 0
        scale = evidence.ceiling(rule.measure)
        values, end = (observed, low) if passing else (-observed, -high)
        needed = tasks_for_bound(
            values / scale, end / scale, levels.fresh_run if passing else levels.suspicion
        )
    return Check(
        evidence.suite,
        str(rule),
        outcome,
        rule.kind,
        rule.blocking,
        measure=rule.measure,
        baseline=float(ours.mean()),
        candidate=float(theirs.mean()),
        estimate=round(float(theirs.mean() - origin), 12) + 0.0,
        bound=None if slack is None else margin + rule.sign * slack,
        margin=round(margin, 12) + 0.0,
        tasks_needed=needed,
    )


def _margin(
    evidence: Evidence, rule: Rule, observed: Floats, levels: _Levels
) -> tuple[GateVerdict, float | None]:
    low, high = evidence.extremes(rule)
    least = lower_bound(evidence.slack(rule, favoured=False), levels.passing, low)
    if least > 0:
        return GateVerdict.PASS, least
    most = upper_bound(evidence.slack(rule, favoured=True), levels.failing, high)
    return (GateVerdict.FAIL, most) if most < 0 else (GateVerdict.INCONCLUSIVE, least)


def _tripwire(
    evidence: Evidence, rule: Rule, observed: Floats, levels: _Levels
) -> tuple[GateVerdict, float | None]:
    favoured = evidence.slack(rule, favoured=True)
    bound = None
    if len(favoured) > 1:
        error = favoured.std(ddof=1) / np.sqrt(len(favoured))
        bound = float(favoured.mean() + stdtrit(len(favoured) - 1, 1 - levels.failing) * error)
    if _p_below_zero(favoured) < levels.failing:
        return GateVerdict.FAIL, bound
    # Neither a gap nor the alpha that --stop-early took may turn a tripwire that would fire into a PASS.
    doubt = min(map(_p_below_zero, (observed, evidence.slack(rule, favoured=False))))
    return (GateVerdict.INCONCLUSIVE if doubt < levels.suspicion else GateVerdict.PASS), bound


def _p_below_zero(values: Floats) -> float:
    """Return a t test's p-value for a mean below zero, but no less than the chance that all tasks move one
    way.
    """
    if len(values) < 2 or values.mean() >= 0:
        return 1.0
    error = values.std(ddof=1) / np.sqrt(len(values))
    p = float(stdtr(len(values) - 1, values.mean() / error)) if error else 0.0
    return max(p, float(0.5 ** np.count_nonzero(values)))
