"""Fieller's interval for the ratio of two paired means."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from qagent_mlflow.analysis.stats.signflip import Floats


@dataclass(frozen=True)
class Ratio:
    # None where the denominator is zero.
    value: float | None
    low: float
    # None where the data put no bound on it.
    high: float | None


def fieller(numerator: Floats, denominator: Floats, alpha: float) -> Ratio:
    """Return the ratio of the means of two counts, given one pair for each task, with its interval."""
    tasks = len(numerator)
    top, bottom = float(numerator.mean()), float(denominator.mean())
    value = top / bottom if bottom else None
    both = np.stack([numerator, denominator])
    if tasks < 2 or not both.any():
        return Ratio(value, 0.0, None)
    # One more event's worth of variance in each arm. Without it, an arm with no event, or two arms with the
    # same few, would give an interval of no width.
    covariance = np.cov(both) + np.eye(2) * both[both > 0].min() ** 2 / (tasks - 1)
    spread = covariance * stdtrit(tasks - 1, 1 - alpha / 2) ** 2 / tasks
    # The interval holds each r for which a r^2 - 2 b r + c is not positive.
    a, b, c = bottom**2 - spread[1, 1], top * bottom - spread[0, 1], top**2 - spread[0, 0]
    root = np.sqrt(max(b**2 - a * c, 0))
    low = float(c / (b + root)) if c > 0 and b + root > 0 else 0.0
    return Ratio(value, low, float((b + root) / a) if a > 0 else None)
