"""Chooses the next rung of a ladder to try. The rungs are numbered from 0, the smallest.

No choice here can make a PASS wrong. The ladder is fixed before any episode, and each of its k rungs passes
only by the gate at alpha / k, so the chance that any bad one would pass is at most alpha.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.analysis.gate.results import GateVerdict

# In whole runs: what the rejected rungs may cost before the search stops climbing one rung at a time.
_CLIMBING_RUNS = 0.6
# In whole runs, the baseline's included. A short ladder is tried to its end.
_LEAST_BUDGET = 4.5
# With --limit auto, no rung is worth building if the budget leaves it fewer tasks.
FEWEST_TASKS = 100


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


def next_rung(rungs: int, attempts: Sequence[Attempt], run_episodes: int) -> int | None:
    """Return the rung to try next, or None if none is left that is smaller than one that has passed.

    Broken rungs are cheap to reject, so the search climbs from the smallest. Once rungs near the margin have
    made that costly, it bisects the rest.
    """
    top = min((attempt.rung for attempt in attempts if attempt.outcome is Outcome.PASS), default=rungs)
    untried = sorted(set(range(top)) - {attempt.rung for attempt in attempts})
    if not untried:
        return None
    if sum(attempt.episodes for attempt in attempts) < _CLIMBING_RUNS * run_episodes:
        return untried[0]
    rejected = max(
        (attempt.rung for attempt in attempts if attempt.is_rejected and attempt.rung < top), default=-1
    )
    above = [rung for rung in untried if rung > rejected]
    # Quality need not rise with size, so the rungs that bisecting passed over get what is left.
    return above[(len(above) - 1) // 2] if above else untried[-1]


def share_of_budget(rung: int, rungs: int, attempts: Sequence[Attempt], left: int, run_episodes: int) -> int:
    """Return how many of the episodes that are `left` this rung may take, those of the baseline included.

    Until something has passed, a rung near the margin must leave a run for a larger one. With less than two
    runs left, it takes all, since two halves would decide nothing.
    """
    is_last_hope = set(range(rung + 1, rungs)) <= {attempt.rung for attempt in attempts}
    if is_last_hope or any(attempt.outcome is Outcome.PASS for attempt in attempts):
        return left
    return left - run_episodes if left >= 2 * run_episodes else left


def tasks_within(episodes: int, trials: int, baseline_has: int, candidate_has: int) -> int:
    """Return how many tasks both runs can have after this many more episodes."""
    behind, ahead = sorted([baseline_has, candidate_has])
    tasks = max(episodes, 0) // trials
    return behind + tasks if behind + tasks <= ahead else ahead + (behind + tasks - ahead) // 2


def search_verdict(attempts: Sequence[Attempt], rungs: int) -> GateVerdict:
    """FAIL needs the gate's own FAIL of the largest rung, and no other rung that might pass."""
    outcomes = {attempt.rung: attempt.outcome for attempt in attempts}
    if Outcome.PASS in outcomes.values():
        return GateVerdict.PASS
    counted = [outcomes.get(rung) for rung in range(rungs) if outcomes.get(rung) is not Outcome.SKIPPED]
    is_open = Outcome.INCONCLUSIVE in counted or Outcome.ERROR in counted
    return GateVerdict.FAIL if counted[-1:] == [Outcome.FAIL] and not is_open else GateVerdict.INCONCLUSIVE
