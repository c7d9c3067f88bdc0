"""Gaffke's bounds for the mean of bounded values. They hold where few values differ, and a t interval fails.

The bound is a quantile of the values and one end point, weighted by Dirichlet(1, ..., 1). It is computed from
that distribution itself, so it has no seed and no Monte Carlo error.
"""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from qagent_mlflow.analysis.stats.signflip import Floats

# Davies's rule on these points inverts the characteristic function of a sum with a variance of 1.
_HALVES = np.arange(6000) + 0.5
_STEP = 0.1
# The rule's sum would ring where one value stands alone. Noise this large stops that, and widens the bound a
# little: by less than a thousandth of its distance from the mean.
_BLUR = 0.01
_USUALLY_ENOUGH = 150
# In standard deviations. No level in use lies further out, and the rule would lose its digits there.
_REACH = 14
# The bound is bisected on so many steps, since importing scipy.optimize would take 22 MB.
_STEPS = 2**20


def gaffke_bounds(values: Floats, alpha: float, *, low: float, high: float) -> tuple[float, float]:
    """Return a lower and an upper bound, each one-sided at `alpha`.

    All values must lie within `low` and `high`.
    """
    return lower_bound(values, alpha, low), upper_bound(values, alpha, high)


def upper_bound(values: Floats, alpha: float, high: float) -> float:
    return -lower_bound(-values, alpha, -high) + 0.0


def lower_bound(values: Floats, alpha: float, low: float) -> float:
    points, counts = np.unique(np.round(np.append(values, low), 9), return_counts=True)
    if len(points) == 1:
        return low
    if len(points) == 2:
        return float(low + (points[1] - low) * betaincinv(counts[1], counts[0], alpha))
    mean = points @ counts / counts.sum()
    deviation = np.sqrt((points - mean) ** 2 @ counts / counts.sum() / (counts.sum() + 1))

    def excess(bound: float) -> float:
        # Each weight is a gamma variate over their sum, so this is the chance of a negative sum of gammas.
        return _chance_of_negative(points - bound, counts) - alpha

    start = max(low, mean - _REACH * deviation)
    if excess(start) >= 0:
        return low
    step = (min(points[-1], mean + 2 * deviation) - start) / _STEPS
    first_too_high = bisect_left(range(_STEPS), 0.0, lo=1, key=lambda steps: excess(start + steps * step))
    return float(start + (first_too_high - 1) * step)


def _chance_of_negative(scales: Floats, shapes: NDArray[np.intp]) -> float:
    scales = scales / np.sqrt(scales**2 @ shapes)
    for halves in (_HALVES[:_USUALLY_ENOUGH], _HALVES):
        angles = np.outer(halves * _STEP, scales)
        sizes = np.exp(-0.5 * (np.log1p(angles**2) @ shapes + (_BLUR * _STEP * halves) ** 2))
        if sizes[-1] < 1e-8:
            break
    return float(0.5 - (sizes / halves) @ np.sin(np.arctan(angles) @ shapes) / np.pi)
