"""Sign-flip permutation tests on paired differences, one difference a task."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Below this, the Fourier transform's rounding would show.
SMALLEST_P = 1e-12
# Means over up to eight trials are whole numbers of these parts.
_PARTS = 840
_LARGEST_SUM = 2**18
DRAWS = 20_000
_CELLS_AT_ONCE = 2**20


def sign_flip(differences: Floats) -> float:
    """Return the exact two-sided p-value, from the distribution of the sum over every choice of signs.

    Drawing signs at random could not give the small values that a correction over many tests needs.
    """
    weights = _whole_numbers(differences)
    sizes, counts = np.unique(np.abs(weights[weights != 0]), return_counts=True)
    total = int(sizes @ counts)
    if not total:
        return 1.0
    length = 1 << total.bit_length()
    angles = -2j * np.pi * np.arange(length // 2 + 1) / length
    transform = np.ones_like(angles)
    for size, count in zip(sizes, counts, strict=True):
        transform *= ((1 + np.exp(angles * size)) / 2) ** count
    smaller_side = (total - abs(int(weights.sum()))) // 2
    tail = np.fft.irfft(transform, length)[: smaller_side + 1].sum()
    return float(np.clip(2 * tail, SMALLEST_P, 1))


def _whole_numbers(differences: Floats) -> NDArray[np.int64]:
    """Scale the differences to integers. Rounding treats both signs alike, so the test keeps its level."""
    weights = np.rint(differences * _PARTS).astype(np.int64)
    weights //= max(np.gcd.reduce(weights), 1)
    if (excess := np.abs(weights).sum() / max(_LARGEST_SUM, 8 * len(weights))) > 1:
        return np.asarray(np.rint(weights / excess), np.int64)
    return weights


@dataclass(frozen=True)
class MaxT:
    # Each column's p-value, corrected for all the columns.
    p: Floats
    # Half the width of a band around the columns' means that covers all of them at once.
    half_width: Floats


def max_t(differences: Floats, alpha: float, draws: int = DRAWS) -> MaxT:
    """Test the columns of a tasks-by-measures array together, by the largest of their t statistics."""
    tasks, columns = differences.shape
    norms = np.sqrt((differences**2).sum(axis=0))
    if not norms.any():
        return MaxT(np.ones(columns), np.zeros(columns))
    # The sum over the norm orders samples as t does, and flipping signs leaves the norm alone.
    scaled = differences / np.where(norms > 0, norms, 1)
    rows, counts = np.unique(scaled[scaled.any(axis=1)], axis=0, return_counts=True)
    random = np.random.default_rng(0)
    batches = np.array_split(np.arange(draws), 1 + draws * len(rows) // _CELLS_AT_ONCE)
    largest = np.concatenate(
        [np.abs(_sums_of_signs(random, counts, len(batch)) @ rows).max(axis=1) for batch in batches]
    )
    as_large = (largest[:, None] >= np.abs(scaled.sum(axis=0)) - 1e-9).sum(axis=0)
    critical = np.quantile(largest, 1 - alpha, method="higher")
    room = tasks - critical**2
    if room < 1e-9:
        half_width = np.full(columns, np.inf)
    else:
        half_width = critical * differences.std(axis=0) / np.sqrt(room)
    return MaxT((1 + as_large) / (1 + draws), half_width)


def _sums_of_signs(random: np.random.Generator, counts: NDArray[np.int64], draws: int) -> Floats:
    """Draw, for each count, the sum of that many random signs."""
    heads = random.integers(2, size=(draws, len(counts)), dtype=np.int8).astype(np.float64)
    repeated = counts > 1
    heads[:, repeated] = random.binomial(counts[repeated], 0.5, (draws, int(repeated.sum())))
    return np.asarray(2 * heads - counts, np.float64)
