"""Keeps Python's garbage collector from taking much of qagent's time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """Collect seldom within the block.

    MLflow and lm-eval make a million objects as they are imported, which the collector would otherwise walk
    again and again.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
