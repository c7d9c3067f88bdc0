"""Tests each of the policy's rules on two runs' paired values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qagent_mlflow.analysis.gate.credit import gains_in, is_outweighed
from qagent_mlflow.analysis.gate.groups import (
    group_means,
    groups_large_enough,
    split_into_groups,
)
from qagent_mlflow.analysis.gate.guards import (
    Doubt,
    doubt_about_a_rise,
    is_against_never,
    is_rise_bounded,
    largest_possible_rise,
)
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import WORST_FIRST, Check, Figures, GateVerdict, GroupLoss
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.gate.slack import ceiling, has_measure, slack, slack_range
from qagent_mlflow.analysis.measures.lookup import is_score, is_share, is_sparse, measure_named, split_name
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.measures.table import EVERY_SCORE
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.stats.gaffke import lower_bound, upper_bound
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.analysis.stats.size import tasks_for_bound
from qagent_mlflow.analysis.stats.t_test import p_below_zero, t_upper_bound
from qagent_mlflow.config.loading import key_name

# The part of a FAIL's alpha that the sequential test spends. The fixed test's FAIL at the end has the rest.
EARLY_SHARE = 0.8
# Alpha is divided by this once the fixed test has had its chance.
_LATER_DIVISOR = 5


@dataclass(frozen=True)
class MultipleTesting:
    """How often the data were tested, or could have been. Each time is another chance of a lucky PASS."""

    extensions: int = 0
    candidates: int = 1
    # Whether a sequential test also looks for a FAIL, and whether it is the one that gives the PASS.
    watched: bool = False
    sequential: bool = False
    # The part of a FAIL's alpha that these suites have, where others are tested apart.
    fail_share: float = 1

    def pass_alpha(self, alpha: float) -> float:
        """Return the significance level that a PASS needs.

        The first test keeps the whole alpha, since nobody knows then how many will follow. Later tests share
        a fifth of it. Gaffke's bound spends less than its alpha, which leaves slack for that. The sequential
        test is one test, however long it goes on.
        """
        if not self.extensions:
            return alpha / self.candidates
        shares = 1 if self.sequential else self.extensions * (self.extensions + 1)
        return alpha / (_LATER_DIVISOR * self.candidates * shares)

    def fail_alpha(self, alpha: float) -> float:
        """Return the significance level of the sequential test's FAIL."""
        return EARLY_SHARE * alpha * self.fail_share / (_LATER_DIVISOR if self.extensions else 1)


@dataclass(frozen=True)
class _Levels:
    passing: float
    suspicion: float
    fresh_run: float
    # A loss in one group prevents a PASS if it is significant at this level, corrected for the groups.
    group_loss: float
    watched: bool
    credits_improvements: bool
    wants_intervals: bool

    @property
    def failing(self) -> float:
        return self.suspicion * (1 - EARLY_SHARE if self.watched else 1)


def run_checks(
    suites: Sequence[Paired],
    policy: Policy,
    testing: MultipleTesting,
    *,
    intervals: bool = False,
    only_tripwires: bool = False,
) -> list[Check]:
    """Test every rule, except those that `skipped_rules` lists. A verdict does not need the `intervals`."""
    tested = [(paired, rule) for paired in suites for rule in rules_to_test(paired, policy)]
    alpha = policy.settings.alpha
    levels = _Levels(
        passing=testing.pass_alpha(alpha),
        suspicion=alpha * testing.fail_share / _distinct_tests(tested),
        fresh_run=alpha / testing.candidates,
        group_loss=alpha,
        watched=testing.watched,
        credits_improvements=policy.settings.credit_improvements,
        wants_intervals=intervals,
    )
    checks = []
    for paired, rule in tested:
        if only_tripwires and rule.is_bound:
            continue
        check = _check(paired, rule, levels)
        if check.verdict is not GateVerdict.PASS and check.figures and levels.credits_improvements:
            check = replace(check, is_credited=is_outweighed(paired, rule, levels.suspicion))
        checks.append(check)
    return checks


