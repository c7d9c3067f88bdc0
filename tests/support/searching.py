"""Searches of made-up ladders, through the search's and the gate's own code."""

from dataclasses import dataclass
from functools import cache

from qagent_mlflow.analysis.gate.checks import MultipleTesting, run_checks
from qagent_mlflow.analysis.gate.results import verdict_of
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.search.forecast import hopeless_rule, is_promising, looks_until
from qagent_mlflow.analysis.search.procedure import Attempt, Outcome, default_budget, next_move
from tests.support.gating import POLICY
from tests.support.simulation import Agent, draw, task_kinds

MARGIN, RUNGS = 7.5, 8
# The episodes that are under way when a run is stopped.
IN_FLIGHT = 32
# The points of success that each rung loses, the smallest rung first.
LADDERS = {
    "All at the margin": [MARGIN] * 8,
    "All broken": [40, 35, 30, 25, 20, 17, 15, 12],
    "All harmless": [0] * 8,
    "A cliff": [40, 30, 25, 20, 0, 0, 0, 0],
    "A slope": [30, 20, 12, MARGIN, 4, 2, 0, 0],
    "Only the largest is harmless": [40, 30, 25, 20, 15, 12, 10, 0],
    "One harmless rung among bad ones": [30, 20, 0, 20, 15, 12, 10, 10],
    **{
        f"{count} at the margin, then harmless": [MARGIN] * count + [0] * (8 - count) for count in range(1, 8)
    },
}


@dataclass(frozen=True)
class Found:
    # None if nothing passed.
    rung: int | None
    # Of a sweep of the baseline and every rung.
    share_played: float

    def is_wrong(self, losses):
        return self.rung is not None and losses[self.rung] >= MARGIN

    def is_right(self, losses):
        """Whether it is the smallest harmless rung, or a smaller one within the margin."""
        return self.rung is not None and self.rung <= losses.index(0) and not self.is_wrong(losses)


def walk(rungs, tasks, play, budget=None):
    """Return the attempts. `play` gives a step's outcome, and its rung's episodes so far."""
    attempts, budget = {}, budget or default_budget(rungs, tasks) - tasks
    while step := next_move(rungs, list(attempts.values()), tasks, budget):
        attempts[step.rung] = Attempt(step.rung, *play(step))
    return list(attempts.values())


def searched(random, tasks, *ladders):
    """Search each ladder against one baseline. Ladders share the candidates that they have in common."""
    rungs = [[(loss, losses[:at].count(loss)) for at, loss in enumerate(losses)] for losses in ladders]
    names = sorted({name for ladder in rungs for name in ladder})
    baseline, *tables = draw(random, tasks, 1, Agent(), *(Agent(0.5 - loss / 100) for loss, _ in names))

    @cache
    def play(name, may_drop, may_pause):
        return _play(baseline, tables[names.index(name)], tasks, may_drop, may_pause)

    def search(ladder):
        attempts = walk(
            RUNGS, tasks, lambda step: play(ladder[step.rung], step.rung < RUNGS - 1, step.may_pause)
        )
        passed = [each.rung for each in attempts if each.outcome is Outcome.PASS]
        return Found(
            min(passed, default=None), (1 + sum(each.episodes for each in attempts) / tasks) / (RUNGS + 1)
        )

    return list(map(search, rungs))


def _play(baseline, candidate, tasks, may_drop, may_pause):
    """The sequential test of --stop-early is left out. It could only save more episodes."""

    def first(count):
        tables = ({name: rows[:count] for name, rows in each.items()} for each in (baseline, candidate))
        return Paired("suite", "tools", *tables, task_kinds(count))

    for count in looks_until(tasks) if may_drop else ():
        if hopeless_rule(first(count), tasks, POLICY, RUNGS):
            return Outcome.DROPPED, min(count + IN_FLIGHT, tasks)
        if may_pause and is_promising(first(count), tasks, POLICY, RUNGS):
            return Outcome.PAUSED, min(count + IN_FLIGHT, tasks)
    looks = MultipleTesting(candidates=RUNGS, watched=True)
    return Outcome(verdict_of(run_checks([first(tasks)], POLICY, looks))), tasks
