"""Checks that moving an alias is safe, records the move, and says how to undo it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.weakening import weakenings
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import Weights
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.download import read_artifact
from qagent_mlflow.tracking.registry import Version
from qagent_mlflow.tracking.store import existing_run
from qagent_mlflow.workflows.common.versions import tags
from qagent_mlflow.workflows.common.versions.registering import REFERENCE, quantized_part

GATE_FILE, POLICY_FILE = "gate.json", "policy.json"
_MOST_NAMED = 5


@dataclass(frozen=True)
class Promotion:
    """What a verdict means for the model's aliases."""

    # The alias that the version gets or keeps, and the version that held it before.
    alias: str | None = None
    previous: str | None = None
    # The shell command that moves the alias back.
    rollback: str | None = None
    warnings: list[str] = field(default_factory=list)
    # False if the version has the alias already.
    moves: bool = False


def check_reference(version: Version, weights: Weights, run: Run, alias: str | None) -> None:
    """Refuse to make a quantized version the reference. `run` is its evaluation, of these `weights`."""
    if (alias or "").lower() != REFERENCE:
        return
    served = tags.served_by(version)
    part = (
        "weights"
        if weights.is_quantized or tags.has_quantized_weights(version)
        else quantized_part(run.manifest)
    )
    if part := part or ("KV cache" if served and served.kv_cache else None):
        raise InputError(
            f"{version.uri} cannot be @{alias}, because of its quantized {part}. Every later gate would "
            "compare with it, so small losses could add up unnoticed. Use another alias, such as champion."
        )


def plan_promotion(decision: Decision, version: Version, alias: str | None) -> Promotion:
    aliases = registry.aliases_of(version.name)
    if decision.verdict is GateVerdict.FAIL:
        held = [name for name, number in aliases.items() if number == version.number]
        return Promotion(warnings=[_still_holds(version, name) for name in held])
    if not alias or decision.verdict is not GateVerdict.PASS:
        return Promotion()
    holder = aliases.get(alias)
    if holder == version.number:
        previous, stored = version.tag(tags.PREVIOUS + alias), version.tag(tags.PROMOTION_WARNINGS + alias)
        warnings = stored.split("\n") if stored else []
    else:
        previous, warnings = holder, list(_warnings(decision, version, alias, holder))
    if not previous:
        return Promotion(alias, warnings=warnings, moves=holder != version.number)
    rollback = registry.alias_command(version.name, alias, previous)
    return Promotion(
        alias, f"models:/{version.name}/{previous}", rollback, warnings, holder != version.number
    )


def promote(version: Version, promotion: Promotion, gate_run: str) -> None:
    """Move the alias. The tags come first, so that an alias never moves without its record."""
    if not (promotion.moves and (alias := promotion.alias)):
        return
    record = {
        tags.PROMOTED_BY + alias: gate_run,
        tags.PREVIOUS + alias: promotion.previous and promotion.previous.rpartition("/")[2],
        tags.PROMOTION_WARNINGS + alias: "\n".join(promotion.warnings),
    }
    registry.set_tags(version, record)
    registry.set_alias(version, alias)


def _still_holds(version: Version, alias: str) -> str:
    warning = f"{version.uri} fails the gate, but still holds @{alias}."
    if not (previous := version.tag(tags.PREVIOUS + alias)):
        return warning
    command = registry.alias_command(version.name, alias, previous)
    return f"{warning} To go back to version {previous}: {command}"


def _warnings(decision: Decision, version: Version, alias: str, holder: str | None) -> Iterator[str]:
    if part := quantized_part(decision.baseline.manifest):
        yield (
            f"@{alias} was moved after a comparison with {decision.baseline.name}, which has quantized "
            f"{part}. The loss against full precision can be larger than the policy's margins."
        )
    manifest = decision.candidate.manifest
    if alias.lower() == REFERENCE and not (manifest and manifest.weights.spec.bits):
        yield f"Nothing records that {version.uri} has full precision, as @{alias} should."
    if not holder:
        return
    replaced = registry.find_version(f"models:/{version.name}/{holder}")
    if not (earlier := _promoting_decision(replaced, alias)):
        if replaced.tag(tags.POLICY_HASH) not in (None, decision.policy.hash):
            yield (
                f"Version {holder} passed under a different policy. Its gate run no longer exists, so "
                "qagent cannot tell whether this policy is weaker."
            )
        return
    document, policy = earlier
    suites = {each.suite: each.kind for each in decision.evidence}
    if missing := sorted({each["suite"] for each in document["checks"] if each["measure"]} - suites.keys()):
        yield (
            f"@{alias} was moved after a gate on fewer suites than version {holder} passed. This gate left "
            f"out {', '.join(missing)}."
        )
    if found := list(weakenings(policy, decision.policy.meaning(), suites)):
        more = f"; and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
        named = "; ".join(found[:_MOST_NAMED])
        yield f"@{alias} was moved under a weaker policy than version {holder} passed: {named}{more}."


def _promoting_decision(version: Version, alias: str) -> tuple[Any, Any] | None:
    """Return the gate's document and the policy that gave the version its alias, or else its latest ones."""
    if not (run := existing_run(version.tag(tags.PROMOTED_BY + alias) or version.tag(tags.GATE_RUN))):
        return None
    document, policy = (
        read_artifact(run.info.run_id, name, lambda file: json.loads(file.read_bytes()))
        for name in (GATE_FILE, POLICY_FILE)
    )
    return (document, policy) if document and policy else None
