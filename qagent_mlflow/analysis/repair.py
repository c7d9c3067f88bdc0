"""Chooses the error channel that a repair prompt should aim at."""

from collections.abc import Sequence

from qagent_mlflow.analysis.summary import Summary
from qagent_mlflow.episode import Channel


def most_amplified(baseline: Summary, candidates: Sequence[Summary]) -> dict[str, Channel]:
    """Return, for each suite in which errors rose, the agent's channel that rose most in any candidate.

    By difference and not by ratio, since a rise from one error to three is mostly noise.
    """
    chosen = {}
    for suite, reference in baseline.items():
        rises = [
            (value - reference.measures.get(f"errors/{channel}", 0), Channel(channel))
            for candidate in candidates
            if suite in candidate
            for channel, value in candidate[suite].group("errors").items()
            if channel != Channel.USER_SIDE
        ]
        if rises and max(rises)[0] > 0:
            chosen[suite] = max(rises)[1]
    return chosen
