"""Counts how often one baseline run has judged candidates, from the tags of sweeps' and gates' runs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.tracking.store import COMMAND_TAG, runs_tagged

_BASELINE_TAG, _CANDIDATES_TAG = "qagent.baseline_fingerprint", "qagent.candidate_fingerprints"


def use_tags(baseline: Run, candidates: Sequence[Run]) -> dict[str, str]:
    """Return the tags for the MLflow run that judges these candidates."""
    played = {_fingerprint(run): _started(run) for run in candidates}
    return {_BASELINE_TAG: baseline_fingerprint(baseline), _CANDIDATES_TAG: json.dumps(played)}


def with_earlier_candidates(decision: Decision, near: Iterable[str | None]) -> Decision:
    return replace(
        decision, earlier_candidates=_earlier_candidates(decision.baseline, decision.candidate, near)
    )


def _earlier_candidates(baseline: Run, candidate: Run, near: Iterable[str | None]) -> int:
    """Count the candidates that were played before this one, and judged against the same baseline.

    Those of its own sweep are left out, since the gate corrects for them. `near` has the ids of the runs
    whose experiments are searched.
    """
    own, judged = _fingerprint(candidate), dict[str, float]()
    together = {own}
    for run in runs_tagged(_BASELINE_TAG, baseline_fingerprint(baseline), near):
        played = json.loads(run.data.tags.get(_CANDIDATES_TAG, "{}"))
        judged |= played
        if own in played and run.data.tags.get(COMMAND_TAG) in ("sweep", "search"):
            together |= played.keys()
    started = _started(candidate) or float("inf")
    return sum(key not in together and moment <= started for key, moment in judged.items())


def baseline_fingerprint(run: Run) -> str:
    """An extension shares the luck of the run that it extends, so the two count as one baseline."""
    return (run.manifest and run.manifest.extends) or _fingerprint(run)


def _fingerprint(run: Run) -> str:
    """Identify a run by its episodes, so that a copy of it in another folder or MLflow run is the same."""
    # The store's copy of a private episode has no text, so the replies count only where there is no time.
    episodes = (
        (*episode.key, episode.success, str(episode.started_at or episode.replies_hash))
        for episode in run.facts
    )
    return content_hash(sorted(episodes))[:16]


def _started(run: Run) -> float:
    return min((episode.started_at for episode in run.facts if episode.started_at), default=0)
