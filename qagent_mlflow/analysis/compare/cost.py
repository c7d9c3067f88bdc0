"""Measures what a run costs to serve. A figure is None if the run did not record it."""

from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Manifest, Serving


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
    # As the manifest's Serving has them.
    memory_bytes: int | None = None
    memory_kind: str | None = None


def cost(run: Run) -> Cost:
    scored = [episode for episode in run.facts if episode.scored]
    tokens = sum(episode.completion_tokens for episode in scored)
    solved = sum(episode.success for episode in scored)
    replies = [seconds for episode in scored for seconds in episode.reply_seconds]
    busy = _busy_seconds(run)
    serving = _serving(run)
    return Cost(
        run.manifest.weights.checkpoint_bytes if run.manifest else None,
        tokens / solved if tokens and solved and all(each.kind != "replay" for each in scored) else None,
        tokens / busy if tokens and busy else None,
        float(np.median(replies)) if replies else None,
        float(np.quantile(replies, 0.95)) if replies else None,
        serving.memory_bytes,
        serving.memory_kind,
    )


def why_not_comparable(baseline: Run, candidate: Run) -> str | None:
    """Return why two runs' speeds and memory cannot be set side by side, as a clause. None if they can."""
    runs = baseline, candidate
    if not (baseline.manifest and candidate.manifest):
        return "a run without a manifest does not say what hardware or load it had"
    if any(_runs_unpacked(each) for each in (baseline.manifest, candidate.manifest)):
        return "transformers ran the quantized weights as dense floats, so it shows nothing of what they save"
    if {each.key for each in baseline.facts} != {each.key for each in candidate.facts}:
        return "the two runs did not play the same episodes"
    engines = baseline.manifest.engine, candidate.manifest.engine
    if engines[0].is_endpoint != engines[1].is_endpoint:
        return "one run used an endpoint, whose hardware is unknown"
    if engines[0].device != engines[1].device:
        return (
            f"the devices differ ({engines[1].device or 'unknown'} against {engines[0].device or 'unknown'})"
        )
    theirs, ours = (_serving(run).processors for run in runs)
    if engines[0].device == "cpu" and theirs and ours and theirs != ours:
        return f"the processors differ ({ours} against {theirs})"
    # A limit above the number of episodes was never reached.
    before, after = (min(_serving(run).concurrency or 0, len(run.facts)) for run in runs)
    if before and after and before != after:
        return (
            f"the candidate played {after} episodes at once and the baseline {before}; "
            "give both the same --concurrency"
        )
    is_one_sweep = baseline.origin and candidate.origin and baseline.origin.again == candidate.origin.again
    if not (before and after) and (before or after or not is_one_sweep):
        return "the runs do not both record how many episodes they played at once"
    return None


def _runs_unpacked(manifest: Manifest) -> bool:
    return manifest.engine.name == "transformers" and manifest.weights.is_quantized


def _serving(run: Run) -> Serving:
    return (run.manifest and run.manifest.serving) or Serving()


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
