"""A sequential test that a margin is broken.

It gives an early FAIL. It wrongly stops an acceptable candidate with probability at most alpha, however often
it is checked. The test bets against each margin, and stops once its wealth has grown to 1 / alpha.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.facts import EpisodeFacts, facts_of
from qagent_mlflow.analysis.gate.checks import EARLY_SHARE
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.gate.slack import has_measure, slack, slack_range
from qagent_mlflow.analysis.measures.lookup import is_share
from qagent_mlflow.analysis.paired import Paired, Table
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.scenarios import scenario_of
from qagent_mlflow.episode import Episode, SuiteKind
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import StopKind

# The part of the stake that goes on success's own margin. Every other rule on a share splits the rest.
_ON_SUCCESS = 0.9
# Before the tasks say otherwise, the test expects a margin that is broken by this much, with this variance
# for one trial. They count as so many tasks.
_EXPECTED_BREACH, _EXPECTED_VARIANCE, _PRIOR_TASKS = 0.1, 0.35, 100
_MOST_STAKED = 0.95


@dataclass(frozen=True)
class Stop:
    """Why a run ends before its last episode."""

    kind: StopKind
    # How many tasks had been judged, and the suite and the rule that decided. A pause has no rule.
    tasks: int = 0
    suite: str = ""
    rule: Rule | None = None


def shuffle_key(suite: str, scenario: str) -> str:
    """Return the key by which the test orders scenarios. Their order of finishing would favour quick ones."""
    return content_hash([suite, scenario])


class SequentialTest:
    def __init__(self, suites: Mapping[str, SuiteKind], policy: Policy, trials: int) -> None:
        self.rules = {
            suite: [
                rule
                for rule in policy.rules(suite, kind)
                if rule.blocking and rule.is_bound and is_share(rule.measure)
            ]
            for suite, kind in suites.items()
        }
        keys = [(suite, rule) for suite, rules in self.rules.items() for rule in rules]
        main = [key for key in keys if (key[1].kind, key[1].measure) == (RuleKind.MARGIN, "success")]
        self._wealth = {
            key: _ON_SUCCESS / len(main)
            if key in main
            else (1 - _ON_SUCCESS * bool(main)) / (len(keys) - len(main))
            for key in keys
        }
        # The tasks so far, and the sums of their breaches and of their squares.
        square = _EXPECTED_VARIANCE / trials + _EXPECTED_BREACH**2
        self._sums = {key: _PRIOR_TASKS * np.array([_EXPECTED_BREACH, square]) for key in keys}
        self._target = 1 / (EARLY_SHARE * policy.settings.alpha)
        self.tasks = 0

    def add(self, task: Paired, variants: int = 1) -> Stop | None:
        """Add the next task, and return the reason once the candidate is sure to FAIL.

        The `variants` of one scenario come together, as the trials of one task.
        """
        self.tasks += variants
        for rule in self.rules[task.suite]:
            if has_measure(task, rule.measure):
                breach = -float(slack(task, rule, favoured=True)[0])
                self._stake((task.suite, rule), breach, slack_range(task, rule)[1])
        if sum(self._wealth.values()) < self._target:
            return None
        suite, rule = max(self._wealth, key=self._wealth.__getitem__)
        return Stop(StopKind.SURE_TO_FAIL, self.tasks, suite, rule)

    def _stake(self, key: tuple[str, Rule], breach: float, most_room: float) -> None:
        total, squares = self._sums[key]
        # The stake depends on earlier tasks only, and can never lose all.
        self._wealth[key] *= 1 + breach * np.clip(total / squares, 0, _MOST_STAKED / most_room)
        self._sums[key] += breach, breach**2


class EarlyStop:
    """Feeds a candidate's episodes, which arrive in any order, to the sequential test."""

    def __init__(self, baseline: Run, policy: Policy, trials: int, suites: Collection[str]) -> None:
        self._trials = trials
        self._kinds = {episode.suite: episode.kind for episode in baseline.facts if episode.suite in suites}
        self._test = SequentialTest(self._kinds, policy, trials)
        self._baseline: dict[tuple[str, str], list[dict[str, float] | None]] = defaultdict(list)
        self._candidate: dict[tuple[str, str], list[dict[str, float] | None]] = defaultdict(list)
        self._hashes: dict[tuple[str, str], str] = {}
        self._scenarios: dict[tuple[str, str], tuple[str, str]] = {}
        for episode in (each for each in baseline.facts if each.suite in suites):
            scenario = episode.suite, scenario_of(episode.task_id, episode.labels)
            self._scenarios[episode.key[:2]] = scenario
            self._baseline[scenario].append(self._values(episode))
            self._hashes[episode.key[:2]] = episode.task_hash
        self._variants = Counter(self._scenarios.values())
        self._waiting = sorted(self._baseline, key=lambda scenario: shuffle_key(*scenario), reverse=True)
        self.stop: Stop | None = None

    def __call__(self, episode: Episode) -> Stop | None:
        return self.add(facts_of(episode))

    def add(self, episode: EpisodeFacts) -> Stop | None:
        if self._hashes.get(episode.key[:2]) == episode.task_hash:
            self._candidate[self._scenarios[episode.key[:2]]].append(self._values(episode))
        while not self.stop and self._waiting and self._is_played(self._waiting[-1]):
            suite, _ = played = self._waiting.pop()
            baseline = self._table(suite, self._baseline.pop(played))
            candidate = self._table(suite, self._candidate.pop(played))
            task = Paired(suite, self._kinds[suite], baseline, candidate)
            self.stop = self._test.add(task, self._variants[played])
        return self.stop

    def _is_played(self, scenario: tuple[str, str]) -> bool:
        return len(self._candidate[scenario]) >= self._trials * self._variants[scenario]

    def _values(self, episode: EpisodeFacts) -> dict[str, float] | None:
        if not episode.scored:
            return None
        return {name: episode[name] for name in self._measures(episode.suite) if name in episode.columns}

    def _table(self, suite: str, trials: Sequence[Mapping[str, float] | None]) -> Table:
        return {
            name: np.array([[np.nan if each is None else each.get(name, np.nan) for each in trials]])
            for name in self._measures(suite)
        }

    def _measures(self, suite: str) -> set[str]:
        """Success shows where the gaps are, even if no rule is about it."""
        return {"success", *(rule.measure for rule in self._test.rules[suite])}
