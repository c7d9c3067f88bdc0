"""Tests whether the kinds of failure changed, whatever happened to their number."""

import numpy as np

from qagent_mlflow.analysis.stats.signflip import DRAWS, Floats, max_t


def profile_shift(baseline: Floats, candidate: Floats, alpha: float, draws: int = DRAWS) -> Floats:
    """Return a p-value for each kind's share of the failures, corrected for all the kinds.

    The arrays are tasks by kinds, and each has a failure.
    """
    pooled = (baseline + candidate).sum(axis=0) / (baseline + candidate).sum()

    def contributions(arm: Floats) -> Floats:
        return np.asarray((arm - np.outer(arm.sum(axis=1), pooled)) / arm.sum(), np.float64)

    # Each column sums to the difference in that kind's share. Swapping the arms' failures instead would
    # raise an alarm whenever one arm merely fails more often.
    return max_t(np.round(contributions(candidate) - contributions(baseline), 12), alpha, draws).p
