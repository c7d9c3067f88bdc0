"""Measures what a run costs to serve. A figure is None if the run did not record it."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.suite_kinds import KINDS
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
    are_whole_tasks = all(KINDS[episode.kind].is_solved_or_failed for episode in scored)
    busy = _busy_seconds(run)
    serving = _serving(run)
    return Cost(
        run.manifest.weights.checkpoint_bytes if run.manifest else None,
        tokens / solved if tokens and solved and are_whole_tasks else None,
        tokens / busy if tokens and busy else None,
        float(np.median(replies)) if replies else None,
        float(np.quantile(replies, 0.95)) if replies else None,
        serving.memory_bytes,
        serving.memory_kind,
    )


# The share of the CPUs that other programs may have used while a model ran on them.
_MOST_OTHER_LOAD = 0.25


class Obstacle(Enum):
    NO_MANIFEST = auto()
    UNPACKED_WEIGHTS = auto()
    OTHER_EPISODES = auto()
    ONE_ENDPOINT = auto()
    OTHER_DEVICES = auto()
    OTHER_PROCESSORS = auto()
    BUSY_MACHINE = auto()
    OTHER_CONCURRENCY = auto()
    UNKNOWN_CONCURRENCY = auto()


@dataclass(frozen=True)
class NotComparable:
    obstacle: Obstacle
    # The two runs' values, where the obstacle is a difference.
    baseline: str | int | None = None
    candidate: str | int | None = None


def why_not_comparable(baseline: Run, candidate: Run) -> NotComparable | None:
    """Return why two runs' speeds and memory cannot be set side by side, or None if they can."""
    if not (baseline.manifest and candidate.manifest):
        return NotComparable(Obstacle.NO_MANIFEST)
    if _runs_unpacked(baseline.manifest) or _runs_unpacked(candidate.manifest):
        return NotComparable(Obstacle.UNPACKED_WEIGHTS)
    # With --limit auto, each run's episodes are a fair sample of the same tasks.
    is_sample = (
        candidate.manifest.orders and candidate.manifest.orders.keys() == baseline.manifest.suites.keys()
    )
    if not is_sample and {one.key for one in baseline.facts} != {one.key for one in candidate.facts}:
        return NotComparable(Obstacle.OTHER_EPISODES)
    first, second = baseline.manifest.engine, candidate.manifest.engine
    if first.is_endpoint != second.is_endpoint:
        return NotComparable(Obstacle.ONE_ENDPOINT)
    if first.device != second.device:
        return NotComparable(Obstacle.OTHER_DEVICES, first.device, second.device)
    processors = _serving(baseline).processors, _serving(candidate).processors
    if first.device == "cpu" and all(processors) and processors[0] != processors[1]:
        return NotComparable(Obstacle.OTHER_PROCESSORS, *processors)
    loads = _serving(baseline).other_load, _serving(candidate).other_load
    if first.device == "cpu" and any(load is None or load > _MOST_OTHER_LOAD for load in loads):
        return NotComparable(Obstacle.BUSY_MACHINE)
    # A limit above the number of episodes was never reached.
    before, after = (min(_serving(run).concurrency or 0, len(run.facts)) for run in (baseline, candidate))
    if before and after:
        return NotComparable(Obstacle.OTHER_CONCURRENCY, before, after) if before != after else None
    is_one_sweep = baseline.origin and baseline.origin == candidate.origin
    if before or after or not is_one_sweep:
        return NotComparable(Obstacle.UNKNOWN_CONCURRENCY)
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
