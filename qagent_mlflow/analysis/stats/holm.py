"""Holm's correction for a family of tests."""

from collections import Counter
from collections.abc import Hashable, Sequence


def holm(p_values: Sequence[float], members: Sequence[Hashable]) -> list[float]:
    """Return the adjusted p-values. `members` says which member of the family each belongs to.

    Values that are already corrected among themselves, such as the points of a curve, make one member. It
    keeps its share of alpha until the last of them is rejected.
    """
    left = Counter(members)
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for index in sorted(range(len(p_values)), key=p_values.__getitem__):
        highest = adjusted[index] = max(highest, min(1.0, len(left) * p_values[index]))
        left[members[index]] -= 1
        if not left[members[index]]:
            del left[members[index]]
    return adjusted
