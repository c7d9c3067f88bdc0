"""Chooses the next rung of a ladder to try. The rungs are numbered from 0, the smallest.

No choice here can make a PASS wrong. The ladder is fixed before any episode, and each of its k rungs passes
only by the gate at alpha / k on all tasks, so the chance that any bad one would pass is at most alpha.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.analysis.gate.results import GateVerdict

# In whole runs: what the rejected rungs may cost before the search stops climbing one rung at a time.
_CLIMBING_RUNS = 0.3
# In whole runs: about what it takes to reject a rung that is just at the margin.
_REJECTING_RUNS = 0.5
# In whole runs, the baseline's included. A short ladder is tried to its end.
_LEAST_BUDGET = 4.5


class Outcome(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"
    # Stopped because a PASS had become unlikely. That is not a proof that it fails.
    DROPPED = "dropped"
    # Stopped because a PASS had become likely, and not needed again. That is no PASS.
    PAUSED = "paused"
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


@dataclass(frozen=True)
class Move:
    """A rung to play or to continue. Its new attempt replaces any earlier one."""

    rung: int
    may_pause: bool = False


def default_budget(rungs: int, run_episodes: int) -> int:
    """Return half the episodes of a sweep of the baseline and every rung."""
    return int(max((rungs + 1) / 2, _LEAST_BUDGET) * run_episodes)


def next_move(rungs: int, attempts: Sequence[Attempt], run_episodes: int, budget: int) -> Move | None:
    """Return what to play next, or None at the end. `budget` is the episodes that all candidates may take.

    Broken rungs are cheap to reject and a PASS costs a whole run, so the search climbs from the smallest.
    Once rungs near the margin have made that costly, it bisects the rest. A rung that looks good is then
    paused until the smaller ones have had their turn.
    """
    spent = sum(each.episodes for each in attempts)
    good = (each for each in attempts if each.outcome in (Outcome.PASS, Outcome.PAUSED))
    best = min(good, key=lambda each: each.rung, default=None)
    top = best.rung if best else rungs
    untried = sorted(set(range(top)) - {each.rung for each in attempts})
    rejected = max((each.rung for each in attempts if each.is_rejected and each.rung < top), default=-1)
    above = [rung for rung in untried if rung > rejected]
    if best and best.outcome is Outcome.PAUSED:
        rest = run_episodes - best.episodes
        if not above or budget - spent < max(run_episodes, rest + _REJECTING_RUNS * run_episodes):
            return Move(best.rung) if budget - spent >= rest else None
    if not untried or budget - spent < run_episodes:
        return None
    if spent < _CLIMBING_RUNS * run_episodes:
        return Move(untried[0])
    # Quality need not rise with size, so the rungs that bisecting passed over get what is left.
    if not above:
        return Move(untried[-1])
    middle = (len(above) - 1) // 2
    return Move(above[middle], may_pause=middle > 0)


def search_verdict(attempts: Sequence[Attempt], rungs: int) -> GateVerdict:
    """FAIL needs the gate's own FAIL of the largest rung, and no other rung that might pass."""
    outcomes = {each.rung: each.outcome for each in attempts}
    if Outcome.PASS in outcomes.values():
        return GateVerdict.PASS
    counted = [outcomes.get(rung) for rung in range(rungs) if outcomes.get(rung) is not Outcome.SKIPPED]
    is_open = not {Outcome.INCONCLUSIVE, Outcome.PAUSED, Outcome.ERROR}.isdisjoint(counted)
    return GateVerdict.FAIL if counted[-1:] == [Outcome.FAIL] and not is_open else GateVerdict.INCONCLUSIVE
