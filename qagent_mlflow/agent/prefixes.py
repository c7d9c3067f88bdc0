"""Compares the starts of two conversations, or of their tokens."""

from collections.abc import Sequence


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Return the number of items that both begin with."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(first), len(second)))
