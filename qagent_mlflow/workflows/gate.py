"""`qagent gate`: the decision, its files, and what follows from it in the registry."""

import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from qagent_mlflow._version import __version__
from qagent_mlflow.analysis.gate.checks import Check, GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision, decide
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.writing import write_output
from qagent_mlflow.manifest import Weights
from qagent_mlflow.report import gate as report
from qagent_mlflow.report.release import Release, release_of_decision
from qagent_mlflow.role import Role
from qagent_mlflow.workflows.common.gate_inputs import history_in_sweep
from qagent_mlflow.workflows.common.sources import Source, as_run_id, is_version
from qagent_mlflow.workflows.compare import REPORT_FILE, load_runs, log_comparison, save_report

if TYPE_CHECKING:
    from qagent_mlflow.tracking.registry import Version
    from qagent_mlflow.workflows.common.versions.promotion import Promotion

_DECISION_TAG = "qagent.decision"


@dataclass(frozen=True)
class Gate:
    decision: Decision
    # The version that was tagged, and the alias that it now has because of this decision.
    version: str | None = None
    promoted: str | None = None
    run_id: str | None = None
    how_to_view: list[str] = field(default_factory=list)
    # The version that held that alias before, and the shell command that moves the alias back to it.
    previous: str | None = None
    rollback: str | None = None
    # About the model's aliases. The decision has warnings of its own.
    warnings: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> GateVerdict:
        return self.decision.verdict

    @cached_property
    def release(self) -> Release:
        return release_of_decision(self.decision, notes=self.warnings)

    @property
    def checks(self) -> list[Check]:
        return self.decision.checks


def gate(
    baseline: Source,
    candidate: Source,
    *,
    policy: str | Path | None = None,
    version: str | None = None,
    promote: str | None = None,
    checkpoint: str | None = None,
    error_rules: str | Path | None = None,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
    html: str | Path | None = None,
) -> Gate:
    """Gate a candidate. If the candidate or `version` is a registered version, it is tagged with the verdict.

    `checkpoint` declares the weights behind a candidate that was an endpoint.
    """
    rules = load_policy(policy)
    if version and is_version(candidate):
        raise InputError("The candidate is a version already. Leave out --version.")
    target = str(candidate) if is_version(candidate) else version
    if (promote or checkpoint) and not target:
        raise InputError(
            f"--{'promote' if promote else 'checkpoint'} needs a registered version. "
            "Give models:/NAME/NUMBER as the candidate, or as --version."
        )
    found = _find(target, promote) if target else None
    # An alias is read once, so that the version that is judged is the one that is tagged.
    reference = _find(str(baseline), None) if is_version(baseline) else None
    itself = _is_itself(reference or baseline, found, promote, rules.hash)
    if found and not version:
        candidate = (checkpoint and found.run_id) or found.uri
    ours, theirs = load_runs([reference.uri if reference else baseline, candidate], error_rules)
    if found and theirs.role is Role.CONTROL:
        raise InputError(
            f"{theirs.name} is a sweep's control, which is no evidence for a version. Name a candidate."
        )
    if found:
        _check_version(found, theirs, checkpoint, promote, is_own_run=not (version or checkpoint))
    if found and not itself and ours.facts == theirs.facts and ours.episodes == theirs.episodes:
        raise InputError(
            f"The baseline holds the episodes of {found.uri} itself. Give the full-precision reference."
        )
    attempts = _earlier_attempts(found, theirs, rules.settings.min_tasks)
    if not (found or isinstance(candidate, Run)):
        attempts = history_in_sweep(candidate).extensions
    decision = decide(ours, theirs, rules, extensions=attempts, is_itself=itself)
    decision = _with_earlier_candidates(decision, [reference or baseline, found, candidate])
    if not decision.evidence:
        raise InputError(
            f"{ours.name} and {theirs.name} share no task. Tasks pair by suite, id and content, "
            "so run both with the same --tasks, --seed and --data."
        )
    promotion = _plan_promotion(decision, found, promote) if found else None
    release = release_of_decision(decision, notes=promotion.warnings if promotion else ())
    # Before the registry, so that a bad path leaves it as it was.
    if junit:
        write_output(Path(junit), report.junit(decision))
    if markdown:
        write_output(Path(markdown), report.markdown(decision, release))
    if html:
        save_report(decision.comparison, release, Path(html), to_share=True)
    if found and promotion and itself:
        return replace(_with_promotion(Gate(decision), found, promotion), promoted=promote)
    return (
        _record(decision, release, found, promotion)
        if found or "MLFLOW_RUN_ID" in os.environ
        else Gate(decision)
    )


def _find(uri: str, alias: str | None) -> "Version":
    from qagent_mlflow.tracking import registry

    if alias:
        registry.check_alias(alias)
    return registry.find_version(uri)


def _is_itself(
    baseline: "Version | Source", version: "Version | None", alias: str | None, policy_hash: str
) -> bool:
    """Return whether this repeats `gate @champion N --promote champion` after the alias moved to N.

    Any other comparison of a version with itself is a mistake, and could only pass.
    """
    if not version or isinstance(baseline, Run):
        return False
    from qagent_mlflow.tracking import registry
    from qagent_mlflow.tracking.store import few_retries
    from qagent_mlflow.workflows.common.versions.tags import POLICY_HASH, VERDICT

    run_id = as_run_id(baseline) if isinstance(baseline, str | Path) else baseline.run_id
    if baseline != version and not (run_id and run_id == version.run_id):
        return False
    with few_retries():
        promoted = alias and registry.aliases_of(version.name).get(alias) == version.number
    if not (promoted and (version.tag(VERDICT), version.tag(POLICY_HASH)) == (GateVerdict.PASS, policy_hash)):
        raise InputError(f"The baseline is {version.uri} itself. Give the full-precision reference.")
    return True


