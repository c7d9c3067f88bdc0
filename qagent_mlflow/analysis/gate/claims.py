"""What a sequential test bets on: each of a suite's rules as claims about the mean of a bounded value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from qagent_mlflow.analysis.gate.checks import rules_for, sparing_longer_solves
from qagent_mlflow.analysis.gate.groups import split_into_groups
from qagent_mlflow.analysis.gate.guards import GUARD
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import Rule
from qagent_mlflow.analysis.gate.slack import has_measure, slack, slack_range
from qagent_mlflow.analysis.measures.lookup import measure_named
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.stats.signflip import Floats

# One group has too few tasks for a close guard, so its guard only rules out a collapse.
GROUP_GUARD = 0.5
# A group has a guard if it has half the mean group's share of the tasks, within these bounds.
_RAREST_GUARDED, _ALWAYS_GUARDED = 0.005, 0.02


@dataclass(frozen=True, eq=False)
class Claim:
    """The claim that a rule's slack has a positive mean, over a suite or over one group of it."""

    rule: Rule
    group: str | None
    # Each scenario's slack, with every doubt settled against the candidate and in its favour.
    worst: Floats
    best: Floats
    # The least and the most slack that a scenario could have.
    low: float
    high: float
    # A PASS needs evidence that the slack plus this much is positive. None if it needs no such evidence.
    guard: float | None

    @property
    def key(self) -> tuple[Rule, str | None]:
        return self.rule, self.group

    @property
    def bet_for(self) -> tuple[Floats, float]:
        """The values and the risk of the bet that leads to a PASS."""
        return self.worst + (self.guard or 0), -self.low - (self.guard or 0)

    @property
    def bet_against(self) -> tuple[Floats, float]:
        return -self.best, self.high


def claims_of(paired: Paired, policy: Policy) -> Iterator[Claim]:
    """Yield the claims of every rule whose measure both runs record."""
    is_certain = not (paired.gaps or paired.candidate_at_best)
    for rule in rules_for(paired, policy):
        row = measure_named(rule.measure)
        if row.within:
            groups = split_into_groups(paired, *row.within)
            guarded = _common_groups(groups, paired.scenarios)
            for name, group in groups.items():
                guard = GROUP_GUARD if name in guarded else None
                claim = _claim(group, replace(rule, measure=row.within.measure), guard, is_certain=is_certain)
                yield replace(claim, rule=rule, group=name)
        elif has_measure(paired, rule.measure):
            claim = _claim(paired, rule, _guard_of(rule), is_certain=is_certain)
            if row.is_length and not rule.is_bound and policy.settings.credit_improvements:
                claim = replace(claim, best=sparing_longer_solves(paired, claim.best))
            yield claim


def _guard_of(rule: Rule) -> float | None:
    if rule.is_bound:
        return 0.0
    return None if measure_named(rule.measure).is_length else GUARD


def _claim(paired: Paired, rule: Rule, guard: float | None, *, is_certain: bool) -> Claim:
    # A tripwire is a ratio, so it keeps its meaning when each task's counts are scaled to at most 1.
    scaled = not rule.is_bound
    worst = slack(paired, rule, favoured=False, scaled=scaled)
    best = worst if is_certain else slack(paired, rule, favoured=True, scaled=scaled)
    if scaled:
        ends = np.array([0.0, 1.0])
        low, high = sorted(map(float, rule.slack(ends, ends[::-1])))
    else:
        low, high = slack_range(paired, rule)
    return Claim(rule, None, worst, best, low, high, guard)


def _common_groups(groups: Mapping[str, Paired], scenarios: int) -> set[str]:
    least = min(max(0.5 / max(len(groups), 1), _RAREST_GUARDED), _ALWAYS_GUARDED)
    return {name for name, group in groups.items() if group.scenarios >= least * scenarios}