def rules_for(paired: Paired, policy: Policy) -> list[Rule]:
    """Return the policy's rules on this suite, with the names that its runs give their tools and scorers."""
    rules = policy.rules(paired.suite, paired.kind)
    named = [rule for rule in rules if is_sparse(rule.measure)]
    if not named:
        return rules
    spellings = {key_name(name): name for name in paired.baseline if is_sparse(name)}
    found = {}
    for rule in sorted(rules, key=lambda rule: rule.measure != EVERY_SCORE):
        if rule.measure == EVERY_SCORE:
            names = list(filter(is_score, spellings.values()))
        else:
            names = [spellings.get(rule.measure, rule.measure)]
        for name in names:
            found[rule.kind, name] = replace(rule, measure=name)
    return sorted(found.values(), key=lambda rule: (not rule.is_bound, is_sparse(rule.measure)))


def rules_to_test(paired: Paired, policy: Policy) -> list[Rule]:
    return [rule for rule in rules_for(paired, policy) if not _is_skipped(paired, rule)]


def skipped_rules(paired: Paired, policy: Policy) -> list[Rule]:
    """Return the rules whose measure a run does not record, and which a PASS can do without."""
    skipped = [rule for rule in rules_for(paired, policy) if _is_skipped(paired, rule)]
    return [rule for rule in skipped if not _has_nothing_to_check(paired, rule)]


def _has_nothing_to_check(paired: Paired, rule: Rule) -> bool:
    """Return whether the rule is about something that these runs do not have, such as JSON answers."""
    row = measure_named(rule.measure)
    if row.within:
        return row.within.grouping is not Grouping.KIND
    is_of_answers = row.name.startswith("text/") and "text/repetition" in paired.measures
    return is_of_answers or row.name == "agreement/json"


def _is_skipped(paired: Paired, rule: Rule) -> bool:
    # A rule that names one tool must find it, or else a slip of the pen would drop the check.
    is_optional = measure_named(rule.measure).optional and not split_name(rule.measure)
    return is_optional and not has_measure(paired, rule.measure)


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


def _check(paired: Paired, rule: Rule, levels: _Levels, *, is_group: bool = False) -> Check:
    unrecorded = Check(paired.suite, rule, GateVerdict.INCONCLUSIVE)
    if not has_measure(paired, rule.measure):
        return unrecorded
    if within := measure_named(rule.measure).within:
        groups = split_into_groups(paired, *within)
        return _check_groups(paired.suite, groups, rule, within.measure, levels)
    baseline, candidate = paired.observed(rule.measure)
    if not len(baseline):
        return unrecorded
    observed = rule.slack(baseline, candidate)
    doubt = None
    if rule.is_bound:
        verdict, deciding_slack = _test_bound(paired, rule, levels)
    else:
        verdict, deciding_slack = _test_tripwire(paired, rule, observed, levels)
        if verdict is not GateVerdict.FAIL:
            doubt = _doubt(paired, rule, levels, is_group=is_group)
        if verdict is GateVerdict.INCONCLUSIVE or doubt:
            verdict, doubt = GateVerdict.INCONCLUSIVE, doubt or Doubt.NEAR_FAILING
    origin = 0 if rule.kind is RuleKind.FLOOR else baseline.mean()
    margin = float(rule.limit(baseline).mean() - origin)
    bound = None if deciding_slack is None else margin + rule.sign * deciding_slack
    interval = None
    if levels.wants_intervals and bound is not None:
        interval = interval_of(
            rule, bound, margin + rule.sign * _opposite_bound(paired, rule, verdict, levels)
        )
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
    rise = None
    is_wanted = levels.wants_intervals and rule.is_guarded and verdict is GateVerdict.PASS and not is_group
    if is_wanted and not is_rise_bounded(paired, rule, levels.passing):
        rise = largest_possible_rise(paired, rule.measure, levels.passing)
    return Check(paired.suite, rule, verdict, figures, needed, doubt, rise)


