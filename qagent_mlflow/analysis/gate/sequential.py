"""The sequential test of one suite. It may look at the evidence after every batch, and go on at any time.

It bets against every rule, and a FAIL comes when one of those bets wins. It bets for every margin, floor and
guard, and a PASS comes when all of those have won and no tripwire of the fixed test objects.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, exp, inf, log

import numpy as np

from qagent_mlflow.analysis.gate.checks import MultipleTesting, rules_to_test, run_checks
from qagent_mlflow.analysis.gate.claims import GROUP_GUARD, Claim, claims_of
from qagent_mlflow.analysis.gate.credit import is_outweighed
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.stats.betting import log_wealth, values_needed

# The part of a FAIL's alpha that goes to the margin on success. All other claims share the rest.
_ON_SUCCESS = 0.5
# Before the cap, a PASS waits while the wealth against a tripwire is this large.
_SUSPICIOUS = 2
# Before the cap, a gain that is significant at this level puts off the FAIL of a rule that it may outweigh.
_LIKELY_GAIN = 0.1
# A search drops a candidate once the wealth on its being worse at all is this large, if it also loses half
# the margin on success.
_CLEARLY_WORSE = 10


@dataclass(frozen=True)
class Standing:
    """Where a candidate stands on one suite. It is INCONCLUSIVE until it has a verdict."""

    verdict: GateVerdict = GateVerdict.INCONCLUSIVE
    # The tasks that have been judged, and about how many in all would decide. None if no number would.
    tasks: int = 0
    tasks_needed: int | None = None
    # The share of the evidence for each verdict that it has, from 0 to 1.
    to_pass: float = 0
    to_fail: float = 0
    # Whether it has at some look been so much worse that a PASS is unlikely.
    is_unlikely: bool = False


class SequentialTest:
    def __init__(self, policy: Policy, testing: MultipleTesting, *, may_pass: bool = True) -> None:
        """Without `may_pass`, it only watches a fixed run for an early FAIL."""
        self.policy, self._may_pass = policy, may_pass
        self.testing = replace(testing, sequential=may_pass, watched=True)
        self.standing = Standing()
        self.log_to_pass = -log(self.testing.pass_alpha(policy.settings.alpha))
        self._log_to_fail = -log(self.testing.fail_alpha(policy.settings.alpha))
        # These describe the latest look. `won` has each claim as it was when the bet for it won.
        self.claims: list[Claim] = []
        self.won: dict[tuple[Rule, str | None], Claim] = {}
        self.failed: list[Claim] = []
        self.suspected: set[Rule] = set()
        self.is_last = False

    def look(self, paired: Paired, *, is_last: bool = False) -> Standing:
        """Judge all the tasks so far. `is_last` says that the cap allows no more."""
        self.is_last, self.claims = is_last, list(claims_of(paired, self.policy))
        against = {claim: log_wealth(*claim.bet_against) for claim in self.claims}
        to_fail = {claim: wealth / self.log_to_fail(claim) for claim, wealth in against.items()}
        self.failed = [
            claim
            for claim in sorted(self.claims, key=to_fail.__getitem__, reverse=True)
            if to_fail[claim] >= 1 and not self._is_spared(paired, claim.rule, lenient=not is_last)
        ]
        self.suspected = set() if is_last else _suspected(against)
        to_pass = self._bet_for_claims(paired) if self._may_pass else {}
        blocking = [claim for claim in self.claims if claim.rule.blocking]
        self.standing = Standing(
            verdict=self._verdict(paired, list(to_pass)),
            tasks=paired.tasks,
            tasks_needed=self._tasks_needed(paired, list(to_pass), blocking),
            to_pass=max(min(to_pass.values(), default=1.0), 0),
            to_fail=min(max([0.0, *(to_fail[claim] for claim in blocking)]), 1),
            is_unlikely=self.standing.is_unlikely or self._is_unlikely(),
        )
        return self.standing

    def log_to_fail(self, claim: Claim) -> float:
        """Return the log of the wealth at which the bet against this claim wins."""
        weight = _ON_SUCCESS if _is_on_success(claim.rule) else (1 - _ON_SUCCESS) / len(self.claims)
        return self._log_to_fail - log(weight)

    def awaits(self, claim: Claim) -> bool:
        """Return whether a PASS still needs the bet for this claim to win."""
        # The cap may leave a group too few tasks. The fixed test's checks of groups then stand alone.
        is_waived = claim.guard is None or (self.is_last and claim.group is not None)
        return not is_waived and claim.key not in self.won

    def _bet_for_claims(self, paired: Paired) -> dict[Claim, float]:
        """Return each claim that still prevents a PASS, with the share of the evidence that it has."""
        awaited = {}
        for claim in self.claims:
            if claim.guard is None or claim.key in self.won:
                continue
            share = log_wealth(*claim.bet_for) / self.log_to_pass
            if share >= 1:
                self.won[claim.key] = claim
            elif self.awaits(claim) and not self._is_spared(paired, claim.rule, lenient=False):
                awaited[claim] = share
        return awaited

    def _verdict(self, paired: Paired, awaited: Sequence[Claim]) -> GateVerdict:
        if self.failed:
            return GateVerdict.FAIL
        is_earned = self._may_pass and not awaited and self._nothing_to_wait_for(paired)
        if not (is_earned or self.is_last):
            return GateVerdict.INCONCLUSIVE
        tripwires = run_checks([paired], self.policy, self.testing, only_tripwires=True)
        verdicts = {check.verdict for check in tripwires if check.blocking}
        # The fixed test has a part of alpha for one FAIL of its own, at the cap.
        if self.is_last and GateVerdict.FAIL in verdicts:
            return GateVerdict.FAIL
        return GateVerdict.PASS if is_earned and verdicts <= {GateVerdict.PASS} else GateVerdict.INCONCLUSIVE

    def _nothing_to_wait_for(self, paired: Paired) -> bool:
        recorded = {claim.rule for claim in self.claims}
        return (
            paired.scenarios >= self.policy.settings.min_tasks
            and all(rule in recorded for rule in rules_to_test(paired, self.policy) if rule.blocking)
            and all(self._is_spared(paired, rule, lenient=False) for rule in self.suspected)
        )

    def _is_spared(self, paired: Paired, rule: Rule, *, lenient: bool) -> bool:
        """Return whether the rule only warns, by the policy or because the candidate is the better agent."""
        settings = self.policy.settings
        alpha = _LIKELY_GAIN if lenient else settings.alpha / len(self.claims)
        return not rule.blocking or (settings.credit_improvements and is_outweighed(paired, rule, alpha))

    def is_credited(self, paired: Paired, rule: Rule) -> bool:
        return rule.blocking and self._is_spared(paired, rule, lenient=False)

    def _tasks_needed(
        self, paired: Paired, awaited: Sequence[Claim], blocking: Sequence[Claim]
    ) -> int | None:
        """Forecast the tasks for the nearer verdict, as if those to come were like those so far."""
        growth_to_pass = max(
            [
                self.policy.settings.min_tasks / paired.scenarios,
                *(self._values_to_win(claim) / len(claim.worst) for claim in awaited),
            ]
        )
        growths_to_fail = (
            values_needed(*claim.bet_against, self.log_to_fail(claim)) / len(claim.best) for claim in blocking
        )
        # With every bet won, it is a tripwire that holds up the PASS, and nothing says for how long.
        growth = min([growth_to_pass if growth_to_pass > 1 else inf, *growths_to_fail])
        return max(ceil(growth * paired.tasks), paired.tasks + 1) if growth < inf else None

    def _values_to_win(self, claim: Claim) -> float:
        # A group has too few tasks to forecast from, so those to come are taken to be ties.
        tie = None if claim.group is None else claim.rule.allowance + GROUP_GUARD
        return values_needed(*claim.bet_for, self.log_to_pass, tie)

    def _is_unlikely(self) -> bool:
        for claim in self.claims:
            if _is_on_success(claim.rule):
                losses = claim.rule.amount - claim.best
                return losses.mean() > claim.rule.amount / 2 and log_wealth(losses, 1) >= log(_CLEARLY_WORSE)
        return False


def _is_on_success(rule: Rule) -> bool:
    return rule.blocking and rule.kind is RuleKind.MARGIN and rule.measure == "success"


def _suspected(against: dict[Claim, float]) -> set[Rule]:
    """Return the tripwires that may be about to fire. One on groups has the mean of their wealths."""
    wealths = defaultdict(list)
    for claim, wealth in against.items():
        if not claim.rule.is_bound:
            wealths[claim.rule].append(exp(min(wealth, 100)))
    return {rule for rule, found in wealths.items() if np.mean(found) >= _SUSPICIOUS}
