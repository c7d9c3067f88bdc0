"""Logs a gate's decision as an MLflow run. The same decision on a version is logged only once."""

import hashlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

from qagent_mlflow._version import __version__
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.registry import tags
from qagent_mlflow.registry.promotion import GATE_FILE, POLICY_FILE
from qagent_mlflow.report import gate as report
from qagent_mlflow.store.baseline_uses import use_tags
from qagent_mlflow.tracking import links, results
from qagent_mlflow.tracking.mlflow_run import is_under_mlflow_run
from qagent_mlflow.tracking.registry import Version
from qagent_mlflow.tracking.store import TrackedRun, active_run, experiment_of, finished_run
from qagent_mlflow.workflows.gate.result import Gate

_DECISION_TAG = "qagent.decision"


def verdict_tags(decision: Decision) -> dict[str, str]:
    return {
        tags.VERDICT: decision.verdict.value,
        tags.POLICY_HASH: decision.policy.hash,
        tags.BASELINE: decision.baseline.name,
    }


def log_gate(result: Gate, version: Version | None) -> tuple[Gate, TrackedRun]:
    """Return the result with its run, and the run that first logged this decision."""
    key = _key(result.decision, version)
    first = finished_run(version.tag(tags.GATE_RUN)) if version else None
    if first and first.data.tags.get(_DECISION_TAG) != key:
        first = None
    # `mlflow run` has made a run already, which must not stay empty.
    run = _log(result, key, version) if not first or is_under_mlflow_run() else first
    return replace(result, run_id=run.info.run_id, view=links.view_of(run)), first or run


def _log(result: Gate, key: str, version: Version | None) -> TrackedRun:
    decision = result.decision
    markdown = report.markdown(decision, result.release)
    experiment = experiment_of(version.run_id) if version and not is_under_mlflow_run() else None
    with active_run(f"gate {decision.candidate.name}", experiment) as run:
        own = {_DECISION_TAG: key} | ({"qagent.version": version.uri} if version else {})
        results.set_tags(verdict_tags(decision) | use_tags(decision.baseline, [decision.candidate]) | own)
        results.log_texts(
            {
                GATE_FILE: json.dumps(report.document(decision), indent=2),
                "gate.md": markdown,
                "junit.xml": report.junit(decision),
                POLICY_FILE: json.dumps(decision.policy.meaning(), indent=2),
            }
        )
        with tempfile.TemporaryDirectory() as folder:
            result.conclusion.log(Path(folder), markdown)
    return run


def _key(decision: Decision, version: Version | None) -> str:
    """Hash the gate's inputs."""
    digest = hashlib.sha256(
        repr([__version__, decision.policy.hash, decision.verdict, version and version.uri]).encode()
    )
    for run in (decision.baseline, decision.candidate):
        digest.update(run.name.encode())
        for episode in run.episodes:
            digest.update(episode.to_json().encode())
    return digest.hexdigest()
