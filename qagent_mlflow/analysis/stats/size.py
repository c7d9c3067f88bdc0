"""Estimates how many tasks would decide a question, if the tasks so far are typical."""

from math import ceil, log, log10, sqrt

import numpy as np
from scipy.special import ndtri

from qagent_mlflow.analysis.stats.signflip import Floats

_POWER = 0.8
# Beyond this, the answer is that no practical number would.
_MOST = 100_000


def tasks_for_bound(values: Floats, low: float, alpha: float) -> int | None:
    """Return the tasks needed for Gaffke's lower bound to exceed zero.

    The values span about 1, from `low`.
    """
    if (room := values.mean()) <= 1e-12:
        return None
    reach = (ndtri(1 - alpha) + ndtri(_POWER)) * _spread(values)
    # The end point costs about 1/n of its distance. Where no task differs, it alone sets the bound.
    tasks = ((reach + sqrt(reach**2 + 4 * room * (room - low))) / (2 * room)) ** 2
    return _about(max(tasks, -log(alpha) * (room - low) / room), len(values))


def _spread(differences: Floats) -> float:
    """Estimate the spread as if one more task had differed by 1, since a few tasks that agree show little."""
    return float(np.sqrt((((differences - differences.mean()) ** 2).sum() + 1) / (len(differences) + 1)))


def _about(tasks: float, so_far: int) -> int | None:
    """Round a number of tasks up to two significant digits."""
    tasks = max(tasks, so_far + 1)
    step = 10 ** max(int(log10(tasks)) - 1, 0)
    return int(ceil(tasks / step) * step) if tasks <= _MOST else None
