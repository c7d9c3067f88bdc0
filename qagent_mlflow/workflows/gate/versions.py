"""Gates a registered version: checks that the run is evidence for it, tags it, and moves an alias to it."""

from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError, RunError, StoreError
from qagent_mlflow.io.output_folder import REPORT_FILE
from qagent_mlflow.manifest import Weights
from qagent_mlflow.precision.declarations import normalize_checkpoint_name, with_declared_checkpoint
from qagent_mlflow.registry import tags
from qagent_mlflow.registry.evidence import check_evidence
from qagent_mlflow.registry.promotion import Promotion, check_reference, plan_promotion, promote
from qagent_mlflow.registry.registering import earlier_attempts
from qagent_mlflow.role import Role
from qagent_mlflow.store.policies import judge_stored, policy_for
from qagent_mlflow.store.sources import Source, is_version, load_runs, run_id_of
from qagent_mlflow.tracking import links, registry
from qagent_mlflow.workflows.gate.gate_run import log_gate, verdict_tags
from qagent_mlflow.workflows.gate.result import Gate, completed
from qagent_mlflow.workflows.pages import describe_versions


class VersionGate:
    def __init__(self, uri: str, alias: str | None, checkpoint: str | None) -> None:
        if alias:
            registry.check_alias(alias)
        # An alias is read once, so that the version that is judged is the one that is tagged.
        self._version = registry.find_version(uri)
        self._alias, self._checkpoint = alias, checkpoint
        self._promotion = Promotion()
        self._repeats_promotion = False

    def decide(
        self,
        baseline: Source,
        evidence: Source | None,
        policy_file: str | Path | None,
        error_rules: str | Path | None,
    ) -> Gate:
        """`evidence` is a run of the version other than its own. Nothing is written yet."""
        version = self._version
        if is_version(baseline):
            baseline = registry.find_version(str(baseline)).uri
        is_own_run = not (evidence or self._checkpoint)
        source = evidence or (self._checkpoint and version.run_id) or version.uri
        reference, candidate = load_runs([baseline, source], error_rules)
        reference, candidate = _named_by(reference, baseline), _named_by(candidate, source)
        self._check_evidence(candidate, is_own_run=is_own_run)
        is_itself = (
            not isinstance(baseline, Run) and bool(version.run_id) and run_id_of(baseline) == version.run_id
        )
        policy = policy_for(policy_file, reference, [candidate])
        if is_itself:
            self._check_repeats_promotion(policy)
        elif reference.has_same_episodes(candidate):
            raise InputError(
                f"The baseline holds the episodes of {version.uri} itself. Give the full-precision reference."
            )
        extensions = earlier_attempts(version, candidate.manifest, policy.settings.min_tasks)
        decision = judge_stored(reference, candidate, policy, extensions=extensions, is_itself=is_itself)
        decision = completed(decision, [baseline, version.run_id, source])
        self._promotion = plan_promotion(decision, version, self._alias)
        return Gate(decision, warnings=self._promotion.warnings)

    def record(self, result: Gate) -> Gate:
        """Log the decision, tag the version, and move the alias if it passed."""
        version, promotion = self._version, self._promotion
        result = replace(
            result, version=version.uri, previous=promotion.previous, rollback=promotion.rollback
        )
        if self._repeats_promotion:
            return replace(result, promoted=self._alias)
        try:
            result, run = log_gate(result, version)
            report = links.to_store(links.artifact_page(run, REPORT_FILE))
            own = {"qagent.report": report, tags.GATE_RUN: run.info.run_id}
            registry.set_tags(version, verdict_tags(result.decision) | own)
            describe_versions(run, result.release, {result.decision.candidate.name: version})
        except StoreError as error:
            raise RunError(
                f"The verdict was {result.verdict}, and this command has moved no alias. {error}"
            ) from None
        try:
            promote(version, promotion, run.info.run_id)
        except RunError as error:
            raise RunError(f"The verdict was {result.verdict}. {error}") from None
        return replace(result, promoted=promotion.alias)

    def _check_evidence(self, run: Run, *, is_own_run: bool) -> None:
        """Refuse a run that is no evidence for the version, and an alias that the version may not have."""
        if run.role is Role.CONTROL:
            raise InputError(
                f"{run.name} is a sweep's control, which is no evidence for a version. Name a candidate."
            )
        weights = run.manifest.weights if run.manifest else Weights(model=run.name)
        if self._checkpoint and weights.checkpoint:
            raise InputError(
                f"{run.name} records its own weights, {weights.checkpoint}. Leave out --checkpoint."
            )
        if self._checkpoint:
            weights = with_declared_checkpoint(weights, normalize_checkpoint_name(self._checkpoint))
        # A version's own run was checked as it was loaded.
        if not is_own_run:
            check_evidence(self._version, weights, run)
        check_reference(self._version, weights, run, self._alias)

    def _check_repeats_promotion(self, policy: Policy) -> None:
        """Allow `gate @champion N --promote champion` to be repeated after the alias has moved to N.

        Any other comparison of a version with itself is a mistake, and could only pass.
        """
        version = self._version
        has_alias = self._alias and registry.aliases_of(version.name).get(self._alias) == version.number
        has_passed = version.tag(tags.VERDICT) == GateVerdict.PASS
        has_same_policy = version.tag(tags.POLICY_HASH) == policy.hash
        if not (has_alias and has_passed and has_same_policy):
            raise InputError(f"The baseline is {version.uri} itself. Give the full-precision reference.")
        self._repeats_promotion = True


def _named_by(run: Run, source: Source) -> Run:
    """Let a next step name a version as a version, so that its result is registered in the same model."""
    if run.origin and is_version(source):
        return replace(run, origin=replace(run.origin, source=str(source)))
    return run
