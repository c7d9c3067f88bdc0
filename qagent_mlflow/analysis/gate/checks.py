"""Tests each of the policy's rules on the evidence, and combines the results into a verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from qagent_mlflow.analysis.gate.evidence import Evidence
from qagent_mlflow.analysis.gate.kind_collapse import split_by_kind, success_rates, success_rule
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import GROUPED, TOOL_AGREEMENT, Rule, RuleKind, more_is_better
from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.analysis.stats.gaffke import lower_bound, upper_bound
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.analysis.stats.size import tasks_for_bound
from qagent_mlflow.analysis.stats.t_test import p_below_zero, t_upper_bound

# The part of alpha that --stop-early spends. The final FAIL has the rest.
EARLY_SHARE = 0.8
_LENGTHS = ("output_tokens", "turns")
# The slack of these rules is simply how much better the candidate is.
_SUCCESS, _ALL_ERRORS = Rule(RuleKind.MARGIN, "success", 0), Rule(RuleKind.MARGIN, "errors/all", 0)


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
    # For the check of kinds: those with too few solved tasks to judge, the largest loss first.
    kinds_too_small: tuple[str, ...] = ()
    # For a condition: whether a larger run would meet it.
    needs_more_tasks: bool = False
    # The lower and the upper one-sided bound, at the levels that decide the check. `bound` is one of them.
    interval: tuple[float, float] | None = None
    # For the check of kinds or of tools: the one whose figures these are.
    group: str | None = None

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


def run_checks(
    suites: Sequence[Evidence], policy: Policy, looks: Looks, *, intervals: bool = False
) -> list[Check]:
    """Test every rule, except those that `skipped_rules` lists. A verdict does not need the `intervals`."""
    pairs = [
        (each, rule)
        for each in suites
        for rule in policy.rules(each.suite, each.kind)
        if not _is_skipped(rule, each, policy)
    ]
    # Bonferroni's correction counts equal tests once, and leaves out those of an event that never happened.
    tests = {
        (each.suite, rule.kind, rule.measure in GROUPED or each.slack(rule, favoured=True).tobytes())
        for each, rule in pairs
        if rule.blocking and each.has(rule.measure) and _could_fail(each, rule)
    }
    alpha, credit = policy.settings.alpha, policy.settings.credit_improvements
    levels = _Levels(
        looks.pass_alpha(alpha),
        alpha / max(len(tests), 1),
        alpha / looks.candidates,
        looks.watched,
        credit,
        intervals,
    )
    return [_credited(_check(each, rule, levels), each, levels) for each, rule in pairs]


def skipped_rules(evidence: Evidence, policy: Policy) -> list[Rule]:
    """Return the rules whose measure a run does not record, and which a PASS can do without."""
    rules = policy.rules(evidence.suite, evidence.kind)
    return [rule for rule in rules if _is_skipped(rule, evidence, policy)]


def _is_skipped(rule: Rule, evidence: Evidence, policy: Policy) -> bool:
    return policy.may_skip(rule.measure) and not evidence.has(rule.measure)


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
    credits_improvements: bool
    wants_intervals: bool

    @property
    def failing(self) -> float:
        return self.suspicion * (1 - EARLY_SHARE if self.watched else 1)


def _credited(check: Check, evidence: Evidence, levels: _Levels) -> Check:
    """Let one channel's tripwire only warn if the candidate is the better agent on the whole."""
    is_channel = check.kind == RuleKind.TRIPWIRE and (check.measure or "").startswith("errors/")
    fired = is_channel and check.verdict is not GateVerdict.PASS
    if fired and levels.credits_improvements and _makes_fewer_errors(evidence, levels.suspicion):
        reason = "These errors rose, but the candidate makes fewer errors in all, and solves no less."
        return replace(check, blocking=False, reason=reason)
    return check


def _could_fail(evidence: Evidence, rule: Rule) -> bool:
    if rule.measure in GROUPED:
        return True
    seen = (np.nan_to_num(table[rule.measure]).any() for table in (evidence.baseline, evidence.candidate))
    return rule.kind is RuleKind.FLOOR or any(seen)


