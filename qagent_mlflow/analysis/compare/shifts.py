"""Changes that no single mean shows: flipped tasks, moves between solve paths, and new kinds of failure."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.compare.differences import ALPHA, HypothesisTest
from qagent_mlflow.analysis.facts import EpisodeFacts
from qagent_mlflow.analysis.measures.coding import SolvePath
from qagent_mlflow.analysis.paired import Paired, RunEpisodes, task_means
from qagent_mlflow.analysis.scenarios import scenario_means
from qagent_mlflow.analysis.stats.profile import profile_shift
from qagent_mlflow.analysis.stats.signflip import Floats
from qagent_mlflow.episode import Channel, Termination

WRONG_OUTCOME = "wrong_outcome"


@dataclass(frozen=True)
class Flips:
    """How many tasks flip between one trial of each run, on average over the choice of trials."""

    lost: float
    gained: float
    # The same, each way, between two of the baseline's own trials. None with one trial.
    noise: float | None


@dataclass
class FailureShare(HypothesisTest):
    kind: str
    baseline: float
    candidate: float


@dataclass(frozen=True)
class SignatureCounts:
    channel: Channel
    tool: str | None
    message: str
    baseline: int
    candidate: int


@dataclass(frozen=True)
class Signatures:
    """The agent's error signatures in the two runs."""

    counts: list[SignatureCounts]
    # Spearman's. None with fewer than three signatures, or if a run has them all equally often.
    rank_correlation: float | None
    # The share of the candidate's errors whose signature the baseline never has.
    novel_share: float | None


def flips(paired: Paired) -> Flips:
    before, after = task_means(paired.baseline["success"]), task_means(paired.candidate["success"])
    trials = np.isfinite(paired.baseline["success"]).sum(axis=1)
    noise = None
    if (several := trials > 1).any():
        chances = (before * (1 - before) * trials)[several] / (trials[several] - 1)
        noise = float(chances.mean() * len(before))
    return Flips(float(before @ (1 - after)), float((1 - before) @ after), noise)


def path_moves(paired: Paired) -> dict[SolvePath, dict[SolvePath, int]]:
    """Count episodes by the baseline's solve path, and then by the candidate's on the same task and trial."""
    if "path/one_shot" not in paired.measures:
        return {}
    moves = Counter[tuple[SolvePath, SolvePath]]()
    for trials in zip(paired.baseline_episodes.by_task, paired.candidate_episodes.by_task, strict=True):
        for baseline, candidate in zip(*trials, strict=False):
            if baseline.scored and candidate.scored:
                moves[_path(baseline), _path(candidate)] += 1
    return {old: {new: moves[old, new] for new in SolvePath} for old in SolvePath}


def _path(episode: EpisodeFacts) -> SolvePath:
    return next(path for path in SolvePath if episode[f"path/{path}"])


def failure_kind(episode: EpisodeFacts) -> str | None:
    """Return a program's verdict, or else why the episode ended. None for one that did not fail."""
    if episode.success or not episode.scored:
        return None
    if episode.verdict:
        return episode.verdict.value
    in_order = episode.termination in (Termination.AGENT_STOP, Termination.USER_STOP)
    return WRONG_OUTCOME if in_order else episode.termination.value


def failure_profile(paired: Paired) -> list[FailureShare]:
    """Return each kind's share of the failures. Empty unless both runs have some."""
    runs = paired.baseline_episodes, paired.candidate_episodes
    kinds = sorted({kind for run in runs for episode in run.scored if (kind := failure_kind(episode))})
    baseline, candidate = (scenario_means(_failures(run, kinds), paired.task_scenarios) for run in runs)
    if not (baseline.any() and candidate.any()):
        return []
    before, after = baseline.sum(axis=0) / baseline.sum(), candidate.sum(axis=0) / candidate.sum()
    member = (paired, "failures") if len(kinds) > 1 and (baseline != candidate).any() else None
    return [
        FailureShare(float(p), member, kind, float(old), float(new))
        for p, kind, old, new in zip(
            profile_shift(baseline, candidate, ALPHA), kinds, before, after, strict=True
        )
    ]


def _failures(run: RunEpisodes, kinds: list[str]) -> Floats:
    table = np.zeros((len(run.by_task), len(kinds)))
    for row, episodes in enumerate(run.by_task):
        scored = [episode for episode in episodes if episode.scored]
        for kind in filter(None, map(failure_kind, scored)):
            table[row, kinds.index(kind)] += 1 / len(scored)
    return table


def compare_signatures(paired: Paired) -> Signatures:
    baseline, candidate = (
        Counter(
            key for episode in arm.scored for key in episode.signatures if key[0] is not Channel.USER_SIDE
        )
        for arm in (paired.baseline_episodes, paired.candidate_episodes)
    )
    keys = sorted(baseline | candidate, key=lambda key: (-baseline[key] - candidate[key], str(key)))
    counts = [SignatureCounts(*key, baseline[key], candidate[key]) for key in keys]
    before = [signature.baseline for signature in counts]
    after = [signature.candidate for signature in counts]
    ranked = len(counts) > 2 and len(set(before)) > 1 and len(set(after)) > 1
    novel = sum(signature.candidate for signature in counts if not signature.baseline)
    return Signatures(
        counts,
        float(np.corrcoef(_ranks(before), _ranks(after))[0, 1]) if ranked else None,
        novel / candidate.total() if candidate else None,
    )


def _ranks(counts: list[int]) -> Floats:
    """Return ranks in which ties share their mean. Importing scipy.stats for this would take 40 MB."""
    ordered = np.sort(counts)
    return (np.searchsorted(ordered, counts, "left") + np.searchsorted(ordered, counts, "right")) / 2