def _doubt(paired: Paired, rule: Rule, levels: _Levels, *, is_group: bool) -> Doubt | None:
    if measure_named(rule.measure).is_length:
        return None
    if is_against_never(paired, rule):
        return Doubt.AGAINST_NEVER
    if is_group:
        # One group is too small for a guard, so it prevents a PASS only on evidence of loss.
        p = p_below_zero(rule.slack(*paired.observed(rule.measure)))
        return Doubt.RISE if p < levels.group_loss else None
    return doubt_about_a_rise(paired, rule, levels.passing) if rule.is_guarded else None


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
        favoured, unfavoured = (sparing_longer_solves(paired, slacks) for slacks in (favoured, unfavoured))
        baseline, candidate = paired.observed("success")
        observed = np.where(candidate > baseline, observed.clip(0), observed)
    bound = t_upper_bound(favoured, levels.failing)
    if p_below_zero(favoured) < levels.failing:
        return GateVerdict.FAIL, bound
    if rule.is_guarded and not is_share(rule.measure):
        # A few episodes with very many errors inflate the variance, and would hide a rise in all the others.
        scaled = slack(paired, rule, favoured=True, scaled=True)
        if favoured.mean() < 0 and p_below_zero(scaled) < levels.failing:
            return GateVerdict.FAIL, t_upper_bound(scaled, levels.failing)
    # Neither a gap nor the alpha that --stop-early took may turn a tripwire that would fire into a PASS.
    doubt = min(p_below_zero(observed), p_below_zero(unfavoured))
    return (GateVerdict.INCONCLUSIVE if doubt < levels.suspicion else GateVerdict.PASS), bound


def sparing_longer_solves(paired: Paired, slacks: Floats) -> Floats:
    """Solving a task can take longer than giving up on it, so length counts only where nothing was gained."""
    return np.where(gains_in(paired, "success") > 0, slacks.clip(0), slacks)


def _opposite_bound(paired: Paired, rule: Rule, verdict: GateVerdict, levels: _Levels) -> float:
    """Return the bound on the slack that the verdict did not rest on."""
    if not rule.is_bound:
        return -(t_upper_bound(-slack(paired, rule, favoured=False), levels.failing) or 0)
    low, high = slack_range(paired, rule)
    if verdict is GateVerdict.FAIL:
        return lower_bound(slack(paired, rule, favoured=False), levels.passing, low)
    return upper_bound(slack(paired, rule, favoured=True), levels.failing, high)


def interval_of(rule: Rule, *ends: float) -> tuple[float, float]:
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


def _check_groups(
    suite: str, groups: Mapping[str, Paired], rule: Rule, measure: str, levels: _Levels
) -> Check:
    """Apply the tripwire to each group. The check's figures are those of the worst."""
    losses = {name: GroupLoss(name, *group_means(group, measure)) for name, group in groups.items()}
    largest_first = sorted(
        losses, key=lambda name: round(rule.sign * (losses[name].candidate - losses[name].baseline), 12)
    )
    may_fail = groups_large_enough(groups, measure, levels.suspicion)
    may_block = groups_large_enough(groups, measure, levels.group_loss)
    on_group = replace(rule, measure=measure)
    checks = {}
    for name in largest_first:
        if name in may_fail or name in may_block or is_against_never(groups[name], on_group):
            own_levels = replace(
                levels,
                suspicion=levels.suspicion / len({*may_fail, name}),
                group_loss=levels.group_loss / max(len(may_block), 1),
            )
            checks[name] = _check(groups[name], on_group, own_levels, is_group=True)
    # A group with no harmful event is not too small. It has nothing to judge.
    too_small = tuple(name for name in largest_first if name not in checks and rule.sign > 0)
    if not checks:
        return Check(suite, rule, GateVerdict.PASS, groups_too_small=too_small)
    worst = min(checks, key=lambda name: WORST_FIRST.index(checks[name].verdict))
    verdict = checks[worst].verdict
    fallen = []
    if verdict is not GateVerdict.PASS:
        fallen = [name for name, check in checks.items() if check.verdict is verdict]
    return replace(
        checks[worst],
        rule=rule,
        group=worst,
        group_losses=tuple(losses[name] for name in fallen),
        groups_too_small=too_small,
    )
