"""Checks that a run is evidence for a version: that it measured the stack which the version would serve."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from qagent_mlflow.analysis.manifest_diff import SettingChange, diff_manifests
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import MANIFEST_FILE
from qagent_mlflow.manifest import LOW_FLOAT_METHODS, Manifest, Weights, read_manifest
from qagent_mlflow.precision.declarations import address
from qagent_mlflow.registry import tags
from qagent_mlflow.registry.files import hashes_of
from qagent_mlflow.registry.stack import STACK_FILE, Stack, read_stack, stack_of_run
from qagent_mlflow.report.stack import part_name
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.download import read_artifact
from qagent_mlflow.tracking.registry import Version

_USE_OWN_RUN = "Give a run of the version's own stack, or register this run as a new version."
_TEMPLATE_FLAG = re.compile(r"--chat[-_]template([-_]file)?[ =]")
# A version is not served with these: they are an endpoint's name for it, the hardware, and a trait of the
# weights.
_NOT_SETTINGS = (
    "engine.served_model",
    "engine.device",
    "engine.settings.attention_backend",
    "engine.reasons",
)


def stack_of_version(version: Version) -> Stack | None:
    """Return None for a version that qagent did not register."""
    if tags.is_model(version):
        with tempfile.TemporaryDirectory() as scratch:
            return read_stack(registry.download_files(f"{version.uri}/{STACK_FILE}", Path(scratch)))
    # Bare weights have their stack only in their run.
    run_id = version.run_id if tags.served_by(version) else None
    if run_id and (manifest := read_artifact(run_id, MANIFEST_FILE, read_manifest)):
        return stack_of_run(manifest, run_id)
    return None


def check_own_run(version: Version, run: Run) -> None:
    """Refuse the run that a version is linked to if it is no longer the one that was registered."""
    if not tags.is_model(version):
        check_evidence(version, run.manifest.weights if run.manifest else None, run)
        return
    stack = stack_of_version(version)
    if not stack or stack.manifest != run.manifest:
        raise InputError(
            f"The run of {version.uri} has changed since the version was registered, so it is no evidence "
            "for it. Evaluate the model again, and register it as a new version."
        )


def check_evidence(version: Version, weights: Weights | None, run: Run) -> None:
    """Refuse a run that measured anything else than this version. `weights` are those that it measured."""
    if not weights or not weights.checkpoint:
        raise InputError(
            f"{run.name} does not say which weights it measured, so it is no evidence for {version.uri}. An "
            "endpoint does not reveal its weights. Declare them with --checkpoint."
        )
    refusal = f"{run.name} was not measured on {version.uri}"
    template = _check_weights(version, weights, refusal)
    if label := version.tag(tags.PRECISION):
        types = {tags.precision_of(version).load_type, weights.spec.load_type}
        made_on_load = types & set(LOW_FLOAT_METHODS) and not weights.quantization
        if len(types) > 1 and (None not in types or made_on_load):
            raise InputError(
                f"{refusal}: it ran as {weights.precision}, and the version runs as {label}. {_USE_OWN_RUN}"
            )
    if stack := stack_of_version(version):
        differences = list(_stack_differences(stack.manifest, run.manifest))
    else:
        differences = list(_differences_from_files(template, run.manifest))
    if differences:
        raise InputError(f"{refusal}: the weights are the same, but {'; '.join(differences)}. {_USE_OWN_RUN}")


def _check_weights(version: Version, weights: Weights, refusal: str) -> str | None:
    """Return the hash of the chat template in the version's files, if those had to be read."""
    place, digest, template = tags.weights_address(version), version.tag(tags.HASH), None
    if place == address(weights):
        return None
    if not digest and weights.checkpoint_hash:
        digest, template = hashes_of(version)
    if not digest or digest != weights.checkpoint_hash:
        raise InputError(
            f"{refusal}: its weights are {_named(weights.checkpoint_hash, address(weights))}, and the "
            f"version's are {_named(digest, place)}. Evaluate the version's own checkpoint."
        )
    return template


def _differences_from_files(template: str | None, run: Manifest | None) -> Iterator[str]:
    """A version from elsewhere has only its files' template, which the run may have replaced on purpose."""
    if not run:
        return
    is_replaced = _TEMPLATE_FLAG.search(str(run.engine.settings.get("args", "")))
    if template and run.engine.chat_template_hash not in (None, template) and not is_replaced:
        yield "the chat template differs"
    if any(suite.repair_prompt for suite in run.suites.values()):
        yield "it had a repair prompt, and the version has none"


def _stack_differences(version: Manifest, run: Manifest | None) -> Iterator[str]:
    """Describe each of the version's serving settings that the run is not known to have had."""
    if not run:
        yield "it does not record the engine, the sampling and the limits with which it ran"
        return
    for change in diff_manifests(version, run):
        if change.key in _NOT_SETTINGS or not change.key.startswith(("engine.", "sampling.")):
            continue
        # An endpoint's version has only the settings that the endpoint revealed.
        is_unknown = change.first is None or change.key == "engine.backend"
        if version.engine.is_endpoint and change.key.startswith("engine.") and is_unknown:
            continue
        yield _differs(change)
    caches = tags.served_in(version).kv_cache, tags.served_in(run).kv_cache
    if caches[0] != caches[1] and version.engine.kv_cache_dtype == run.engine.kv_cache_dtype:
        yield _differs(SettingChange("engine.kv_cache_dtype", *caches))
    for name, suite in run.suites.items():
        # On a suite that the version did not play, the run must fit one that it did.
        own = [version.suites[name]] if name in version.suites else list(version.suites.values())
        most_tokens = max(played.budgets.max_tokens for played in own)
        if suite.budgets.max_tokens > most_tokens:
            yield _differs(SettingChange("max_tokens", most_tokens, suite.budgets.max_tokens))
        elif name in version.suites and most_tokens and not suite.budgets.max_tokens:
            # For a team's own agent, a budget of 0 sets no limit.
            yield _differs(SettingChange("max_tokens", most_tokens, "unlimited"))
        if suite.repair_prompt not in [played.repair_prompt for played in own]:
            yield f"they differ in the repair prompt for {name}"


def _differs(change: SettingChange) -> str:
    part = part_name(change.key)
    if change.key.endswith("_hash") and change.second:
        return f"the {part} differs"
    of_run, of_version = (
        "not recorded" if value is None else value for value in (change.second, change.first)
    )
    return f"its {part} is {of_run}, and the version's is {of_version}"


def _named(digest: str | None, place: str | None) -> str:
    return f"sha256 {digest[:12]}" if digest else str(place)
