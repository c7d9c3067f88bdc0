"""Checks that moving an alias is safe, records the move, and says how to undo it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.gate.weakening import weakenings
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError, StoreError
from qagent_mlflow.manifest import Weights
from qagent_mlflow.migrations import upgrade_policy_meaning
from qagent_mlflow.registry import tags
from qagent_mlflow.registry.registering import REFERENCE, quantized_part
from qagent_mlflow.report import promotion as wording
from qagent_mlflow.report.commands import alias_command
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.download import read_artifact
from qagent_mlflow.tracking.registry import AliasNotMoved, Version
from qagent_mlflow.tracking.store import existing_run

GATE_FILE, POLICY_FILE = "gate.json", "policy.json"


@dataclass(frozen=True)
class Promotion:
    """What a verdict means for the model's aliases."""

    # The alias that the version gets or keeps, and the version that held it before.
    alias: str | None = None
    previous: str | None = None
    # The shell command that moves the alias back.
    rollback: str | None = None
    warnings: list[str] = field(default_factory=list)
    # The number of the version that held the alias when the promotion was planned.
    holder: str | None = None


def check_reference(version: Version, weights: Weights, run: Run, alias: str | None) -> None:
    """Refuse to make a quantized version the reference. `run` is its evaluation, of these `weights`."""
    if (alias or "").lower() != REFERENCE:
        return
    served = tags.served_by(version)
    part = quantized_part(run.manifest)
    if weights.is_quantized or tags.has_quantized_weights(version):
        part = "weights"
    elif not part and served and served.kv_cache:
        part = "KV cache"
    if part:
        raise InputError(
            f"{version.uri} cannot be @{alias}, because of its quantized {part}. Every later gate would "
            "compare with it, so small losses could add up unnoticed. Use another alias, such as champion."
        )


def plan_promotion(decision: Decision, version: Version, alias: str | None) -> Promotion:
    aliases = registry.aliases_of(version.name)
    if decision.verdict is GateVerdict.FAIL:
        held = [name for name, number in aliases.items() if number == version.number]
        return Promotion(
            warnings=[
                wording.still_holds(version.name, version.number, name, version.tag(tags.PREVIOUS + name))
                for name in held
            ]
        )
    if not alias or decision.verdict is not GateVerdict.PASS:
        return Promotion()
    holder = aliases.get(alias)
    if holder == version.number:
        previous, stored = version.tag(tags.PREVIOUS + alias), version.tag(tags.PROMOTION_WARNINGS + alias)
        warnings = stored.split("\n") if stored else []
    else:
        previous, warnings = holder, list(_warnings(decision, version, alias, holder))
    if not previous:
        return Promotion(alias, warnings=warnings, holder=holder)
    rollback = alias_command(version.name, alias, previous)
    return Promotion(alias, f"models:/{version.name}/{previous}", rollback, warnings, holder)


def promote(version: Version, promotion: Promotion, gate_run: str) -> None:
    """Move the alias. The tags come first, so that an alias never moves without its record."""
    alias = promotion.alias
    if not alias:
        return
    record = {}
    if promotion.holder != version.number:
        record = {
            tags.PROMOTED_BY + alias: gate_run,
            tags.PREVIOUS + alias: promotion.holder,
            tags.PROMOTION_WARNINGS + alias: "\n".join(promotion.warnings),
        }
    try:
        registry.set_tags(version, record)
    except StoreError as error:
        raise AliasNotMoved(f"This command has not moved @{alias}. {error}") from None
    try:
        registry.move_alias(version, alias, promotion.holder)
    except AliasNotMoved:
        with suppress(StoreError):
            registry.set_tags(version, {key: version.tag(key) for key in record})
        raise


def _warnings(decision: Decision, version: Version, alias: str, holder: str | None) -> Iterator[str]:
    if part := quantized_part(decision.baseline.manifest):
        yield wording.quantized_baseline(alias, decision.baseline.name, part)
    manifest = decision.candidate.manifest
    if alias.lower() == REFERENCE and not (manifest and manifest.weights.spec.bits):
        yield wording.unknown_precision(version.uri, alias)
    if not holder:
        return
    replaced = registry.find_version(f"models:/{version.name}/{holder}")
    if not (earlier := _promoting_decision(replaced, alias)):
        if replaced.tag(tags.POLICY_HASH) not in (None, decision.policy.hash):
            yield wording.unknown_earlier_policy(holder)
        return
    document, policy = earlier
    suites = {paired.suite: paired.kind for paired in decision.evidence}
    earlier_suites = {check["suite"] for check in document["checks"] if check["measure"]}
    if missing := sorted(earlier_suites - suites.keys()):
        yield wording.fewer_suites(alias, holder, missing)
    if found := list(weakenings(upgrade_policy_meaning(policy), decision.policy.meaning(), suites)):
        yield wording.weaker_policy(alias, holder, found)


def _promoting_decision(version: Version, alias: str) -> tuple[Any, Any] | None:
    """Return the gate's document and the policy that gave the version its alias, or else its latest ones."""
    if not (run := existing_run(version.tag(tags.PROMOTED_BY + alias) or version.tag(tags.GATE_RUN))):
        return None
    document, policy = (
        read_artifact(run.info.run_id, name, lambda file: json.loads(file.read_bytes()))
        for name in (GATE_FILE, POLICY_FILE)
    )
    return (document, policy) if document and policy else None
