"""Estimates the chance of each verdict on a whole run from a pilot's few tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from qagent_mlflow.analysis.gate.checks import MultipleTesting, run_checks
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import GateVerdict, verdict_of
from qagent_mlflow.analysis.measures.lookup import more_is_better
from qagent_mlflow.analysis.paired import Paired

_RUNS = 100
# A pilot in which no task flips does not show that none would. One flip each way is added, with this weight.
_FLIP_WEIGHT = 0.5


def verdict_chances(
    pilot: Sequence[Paired], tasks: Mapping[str, int], policy: Policy, candidates: int, *, equal: bool
) -> dict[GateVerdict, float]:
    """Return the chance of each verdict.

    With `equal`, assume a candidate that is as good as the baseline, and differs from it as often as this
    one.
    """
    random = np.random.default_rng(0)
    verdicts = Counter[GateVerdict]()
    for _ in range(_RUNS):
        suites = [_resampled(paired, tasks[paired.suite], random, equal) for paired in pilot]
        verdict = verdict_of(run_checks(suites, policy, MultipleTesting(candidates=candidates)))
        too_few = any(paired.tasks < policy.settings.min_tasks for paired in suites)
        verdicts[GateVerdict.INCONCLUSIVE if too_few and verdict is GateVerdict.PASS else verdict] += 1
    return {outcome: verdicts[outcome] / _RUNS for outcome in GateVerdict}


def _resampled(pilot: Paired, tasks: int, random: np.random.Generator, equal: bool) -> Paired:
    weights = random.dirichlet([1] * pilot.tasks + [_FLIP_WEIGHT] * 2)
    rows = random.choice(len(weights), tasks, p=weights)
    swapped = (random.random((tasks, 1)) < 0.5) & equal
    baseline, candidate = {}, {}
    for name in pilot.measures:
        solved = float(more_is_better(name))
        first, second = (
            np.vstack([table[name], np.outer(flip, np.ones(table[name].shape[1]))])[rows]
            for table, flip in ((pilot.baseline, (solved, 0)), (pilot.candidate, (0, solved)))
        )
        baseline[name], candidate[name] = np.where(swapped, second, first), np.where(swapped, first, second)
    return Paired(pilot.suite, pilot.kind, baseline, candidate)
