"""Chooses the next rung of a ladder to try. The rungs are numbered from 0, the smallest.

No choice here can make a PASS wrong. The ladder is fixed before any episode, and each of its k rungs passes
only by the gate at alpha / k on all tasks, so the chance that any bad one would pass is at most alpha.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.analysis.gate.checks import GateVerdict

# In whole runs: what the rejected rungs may cost before the search stops climbing one rung at a time.
_CLIMBING_RUNS = 0.75
# In whole runs, the baseline's included. A short ladder is tried to its end.
_LEAST_BUDGET = 4.5


class Outcome(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"
    # Stopped because a PASS had become unlikely. That is not a proof that it fails.
    DROPPED = "dropped"
    # It could not be built or run, which says nothing about its size.
    ERROR = "error"
    # It was not played to a verdict that counts, as when it came out larger than allowed.
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Attempt:
    rung: int
    outcome: Outcome
    episodes: int

    @property
    def is_rejected(self) -> bool:
        return self.outcome in (Outcome.FAIL, Outcome.INCONCLUSIVE, Outcome.DROPPED)


def default_budget(rungs: int, run_episodes: int) -> int:
    """Return half the episodes of a sweep of the baseline and every rung."""
    return int(max((rungs + 1) / 2, _LEAST_BUDGET) * run_episodes)


def next_rung(rungs: int, attempts: Sequence[Attempt], run_episodes: int, budget: int) -> int | None:
    """Return the rung to try next, or None at the end. `budget` is the episodes that all candidates may take.

    Broken rungs are cheap to reject and a PASS costs a whole run, so the search climbs from the smallest.
    Once rungs near the margin have made that costly, it bisects the rest.
    """
    spent = sum(each.episodes for each in attempts)
    best = min((each.rung for each in attempts if each.outcome is Outcome.PASS), default=rungs)
    untried = sorted(set(range(best)) - {each.rung for each in attempts})
    if not untried or budget - spent < run_episodes:
        return None
    if spent < _CLIMBING_RUNS * run_episodes:
        return untried[0]
    rejected = max((each.rung for each in attempts if each.is_rejected and each.rung < best), default=-1)
    # Quality need not rise with size, so the rungs that bisecting passed over get what is left.
    if not (above := [rung for rung in untried if rung > rejected]):
        return untried[-1]
    return above[(len(above) - 1) // 2]


def search_verdict(attempts: Sequence[Attempt], rungs: int) -> GateVerdict:
    """FAIL needs the gate's own FAIL of the largest rung, and no other rung that might pass."""
    outcomes = {each.rung: each.outcome for each in attempts}
    if Outcome.PASS in outcomes.values():
        return GateVerdict.PASS
    counted = [outcomes.get(rung) for rung in range(rungs) if outcomes.get(rung) is not Outcome.SKIPPED]
    is_open = Outcome.INCONCLUSIVE in counted or Outcome.ERROR in counted
    return GateVerdict.FAIL if counted[-1:] == [Outcome.FAIL] and not is_open else GateVerdict.INCONCLUSIVE
