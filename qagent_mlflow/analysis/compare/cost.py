"""Measures what a run costs to serve. A figure is None if the run did not record it."""

from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.run import Run


@dataclass(frozen=True)
class Cost:
    checkpoint_bytes: int | None
    # All the output tokens, those of failed episodes too, over the episodes that were solved.
    tokens_per_solved: float | None
    # Output tokens a second, over all the episodes that ran at once.
    throughput: float | None
    # Seconds for one reply.
    latency_median: float | None
    latency_p95: float | None


def cost(run: Run) -> Cost:
    scored = [episode for episode in run.facts if episode.scored]
    tokens = sum(episode.completion_tokens for episode in scored)
    solved = sum(episode.success for episode in scored)
    replies = [seconds for episode in scored for seconds in episode.reply_seconds]
    busy = _busy_seconds(run)
    return Cost(
        run.manifest.weights.checkpoint_bytes if run.manifest else None,
        tokens / solved if tokens and solved and all(each.kind != "replay" for each in scored) else None,
        tokens / busy if tokens and busy else None,
        float(np.median(replies)) if replies else None,
        float(np.quantile(replies, 0.95)) if replies else None,
    )


def _busy_seconds(run: Run) -> float:
    """Return the time in which any episode was under way, so that a pause before a resume does not count."""
    spans = sorted(
        (episode.started_at, episode.started_at + episode.seconds)
        for episode in run.facts
        if episode.started_at is not None and episode.seconds
    )
    total, reached = 0.0, -np.inf
    for start, end in spans:
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
