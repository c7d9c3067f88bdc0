"""Tests whether a model still replies as it did, beyond the noise between its own replies."""

import re
from collections.abc import Sequence

import numpy as np
from pydantic import JsonValue

from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.episode import Message

ALPHA = 0.01
# Batching changes the wording of even a greedy reply, so long texts need only share this part of their words.
_LEAST_OVERLAP = 0.3
_LONG_TEXT = 80


def are_alike(first: Message, second: Message) -> bool:
    """Return whether two replies make the same calls, and say about the same."""
    if first.cut_off != second.cut_off or len(first.calls) != len(second.calls):
        return False
    for one, other in zip(first.calls, second.calls, strict=True):
        if one.name != other.name or not _same_value(one.arguments, other.arguments):
            return False
    return bool(first.calls) or _overlap(first.content, second.content) >= _LEAST_OVERLAP


def drift_p_value(turns: Sequence[Sequence[Message]]) -> float:
    """Each turn has its stored reply, and then the new replies to the same request.

    If nothing has changed, the stored reply is no likelier than a new one to differ from the others. This
    returns the exact chance of as many differences, over every choice of the reply that counts as stored.
    """
    chances: Floats = np.ones(1)
    observed = 0
    for replies in turns:
        unlike = [sum(not are_alike(reply, other) for other in replies) for reply in replies]
        chances = np.convolve(chances, np.bincount(unlike) / len(replies)).astype(np.float64)
        observed += unlike[0]
    return float(chances[observed:].sum())


def _same_value(first: JsonValue, second: JsonValue) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same_value(first[key], second[key]) for key in first)
    if isinstance(first, str) and isinstance(second, str) and min(len(first), len(second)) > _LONG_TEXT:
        return _overlap(first, second) >= _LEAST_OVERLAP
    return first == second


def _overlap(first: str, second: str) -> float:
    one, other = (set(re.findall(r"\w+|\S", text.casefold())) for text in (first, second))
    return len(one & other) / len(one | other) if one | other else 1
