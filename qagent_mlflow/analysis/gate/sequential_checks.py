"""Gives a sequential test's latest look as one check for each rule, in the form that the fixed test has."""

from dataclasses import replace

from qagent_mlflow.analysis.gate.checks import interval_of, run_checks
from qagent_mlflow.analysis.gate.claims import Claim
from qagent_mlflow.analysis.gate.groups import group_means, split_into_groups
from qagent_mlflow.analysis.gate.guards import Doubt
from qagent_mlflow.analysis.gate.results import Check, Figures, GateVerdict, GroupLoss
from qagent_mlflow.analysis.gate.sequential import SequentialTest
from qagent_mlflow.analysis.measures.lookup import measure_named
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.stats.betting import lower_bound


def sequential_checks(test: SequentialTest, paired: Paired) -> list[Check]:
    """`paired` is the evidence of the test's latest look."""
    checks = []
    for fixed in run_checks([paired], test.policy, test.testing, intervals=True):
        claims = [claim for claim in test.claims if claim.rule == fixed.rule]
        if not claims:
            checks.append(fixed)
            continue
        lost = [claim for claim in claims if claim in test.failed]
        check = _bound(test, fixed, claims[0]) if fixed.rule.is_bound else _tripwire(test, fixed, claims)
        if lost and lost[0].group is not None:
            check = _with_groups(check, paired, lost)
        if lost:
            check = replace(check, verdict=GateVerdict.FAIL, doubt=None)
        is_open = check.verdict is GateVerdict.INCONCLUSIVE
        needed = test.standing.tasks_needed if is_open else None
        is_credited = (
            not lost and check.verdict is not GateVerdict.PASS and _is_credited(test, paired, fixed, claims)
        )
        checks.append(replace(check, is_credited=is_credited, tasks_needed=needed))
    return checks


def _bound(test: SequentialTest, fixed: Check, claim: Claim) -> Check:
    """Replace the fixed test's bounds with those that hold however often one looks."""
    if not fixed.figures:
        return replace(fixed, verdict=GateVerdict.INCONCLUSIVE)
    least = max(
        lower_bound(*state.bet_for, test.log_to_pass) for state in (claim, test.won.get(claim.key, claim))
    )
    most = -lower_bound(*claim.bet_against, test.log_to_fail(claim))
    worst, best = (fixed.figures.margin + claim.rule.sign * slack for slack in (least, most))
    figures = replace(
        fixed.figures,
        bound=best if claim in test.failed else worst,
        interval=interval_of(claim.rule, worst, best),
    )
    verdict = GateVerdict.INCONCLUSIVE if test.awaits(claim) else GateVerdict.PASS
    return replace(fixed, verdict=verdict, figures=figures)


def _tripwire(test: SequentialTest, fixed: Check, claims: list[Claim]) -> Check:
    guarded = {claim.group for claim in claims if claim.key in test.won}
    too_small = tuple(name for name in fixed.groups_too_small if name not in guarded)
    check = replace(fixed, groups_too_small=too_small, possible_rise=None)
    if fixed.verdict is GateVerdict.FAIL and not test.is_last:
        return replace(check, verdict=GateVerdict.INCONCLUSIVE, doubt=Doubt.NEAR_FAILING)
    if fixed.verdict is GateVerdict.PASS and _is_held(test, claims):
        return replace(check, verdict=GateVerdict.INCONCLUSIVE, doubt=Doubt.TOO_EARLY)
    return check


def _is_credited(test: SequentialTest, paired: Paired, fixed: Check, claims: list[Claim]) -> bool:
    """A rule only warns if each test that objects to it spares the better agent."""
    if not (fixed.rule.is_bound or fixed.verdict is GateVerdict.PASS or fixed.is_credited):
        return False
    return not _is_held(test, claims) or test.is_credited(paired, fixed.rule)


def _is_held(test: SequentialTest, claims: list[Claim]) -> bool:
    return claims[0].rule in test.suspected or any(map(test.awaits, claims))


def _with_groups(check: Check, paired: Paired, lost: list[Claim]) -> Check:
    """Give the check the figures of the groups that failed, the worst first."""
    within = measure_named(check.rule.measure).within
    assert within
    groups = split_into_groups(paired, *within)
    losses = [
        GroupLoss(str(claim.group), *group_means(groups[str(claim.group)], within.measure)) for claim in lost
    ]
    losses.sort(key=lambda loss: check.rule.sign * (loss.candidate - loss.baseline))
    worst = losses[0]
    if worst.group != check.group:
        baseline = groups[worst.group].observed(within.measure)[0]
        margin = float((check.rule.limit(baseline) - baseline).mean())
        figures = Figures(worst.baseline, worst.candidate, worst.candidate - worst.baseline, None, margin)
        check = replace(check, figures=figures, group=worst.group)
    return replace(check, group_losses=tuple(losses))
