"""Simulates what the tripwires' guards catch and what they cost, for docs/statistics.md."""

import argparse
import sys

import numpy as np

from benchmarks.common import Targets
from qagent_mlflow.analysis.gate.checks import MultipleTesting, run_checks
from qagent_mlflow.analysis.gate.guards import Doubt
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.paired import Paired
from tests.support.gating import POLICY
from tests.support.simulation import Agent, draw, task_kinds

_MOST_POINTS_LOST = 10


def pass_rates(runs: int, tasks: int, trials: int, candidate: Agent) -> tuple[float, float]:
    """Return the percentage of runs that pass, and of those that would if no tripwire had a guard."""
    random, passed, unguarded = np.random.default_rng(0), 0, 0
    for _ in range(runs):
        paired = Paired("suite", "tools", *draw(random, tasks, trials, Agent(), candidate), task_kinds(tasks))
        checks = run_checks([paired], POLICY, MultipleTesting())
        blocking = [check for check in checks if check.blocking and check.verdict is not GateVerdict.PASS]
        passed += not blocking
        unguarded += all(check.doubt not in (None, Doubt.NEAR_FAILING) for check in blocking)
    return 100 * passed / runs, 100 * unguarded / runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each row")
    runs, targets = parser.parse_args().runs, Targets()
    passed, unguarded = pass_rates(runs, 500, 1, Agent(factors={"bad_arguments": 2.5}))
    targets.check(
        f"A rare channel x 2.5 at 500 x 1: PASS in {passed:.1f}% (at most 5), {unguarded:.1f}% with no "
        "guards",
        passed <= 5,
    )
    passed, unguarded = pass_rates(runs, 500, 1, Agent())
    targets.check(
        f"An equal model at 500 x 1: PASS in {passed:.1f}% (at least 75), {unguarded:.1f}% with no guards",
        passed >= 75,
    )
    for tasks, trials in ((114, 4), (200, 1), (232, 3)):
        passed, unguarded = pass_rates(runs, tasks, trials, Agent())
        targets.check(
            f"An equal model at {tasks} x {trials}: PASS in {passed:.1f}%, {unguarded:.1f}% with no guards "
            f"(at most {_MOST_POINTS_LOST} points more)",
            unguarded - passed <= _MOST_POINTS_LOST,
        )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
