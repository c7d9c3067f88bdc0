"""Forecasts a candidate's verdict from its first tasks. A forecast may end a run, and never grants a PASS."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from statistics import NormalDist

import numpy as np

from qagent_mlflow.analysis.facts import EpisodeFacts, facts_of
from qagent_mlflow.analysis.gate.early_stop import Stop, shuffle_key
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.gate.slack import has_measure, slack
from qagent_mlflow.analysis.measures.lookup import measure_named
from qagent_mlflow.analysis.paired import Paired, pair_planned_tasks
from qagent_mlflow.analysis.pairing import by_suite, grouped, pair_tasks
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.scenarios import scenario_of
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.episode import Episode
from qagent_mlflow.manifest import StopKind

# The chance of a PASS below which a run ends. The many other rules share the risk of ending a good one.
_HOPELESS_SUCCESS, _HOPELESS_OTHER = 0.01, 0.001
# The chance of a PASS above which a run may be paused, and the share of it that must have been played.
_PROMISING, _LEAST_SHARE_TO_PAUSE = 0.85, 0.1
# In standard errors. With too few tasks for any PASS, a candidate that is no worse is still played out.
_CLEARLY_WORSE = 2.3
# About how many checks share the alpha of a FAIL.
_CHECKS = 20
_FIRST_LOOK, _GROWTH = 12, 1.15
_NORMAL = NormalDist()


def looks_until(planned: int) -> Iterator[int]:
    """Yield the numbers of scenarios after which a forecast is made."""
    count = _FIRST_LOOK
    while count < planned:
        yield count
        count = int(count * _GROWTH) + 1


def hopeless_rule(paired: Paired, planned: int, policy: Policy, candidates: int) -> Rule | None:
    """Return a rule that the candidate is unlikely to meet once all `planned` scenarios are played."""
    played = paired.scenarios

    @cache
    def gain(measure: str) -> float:
        """Return how much better the candidate is than the baseline, in standard errors."""
        gains = slack(paired, Rule(RuleKind.MARGIN, measure, 0), favoured=True)
        return float(gains.mean() / _spread(gains) * np.sqrt(played))

    # The gate forgives an agent that solves more for some of its tripwires.
    may_be_forgiven = policy.settings.credit_improvements and gain("success") > 0
    for rule in policy.rules(paired.suite, paired.kind):
        is_tripwire = rule.kind is RuleKind.TRIPWIRE
        if not rule.blocking or measure_named(rule.measure).within or not has_measure(paired, rule.measure):
            continue
        # Most measures are no worse at all, which is quick to see.
        change = np.nansum(paired.candidate[rule.measure]) - np.nansum(paired.baseline[rule.measure])
        if rule.sign * change >= 0:
            continue
        if is_tripwire and may_be_forgiven and rule.measure != "errors/all":
            continue
        if gain(rule.measure) > -_CLEARLY_WORSE:
            continue
        limit = _HOPELESS_SUCCESS if rule.measure == "success" else _HOPELESS_OTHER
        if _chance_of_meeting(rule, paired, planned, policy, candidates) < limit:
            return rule
    return None


def is_promising(paired: Paired, planned: int, policy: Policy, candidates: int) -> bool:
    """Return whether the candidate is likely to meet every margin once all `planned` scenarios are played."""
    return paired.scenarios >= _LEAST_SHARE_TO_PAUSE * planned and all(
        _chance_of_meeting(rule, paired, planned, policy, candidates) > _PROMISING
        for rule in policy.rules(paired.suite, paired.kind)
        if rule.blocking and rule.is_bound and has_measure(paired, rule.measure)
    )


def _chance_of_meeting(rule: Rule, paired: Paired, planned: int, policy: Policy, candidates: int) -> float:
    """Return the predictive probability under a flat prior, by the normal approximation."""
    alpha, slacks = policy.settings.alpha, slack(paired, rule, favoured=True)
    # In standard errors of the whole run: a margin needs a positive slack, and a tripwire allows a lack.
    needed = _NORMAL.inv_cdf(alpha / _CHECKS if rule.kind is RuleKind.TRIPWIRE else 1 - alpha / candidates)
    excess = slacks.mean() / _spread(slacks) - needed / np.sqrt(planned)
    return _NORMAL.cdf(excess / np.sqrt(1 / paired.scenarios - 1 / planned))


def _spread(values: Floats) -> float:
    """Return the standard deviation as if one more event had been seen, since a rare one may be to come."""
    return float(np.sqrt(values.var() + max(1, np.abs(values).max()) ** 2 / len(values)))


class Forecast:
    """Forecasts from a candidate's episodes as they arrive, in the order of the sequential test."""

    def __init__(
        self,
        baseline: Run,
        policy: Policy,
        candidates: int,
        suites: Collection[str],
        *,
        may_pause: bool = False,
    ) -> None:
        self._policy, self._candidates, self._may_pause = policy, candidates, may_pause
        self._baseline = {
            suite: dict(
                sorted(grouped(facts, _scenario).items(), key=lambda each: shuffle_key(suite, each[0]))
            )
            for suite, facts in by_suite(baseline.facts).items()
            if suite in suites
        }
        self._looks = {suite: list(looks_until(len(each))) for suite, each in self._baseline.items()}
        self._played: dict[tuple[str, str], list[EpisodeFacts]] = defaultdict(list)
        self._promising = dict.fromkeys(self._baseline, False)
        self.stop: Stop | None = None

    def __call__(self, episode: Episode) -> Stop | None:
        suite, facts = episode.suite, facts_of(episode)
        self._played[suite, _scenario(facts)].append(facts)
        while not self.stop and (paired := self._next_look(suite)):
            outlook = paired, len(self._baseline[suite]), self._policy, self._candidates
            self._promising[suite] = self._may_pause and is_promising(*outlook)
            if rule := hopeless_rule(*outlook):
                self.stop = Stop(StopKind.UNLIKELY_TO_PASS, paired.tasks, suite, rule)
            elif all(self._promising.values()):
                self.stop = Stop(StopKind.PAUSED, paired.tasks)
        return self.stop

    def _next_look(self, suite: str) -> Paired | None:
        """Return the evidence for the suite's next look, once every scenario before it has been played."""
        if not self._looks.get(suite):
            return None
        first = list(self._baseline[suite].items())[: self._looks[suite][0]]
        if any(len(self._played[suite, name]) < len(facts) for name, facts in reversed(first)):
            return None
        del self._looks[suite][0]
        baseline = (episode for _, episodes in first for episode in episodes)
        pairing = pair_tasks(
            baseline, (episode for name, _ in first for episode in self._played[suite, name])
        )
        if not pairing.shared:
            return None
        unnamed = Run("", (), None)
        return pair_planned_tasks(suite, pairing, unnamed, unnamed, shared_only=True)


def _scenario(episode: EpisodeFacts) -> str:
    return scenario_of(episode.task_id, episode.labels)
