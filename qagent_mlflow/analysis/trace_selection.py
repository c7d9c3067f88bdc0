"""Selects the episodes to log as traces: a sample that stands for the whole runs, and those that differ."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.facts import EpisodeFacts
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.io.hashing import content_hash

Key = tuple[str, str, int]

# Beside success, a sample should match these, though they matter less. Each is scaled by its own spread.
_MINOR_MEASURES = ("errors/all", "output_tokens")
_MINOR_WEIGHT = 0.05


@dataclass(frozen=True)
class DifferingEpisode:
    candidate_name: str
    baseline: EpisodeFacts
    candidate: EpisodeFacts

    @property
    def change(self) -> str:
        """What became of the baseline's episode in the candidate."""
        if self.baseline.success != self.candidate.success:
            return "lost" if self.baseline.success else "gained"
        return "more errors" if self.candidate["errors/all"] > self.baseline["errors/all"] else "fewer errors"


def representative_sample(runs: Sequence[Run], count: int, kept: Collection[Key] = ()) -> set[Key]:
    """Return episodes over which each run's success, and its change from the first run's, are as in all.

    MLflow's views average over whatever traces a run has. A random sample of 20 would be about 10 points off,
    so each next episode is the one that keeps the sample's totals nearest to their share of the whole.
    Episodes that every run played come first, so that each trace has partners. The sample begins with
    those in `kept`, which count toward `count` only if every run played them.
    """
    scored = [{episode.key: episode for episode in run.facts if episode.scored} for run in runs]
    # Among equals the hash decides, so that no task is preferred for its name.
    keys = sorted(set[Key]().union(*scored), key=content_hash)
    if len(keys) <= count:
        return set(keys)
    success = [_centred(run, keys, "success") for run in scored]
    minor = [_centred(run, keys, measure) for run in scored for measure in _MINOR_MEASURES]
    suites = [np.array([key[0] == suite for key in keys]) for suite in sorted({key[0] for key in keys})]
    deviations = np.column_stack(
        [
            *success,
            *(column - success[0] for column in success[1:]),
            *(column - column.mean() for column in suites),
            *(_MINOR_WEIGHT * column / (column.std() or 1) for column in minor),
        ]
    )
    gaps = _gaps(scored, keys)
    free = np.array([key not in kept for key in keys])
    total = deviations[~free].sum(axis=0)
    # Where too few episodes are shared, the next most complete ones have to count.
    is_wanted = gaps <= np.sort(gaps)[count - 1]
    for _ in range(count - (is_wanted & ~free).sum()):
        allowed = free & (gaps == gaps[free].min())
        best = np.where(allowed, np.square(total + deviations).sum(axis=1), np.inf).argmin()
        total, free[best] = total + deviations[best], False
    return {key for key, left in zip(keys, free, strict=True) if not left}


def differing_episodes(baseline: Run, candidates: Sequence[Run]) -> list[DifferingEpisode]:
    """Return the episodes whose outcome a candidate changed, and then those whose errors it changed.

    Among equals, candidates and suites take turns, and every task comes before any task's second trial.
    """
    references = {episode.key: episode for episode in baseline.facts if episode.scored}
    ranked = []
    turns = Counter[tuple[object, ...]]()
    for run in candidates:
        for played in sorted(
            (episode for episode in run.facts if episode.scored), key=lambda episode: episode.key
        ):
            reference = references.get(played.key)
            if not reference or reference.task_hash != played.task_hash:
                continue
            same_outcome = reference.success == played.success
            if not same_outcome or reference["errors/all"] != played["errors/all"]:
                group = run.name, same_outcome, played.suite
                repeat = turns[*group, played.task_id]
                rank = same_outcome, repeat, turns[*group, repeat]
                ranked.append((rank, DifferingEpisode(run.name, reference, played)))
                turns.update([(*group, played.task_id), (*group, repeat)])
    return [episode for _, episode in sorted(ranked, key=lambda entry: entry[0])]


def first_differences(found: Sequence[DifferingEpisode], count: int) -> list[DifferingEpisode]:
    """Return the first `count` of them, but at least one of each candidate."""
    firsts: dict[str, DifferingEpisode] = {}
    others = []
    for pair in found:
        if firsts.setdefault(pair.candidate_name, pair) is not pair:
            others.append(pair)
    return [*firsts.values(), *others[: max(count - len(firsts), 0)]]


def _gaps(runs: Sequence[dict[Key, EpisodeFacts]], keys: Sequence[Key]) -> Floats:
    """Count, for each episode, the runs that played its suite and lack it."""
    gaps = np.zeros(len(keys))
    for run in runs:
        suites = {key[0] for key in run}
        gaps += [key[0] in suites and key not in run for key in keys]
    return gaps


def _centred(run: dict[Key, EpisodeFacts], keys: Sequence[Key], measure: str) -> Floats:
    """Return each episode's value less the run's mean. An episode that the run lacks counts as 0."""
    mean = np.mean([episode[measure] for episode in run.values()] or [0])
    return np.array([run[key][measure] - mean if key in run else 0.0 for key in keys])
