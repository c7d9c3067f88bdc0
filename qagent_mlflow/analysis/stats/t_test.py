"""A one-sided t test over tasks, which a tripwire uses."""

import numpy as np
from scipy.special import stdtr, stdtrit

from qagent_mlflow.analysis.stats.signflip import Floats


def p_below_zero(values: Floats) -> float:
    """Return the p-value for a mean below zero, but no less than the chance that all tasks move one way."""
    if len(values) < 2 or values.mean() >= 0:
        return 1.0
    error = _standard_error(values)
    p = float(stdtr(len(values) - 1, values.mean() / error)) if error else 0.0
    return max(p, float(0.5 ** np.count_nonzero(values)))


def t_upper_bound(values: Floats, alpha: float) -> float | None:
    if len(values) < 2:
        return None
    return float(values.mean() + stdtrit(len(values) - 1, 1 - alpha) * _standard_error(values))


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