def _earlier_attempts(version: "Version | None", run: Run, least: int) -> int:
    if not version:
        return 0
    from qagent_mlflow.tracking.store import few_retries
    from qagent_mlflow.workflows.common.versions.registering import earlier_attempts

    with few_retries():
        return earlier_attempts(version, run, least)


def _with_earlier_candidates(decision: Decision, sources: Sequence["Version | Source | None"]) -> Decision:
    """Only a source in the store leads to the runs that used the baseline before."""
    near = [
        as_run_id(each) if isinstance(each, str | Path) else each.run_id
        for each in sources
        if each and not isinstance(each, Run)
    ]
    if not any(near):
        return decision
    from qagent_mlflow.tracking.store import few_retries
    from qagent_mlflow.workflows.common.baseline_uses import earlier_candidates

    with few_retries():
        count = earlier_candidates(decision.baseline, decision.candidate, near)
    return replace(decision, earlier_candidates=count)


def _check_version(
    version: "Version", run: Run, checkpoint: str | None, alias: str | None, *, is_own_run: bool
) -> None:
    """Refuse a run that is no evidence for the version, and an alias that the version may not have."""
    from qagent_mlflow.precision.declarations import normalize_checkpoint_name, with_declared_checkpoint
    from qagent_mlflow.workflows.common.versions.promotion import check_reference
    from qagent_mlflow.workflows.common.versions.registering import check_evidence

    weights = run.manifest.weights if run.manifest else Weights(model=run.name)
    if checkpoint and weights.checkpoint:
        raise InputError(f"{run.name} records its own weights, {weights.checkpoint}. Leave out --checkpoint.")
    if checkpoint:
        weights = with_declared_checkpoint(weights, normalize_checkpoint_name(checkpoint))
    # A version's own run was checked as it was loaded.
    if not is_own_run:
        check_evidence(version, weights, run)
    check_reference(version, weights, run, alias)


def _plan_promotion(decision: Decision, version: "Version", alias: str | None) -> "Promotion":
    from qagent_mlflow.tracking.store import few_retries
    from qagent_mlflow.workflows.common.versions.promotion import plan_promotion

    with few_retries():
        return plan_promotion(decision, version, alias)


def _record(
    decision: Decision, release: Release, version: "Version | None", promotion: "Promotion | None"
) -> Gate:
    from qagent_mlflow.tracking import links, registry, results
    from qagent_mlflow.tracking.store import active_run, experiment_of, finished_run, store_errors
    from qagent_mlflow.workflows.common.baseline_uses import use_tags
    from qagent_mlflow.workflows.common.versions import tags as version_tags
    from qagent_mlflow.workflows.common.versions.promotion import promote

    key = _key(decision, version)
    tags = {
        version_tags.VERDICT: decision.verdict.value,
        version_tags.POLICY_HASH: decision.policy.hash,
        version_tags.BASELINE: decision.baseline.name,
    }
    with store_errors(RunError, f"The verdict was {decision.verdict}, and no alias has moved. Run it again."):
        run = finished_run(version.tag(version_tags.GATE_RUN)) if version else None
        first = run if run and run.data.tags.get(_DECISION_TAG) == key else None
        if not (run := first) or "MLFLOW_RUN_ID" in os.environ:
            experiment = (
                experiment_of(version.run_id) if version and "MLFLOW_RUN_ID" not in os.environ else None
            )
            with active_run(f"gate {decision.candidate.name}", experiment) as run:
                results.set_tags(
                    tags
                    | use_tags(decision.baseline, [decision.candidate])
                    | {_DECISION_TAG: key}
                    | ({"qagent.version": version.uri} if version else {})
                )
                _log(decision, release)
        page = links.artifact_page(first or run, REPORT_FILE)
        result = Gate(decision, run_id=run.info.run_id, how_to_view=links.how_to_view(run, {"Report": page}))
        if not (version and promotion):
            return result
        gate_run = (first or run).info.run_id
        registry.set_tags(version, tags | {"qagent.report": page, version_tags.GATE_RUN: gate_run})
        promote(version, promotion, gate_run)
    return _with_promotion(result, version, promotion)


def _with_promotion(result: Gate, version: "Version", promotion: "Promotion") -> Gate:
    return replace(
        result,
        version=version.uri,
        promoted=promotion.alias,
        previous=promotion.previous,
        rollback=promotion.rollback,
        warnings=promotion.warnings,
    )


def _log(decision: Decision, release: Release) -> None:
    from qagent_mlflow.tracking import results
    from qagent_mlflow.workflows.common.versions.promotion import GATE_FILE, POLICY_FILE

    results.log_texts(
        {
            GATE_FILE: json.dumps(report.document(decision), indent=2),
            "gate.md": report.markdown(decision, release),
            "junit.xml": report.junit(decision),
            POLICY_FILE: json.dumps(decision.policy.meaning(), indent=2),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        log_comparison(decision.comparison, release, Path(folder))
    results.describe(report.markdown(decision, release))


def _key(decision: Decision, version: "Version | None") -> str:
    """Hash the gate's inputs, so that the same decision is logged only once."""
    digest = hashlib.sha256(
        repr([__version__, decision.policy.hash, decision.verdict, version and version.uri]).encode()
    )
    for run in (decision.baseline, decision.candidate):
        digest.update(run.name.encode())
        for episode in run.episodes:
            digest.update(episode.to_json().encode())
    return digest.hexdigest()
