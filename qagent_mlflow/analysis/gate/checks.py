"""Tests each of the policy's rules on two runs' paired values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qagent_mlflow.analysis.gate.groups import groups_large_enough, split_into_groups, success_rates
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import WORST_FIRST, Check, Figures, GateVerdict, GroupLoss
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.gate.slack import ceiling, has_measure, slack, slack_range
from qagent_mlflow.analysis.measures.lookup import is_share, measure_named
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.stats.gaffke import lower_bound, upper_bound
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.analysis.stats.size import tasks_for_bound
from qagent_mlflow.analysis.stats.t_test import p_below_zero, t_upper_bound

# The part of alpha that --stop-early spends. The final FAIL has the rest.
EARLY_SHARE = 0.8
# The slack of these rules is simply how much better the candidate is.
_SUCCESS, _ALL_ERRORS = Rule(RuleKind.MARGIN, "success", 0), Rule(RuleKind.MARGIN, "errors/all", 0)


@dataclass(frozen=True)
class MultipleTesting:
    """How often the data were tested, or could have been. Each time is another chance of a lucky PASS."""

    extensions: int = 0
    candidates: int = 1
    watched: bool = False

    def pass_alpha(self, alpha: float) -> float:
        """Return the significance level that a PASS needs.

        The first test keeps the whole alpha, since nobody knows then how many will follow. Later tests share
        a fifth of it. Gaffke's bound spends less than its alpha, which leaves slack for that.
        """
        later = 5 * self.extensions * (self.extensions + 1)
        return alpha / self.candidates / max(later, 1)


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


def run_checks(
    suites: Sequence[Paired], policy: Policy, testing: MultipleTesting, *, intervals: bool = False
) -> list[Check]:
    """Test every rule, except those that `skipped_rules` lists. A verdict does not need the `intervals`."""
    tested = [
        (paired, rule)
        for paired in suites
        for rule in policy.rules(paired.suite, paired.kind)
        if not _is_skipped(paired, rule)
    ]
    alpha = policy.settings.alpha
    levels = _Levels(
        passing=testing.pass_alpha(alpha),
        suspicion=alpha / _distinct_tests(tested),
        fresh_run=alpha / testing.candidates,
        watched=testing.watched,
        credits_improvements=policy.settings.credit_improvements,
        wants_intervals=intervals,
    )
    return [
        _warn_only_if_better_overall(_check(paired, rule, levels), paired, levels) for paired, rule in tested
    ]


def skipped_rules(paired: Paired, policy: Policy) -> list[Rule]:
    """Return the rules whose measure a run does not record, and which a PASS can do without."""
    return [rule for rule in policy.rules(paired.suite, paired.kind) if _is_skipped(paired, rule)]


def _is_skipped(paired: Paired, rule: Rule) -> bool:
    return measure_named(rule.measure).optional and not has_measure(paired, rule.measure)


def _distinct_tests(tested: Sequence[tuple[Paired, Rule]]) -> int:
    """Count the tests for Bonferroni. Equal tests count once, and one with no event does not count."""
    tests = set()
    for paired, rule in tested:
        if not (rule.blocking and has_measure(paired, rule.measure)):
            continue
        if measure_named(rule.measure).within:
            tests.add((paired.suite, rule.kind, rule.measure.encode()))
            continue
        happened = any(
            np.nan_to_num(table[rule.measure]).any() for table in (paired.baseline, paired.candidate)
        )
        if happened or rule.kind is RuleKind.FLOOR:
            tests.add((paired.suite, rule.kind, slack(paired, rule, favoured=True).tobytes()))
    return max(len(tests), 1)


def _check(paired: Paired, rule: Rule, levels: _Levels) -> Check:
    unrecorded = Check(paired.suite, rule, GateVerdict.INCONCLUSIVE)
    if not has_measure(paired, rule.measure):
        return unrecorded
    if within := measure_named(rule.measure).within:
        return _check_groups(paired.suite, split_into_groups(paired, *within), rule, levels)
    baseline, candidate = paired.observed(rule.measure)
    if not len(baseline):
        return unrecorded
    observed = rule.slack(baseline, candidate)
    if rule.is_bound:
        verdict, deciding_slack = _test_bound(paired, rule, levels)
    else:
        verdict, deciding_slack = _test_tripwire(paired, rule, observed, levels)
    origin = 0 if rule.kind is RuleKind.FLOOR else baseline.mean()
    margin = float(rule.limit(baseline).mean() - origin)
    bound = None if deciding_slack is None else margin + rule.sign * deciding_slack
    interval = None
    if levels.wants_intervals and bound is not None:
        interval = _interval(rule, bound, margin + rule.sign * _opposite_bound(paired, rule, verdict, levels))
    figures = Figures(
        baseline=float(baseline.mean()),
        candidate=float(candidate.mean()),
        estimate=round(float(candidate.mean() - origin), 12) + 0.0,
        bound=bound,
        margin=round(margin, 12) + 0.0,
        interval=interval,
    )
    is_open = verdict is GateVerdict.INCONCLUSIVE and rule.is_bound
    needed = _tasks_needed(paired, rule, observed, levels) if is_open else None
    return Check(paired.suite, rule, verdict, figures, needed)


def _test_bound(paired: Paired, rule: Rule, levels: _Levels) -> tuple[GateVerdict, float | None]:
    low, high = slack_range(paired, rule)
    least = lower_bound(slack(paired, rule, favoured=False), levels.passing, low)
    if least > 0:
        return GateVerdict.PASS, least
    most = upper_bound(slack(paired, rule, favoured=True), levels.failing, high)
    return (GateVerdict.FAIL, most) if most < 0 else (GateVerdict.INCONCLUSIVE, least)


def _test_tripwire(
    paired: Paired, rule: Rule, observed: Floats, levels: _Levels
) -> tuple[GateVerdict, float | None]:
    favoured, unfavoured = slack(paired, rule, favoured=True), slack(paired, rule, favoured=False)
    if levels.credits_improvements and measure_named(rule.measure).is_length:
        # Solving a task can take longer than giving up on it.
        gained = slack(paired, _SUCCESS, favoured=False) > 0
        favoured = np.where(gained, favoured.clip(0), favoured)
        unfavoured = np.where(gained, unfavoured.clip(0), unfavoured)
        baseline, candidate = paired.observed("success")
        observed = np.where(candidate > baseline, observed.clip(0), observed)
    bound = t_upper_bound(favoured, levels.failing)
    if p_below_zero(favoured) < levels.failing:
        return GateVerdict.FAIL, bound
    # Neither a gap nor the alpha that --stop-early took may turn a tripwire that would fire into a PASS.
    doubt = min(p_below_zero(observed), p_below_zero(unfavoured))
    return (GateVerdict.INCONCLUSIVE if doubt < levels.suspicion else GateVerdict.PASS), bound


def _opposite_bound(paired: Paired, rule: Rule, verdict: GateVerdict, levels: _Levels) -> float:
    """Return the bound on the slack that the verdict did not rest on."""
    if not rule.is_bound:
        return -(t_upper_bound(-slack(paired, rule, favoured=False), levels.failing) or 0)
    low, high = slack_range(paired, rule)
    if verdict is GateVerdict.FAIL:
        return lower_bound(slack(paired, rule, favoured=False), levels.passing, low)
    return upper_bound(slack(paired, rule, favoured=True), levels.failing, high)


def _interval(rule: Rule, *ends: float) -> tuple[float, float]:
    if is_share(rule.measure):
        # A t interval can reach beyond what a share can do.
        lowest = 0.0 if rule.kind is RuleKind.FLOOR else -1.0
        ends = tuple(min(max(end, lowest), 1.0) for end in ends)
    return min(ends), max(ends)


def _tasks_needed(paired: Paired, rule: Rule, observed: Floats, levels: _Levels) -> int | None:
    low, high = slack_range(paired, rule)
    scale = ceiling(paired, rule.measure)
    if observed.mean() > 0:
        scenarios = tasks_for_bound(observed / scale, low / scale, levels.fresh_run)
    else:
        scenarios = tasks_for_bound(-observed / scale, -high / scale, levels.suspicion)
    return scenarios and scenarios * paired.tasks // paired.scenarios


def _check_groups(suite: str, groups: Mapping[str, Paired], rule: Rule, levels: _Levels) -> Check:
    """Apply the tripwire to each group. The check's figures are those of the worst."""
    losses = {name: GroupLoss(name, *success_rates(group)) for name, group in groups.items()}
    largest_first = sorted(losses, key=lambda name: round(losses[name].candidate - losses[name].baseline, 12))
    judged = groups_large_enough(groups, levels.suspicion)
    too_small = tuple(name for name in largest_first if name not in judged)
    if not judged:
        return Check(suite, rule, GateVerdict.PASS, groups_too_small=too_small)
    for_each = replace(levels, suspicion=levels.suspicion / len(judged))
    on_success = replace(rule, measure="success")
    checks = {name: _check(groups[name], on_success, for_each) for name in largest_first if name in judged}
    worst = min(checks, key=lambda name: WORST_FIRST.index(checks[name].verdict))
    verdict = checks[worst].verdict
    fallen = (
        [] if verdict is GateVerdict.PASS else [name for name in checks if checks[name].verdict is verdict]
    )
    return replace(
        checks[worst],
        rule=rule,
        group=worst,
        group_losses=tuple(losses[name] for name in fallen),
        groups_too_small=too_small,
    )


def _warn_only_if_better_overall(check: Check, paired: Paired, levels: _Levels) -> Check:
    """Let one channel's tripwire only warn if the candidate makes fewer errors in all, and solves no less."""
    is_channel = not check.rule.is_bound and check.rule.measure.startswith("errors/")
    if (
        not (is_channel and check.figures and levels.credits_improvements)
        or check.verdict is GateVerdict.PASS
    ):
        return check
    if not has_measure(paired, _ALL_ERRORS.measure) or slack(paired, _SUCCESS, favoured=False).mean() < 0:
        return check
    has_fewer_errors = p_below_zero(-slack(paired, _ALL_ERRORS, favoured=False)) < levels.suspicion
    return replace(check, is_credited=has_fewer_errors)