def _check(evidence: Evidence, rule: Rule, levels: _Levels) -> Check:
    if rule.measure in GROUPED and evidence.has(rule.measure):
        return _kind_check(evidence, rule, levels)
    ours, theirs = evidence.observed(rule.measure) if evidence.has(rule.measure) else (np.empty(0),) * 2
    if not len(ours):
        reason = f"The runs do not both record {rule.measure}. Change the policy or the runs' settings."
        return Check(evidence.suite, str(rule), GateVerdict.INCONCLUSIVE, rule.kind, rule.blocking, reason)
    observed = rule.slack(ours, theirs)
    decide = _tripwire if rule.kind is RuleKind.TRIPWIRE else _margin
    outcome, slack = decide(evidence, rule, observed, levels)
    origin = 0 if rule.kind is RuleKind.FLOOR else ours.mean()
    margin = float(rule.limit(ours).mean() - origin)
    interval = None
    if levels.wants_intervals and slack is not None:
        ends = [margin + rule.sign * each for each in (slack, _other_end(evidence, rule, outcome, levels))]
        if is_share(rule.measure):
            # A t interval can reach beyond what a share can do.
            ends = [min(max(end, 0.0 if rule.kind is RuleKind.FLOOR else -1.0), 1.0) for end in ends]
        interval = min(ends), max(ends)
    needed = None
    if outcome is GateVerdict.INCONCLUSIVE and rule.kind is not RuleKind.TRIPWIRE:
        low, high = evidence.extremes(rule)
        passing = observed.mean() > 0
        scale = evidence.ceiling(rule.measure)
        values, end = (observed, low) if passing else (-observed, -high)
        scenarios = tasks_for_bound(
            values / scale, end / scale, levels.fresh_run if passing else levels.suspicion
        )
        needed = scenarios and scenarios * evidence.tasks // evidence.scenarios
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
        interval=interval,
    )


def _other_end(evidence: Evidence, rule: Rule, outcome: GateVerdict, levels: _Levels) -> float:
    """Return the bound on the slack that the verdict did not rest on."""
    if rule.kind is RuleKind.TRIPWIRE:
        return -(t_upper_bound(-evidence.slack(rule, favoured=False), levels.failing) or 0)
    low, high = evidence.extremes(rule)
    if outcome is GateVerdict.FAIL:
        return lower_bound(evidence.slack(rule, favoured=False), levels.passing, low)
    return upper_bound(evidence.slack(rule, favoured=True), levels.failing, high)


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
    favoured, unfavoured = (evidence.slack(rule, favoured=each) for each in (True, False))
    if levels.credits_improvements and rule.measure in _LENGTHS:
        # Solving a task can take longer than giving up on it.
        ours, theirs = evidence.observed("success")
        gained = evidence.slack(_SUCCESS, favoured=False) > 0
        favoured, unfavoured = (np.where(gained, each.clip(0), each) for each in (favoured, unfavoured))
        observed = np.where(theirs > ours, observed.clip(0), observed)
    bound = t_upper_bound(favoured, levels.failing)
    if p_below_zero(favoured) < levels.failing:
        return GateVerdict.FAIL, bound
    # Neither a gap nor the alpha that --stop-early took may turn a tripwire that would fire into a PASS.
    doubt = min(map(p_below_zero, (observed, unfavoured)))
    return (GateVerdict.INCONCLUSIVE if doubt < levels.suspicion else GateVerdict.PASS), bound


def _kind_check(evidence: Evidence, rule: Rule, levels: _Levels) -> Check:
    """Apply the tripwire to each kind of task. The check's figures are those of the worst kind."""
    split = split_by_kind(evidence, levels.suspicion, rule.measure)
    each_kind = replace(levels, suspicion=levels.suspicion / max(len(split.judged), 1))
    checks = {kind: _check(part, success_rule(rule), each_kind) for kind, part in split.judged.items()}
    order = [GateVerdict.FAIL, GateVerdict.INCONCLUSIVE, GateVerdict.PASS]
    ranked = sorted(checks, key=lambda kind: (order.index(checks[kind].verdict), checks[kind].estimate or 0))
    worst = (
        checks[ranked[0]] if ranked else Check(evidence.suite, "", GateVerdict.PASS, rule.kind, rule.blocking)
    )
    named = [kind for kind in ranked if checks[kind].verdict is worst.verdict is not GateVerdict.PASS]
    changes = (
        "{} (from {:.0%} to {:.0%})".format(kind, *success_rates(split.judged[kind])) for kind in named
    )
    what, groups = ("Agreement", "tools") if rule.measure == TOOL_AGREEMENT else ("Success", "kinds of task")
    doubt = f"{what} fell" if worst.verdict is GateVerdict.FAIL else f"{what} may have fallen"
    losses = {kind: np.subtract(*success_rates(part)) for kind, part in split.too_small.items()}
    return replace(
        worst,
        name=str(rule),
        measure=rule.measure if worst.measure else None,
        group=ranked[0] if ranked else None,
        reason=f"{doubt} on these {groups}: {', '.join(changes)}." if named else "",
        kinds_too_small=tuple(sorted(losses, key=lambda kind: -losses[kind])),
    )


def _makes_fewer_errors(evidence: Evidence, alpha: float) -> bool:
    """Return whether the candidate makes significantly fewer errors in all, and solves no less."""
    if not evidence.has(_ALL_ERRORS.measure) or evidence.slack(_SUCCESS, favoured=False).mean() < 0:
        return False
    return p_below_zero(-evidence.slack(_ALL_ERRORS, favoured=False)) < alpha
