"""Registers a run's stack as a model version, and matches runs to versions."""

import logging
import re
from pathlib import Path

from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends import backend_class
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.manifest import LOW_FLOAT_METHODS, Manifest, Weights
from qagent_mlflow.precision.checkpoint import fingerprint, inspect_checkpoint
from qagent_mlflow.precision.declarations import address
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.registry import Version
from qagent_mlflow.tracking.store import store_errors
from qagent_mlflow.workflows.common.versions import tags
from qagent_mlflow.workflows.common.versions.files import files_of, hashes_of
from qagent_mlflow.workflows.common.versions.stack import CHECKPOINT_FOLDER, STACK_FILE, stack_of_run

REFERENCE = "reference"
_USE_OWN_RUN = "Give a run of the version's own stack, or register this run as a new version."
_TEMPLATE_FLAG = re.compile(r"--chat[-_]template([-_]file)?[ =]")

logger = logging.getLogger(__name__)


def register_run(name: str, run: Run, run_id: str, *, is_baseline: bool) -> Version:
    """Register the run as a version of the model `name`. A run that already has a version keeps it."""
    assert run.manifest
    with store_errors(
        RunError, "The episodes are saved. Run the same command again to register the version."
    ):
        version = next((each for each in registry.versions_of(name) if each.run_id == run_id), None)
        if not version:
            source = _upload_model(run.manifest, run_id)
            about = f"{run.name} of {Path(run.manifest.weights.model).name}, as its run measured it."
            version = registry.create_version(name, source, run_id, tags.tags_of(run.manifest), about)
            logger.info("Registered %s as %s", run.name, version.uri)
        if is_baseline and not quantized_part(run.manifest):
            _make_reference(version, run)
    return version


def quantized_part(manifest: Manifest | None) -> str | None:
    """Name what is quantized in a run's stack. None if nothing is known to be."""
    if manifest and manifest.has_quantized_weights:
        return "weights"
    return "KV cache" if manifest and tags.served_in(manifest).kv_cache else None


def check_evidence(version: Version, weights: Weights | None, run: Run) -> None:
    """Refuse a run that measured anything else than this version."""
    if not weights or not weights.checkpoint:
        raise InputError(
            f"{run.name} does not say which weights it measured, so it is no evidence for {version.uri}. An "
            "endpoint does not reveal its weights. Declare them with --checkpoint."
        )
    other, served = f"{run.name} was not measured on {version.uri}", tags.served_by(version)
    template = served and served.chat_template_hash
    if (place := tags.weights_address(version)) != address(weights):
        theirs = version.tag(tags.HASH)
        if not theirs and weights.checkpoint_hash:
            theirs, template = hashes_of(version)
        if not theirs or theirs != weights.checkpoint_hash:
            raise InputError(
                f"{other}: its weights are {_named(weights.checkpoint_hash, address(weights))}, and the "
                f"version's are {_named(theirs, place)}. Evaluate the version's own checkpoint."
            )
    engine = run.manifest.engine if run.manifest else None
    # A version from elsewhere has only its files' template, which the run may have replaced on purpose.
    replaced = not served and engine and _TEMPLATE_FLAG.search(str(engine.settings.get("args", "")))
    if template and engine and engine.chat_template_hash not in (None, template) and not replaced:
        raise InputError(f"{other}: the weights are the same, but the chat template differs. {_USE_OWN_RUN}")
    if label := version.tag(tags.PRECISION):
        types = {tags.precision_of(version).load_type, weights.spec.load_type}
        made_on_load = types & set(LOW_FLOAT_METHODS) and not weights.quantization
        if len(types) > 1 and (None not in types or made_on_load):
            raise InputError(
                f"{other}: it ran as {weights.precision}, and the version runs as {label}. {_USE_OWN_RUN}"
            )
    if served and (difference := _serving_difference(served, run.manifest)):
        raise InputError(f"{other}: the weights are the same, but {difference}. {_USE_OWN_RUN}")
    if run.manifest and (found := tags.reply_differences(version, run.manifest)):
        named = "; ".join(f"its {key} is {ours}, not {theirs}" for key, (ours, theirs) in found.items())
        raise InputError(f"{other}: the weights are the same, but {named}. {_USE_OWN_RUN}")
    for suite, prompt in tags.repair_prompts(run.manifest).items():
        if version.tag(tags.REPAIR + suite) != prompt:
            raise InputError(f"{other}: they differ in the repair prompt for {suite}. {_USE_OWN_RUN}")


def planned_version(name: str, manifest: Manifest) -> Version:
    """Return the version that registering the run would make. It has no number, source or run yet."""
    return Version(name, "", "", None, tags.tags_of(manifest))


def earlier_attempts(version: Version, run: Run, least: int) -> int:
    """Return how often the same stack was registered on fewer of the same tasks, in other folders."""
    if not run.manifest:
        return 0
    sizes = {
        int(each.tag(tags.EPISODES) or 0)
        for each in registry.versions_of(version.name)
        if _identity(each) == _identity(version)
        and each.tag(tags.SEED) == str(run.manifest.seed)
        # A repair prompt makes another stack of the same weights, which may play only some of the suites.
        and bool(each.tags_under(tags.REPAIR)) == bool(version.tags_under(tags.REPAIR))
    }
    return sum(least <= size < run.manifest.planned for size in sizes)


def _serving_difference(version: tags.Served, manifest: Manifest | None) -> str | None:
    run = tags.served_in(manifest) if manifest else tags.Served(None, None, None)
    if run.kv_cache != version.kv_cache:
        ours, theirs = (each.kv_cache or "not known to be quantized" for each in (run, version))
        return f"its KV cache is {ours}, and the version's is {theirs}"
    if run.backend and version.backend not in (None, run.backend):
        return f"it ran on {run.backend}, and the version runs on {version.backend}"
    return None


def _upload_model(manifest: Manifest, run_id: str) -> str:
    # MLflow's model classes take a second to import, which a gate need not pay.
    from qagent_mlflow.tracking.model import upload_model

    weights, files = manifest.weights, {}
    if not address(weights):
        checkpoint = inspect_checkpoint(weights.checkpoint or "")
        if fingerprint(checkpoint).sha256 != weights.checkpoint_hash:
            raise RunError(
                f"{checkpoint.name} has changed since it was evaluated, so it was not registered. Restore "
                "its files, or evaluate it again with another --output."
            )
        logger.info("Uploading %s (%.1f GB)", checkpoint.name, (weights.checkpoint_bytes or 0) / 1e9)
        files = {f"{CHECKPOINT_FOLDER}/{name}": file for name, file in files_of(checkpoint).items()}
    stack = stack_of_run(manifest, run_id).model_dump_json(indent=2)
    return upload_model(run_id, {STACK_FILE: stack}, files, backend_class(manifest.engine.backend).extra)


def _make_reference(version: Version, run: Run) -> None:
    """Move @reference to a newer run of the same weights.

    Moving it to other weights, or to weaker evidence, is the team's decision.
    """
    if number := registry.aliases_of(version.name).get(REFERENCE):
        held = registry.find_version(f"models:/{version.name}/{number}")
        if number == version.number:
            return
        if reason := _reason_to_keep(held, version, run):
            logger.warning(
                "The alias @%s stays on %s, %s. If this baseline should replace it, run: %s",
                REFERENCE,
                held.uri,
                reason,
                registry.alias_command(version.name, REFERENCE, version.number),
            )
            return
        if int(number) > int(version.number):
            return
        registry.set_tags(version, {tags.PREVIOUS + REFERENCE: number})
        back = registry.alias_command(version.name, REFERENCE, number)
        logger.info(
            "Moving @%s from %s to %s. To move it back, run: %s", REFERENCE, held.uri, version.uri, back
        )
    registry.set_alias(version, REFERENCE)


def _reason_to_keep(held: Version, version: Version, run: Run) -> str | None:
    assert run.manifest
    planned, episodes = run.manifest.planned, int(held.tag(tags.EPISODES) or 0)
    if _identity(held) != _identity(version):
        return "whose weights differ from this baseline's"
    if planned < episodes:
        return f"which has {episodes:,} episodes to this baseline's {planned:,}"
    if run.manifest.unscored > load_policy().settings.max_unscored * planned:
        return f"because {run.manifest.unscored:,} of this baseline's {planned:,} episodes are unscored"
    return "because this baseline's server changed the test" if run.server_changes else None


def _identity(version: Version) -> tuple[str | None, ...]:
    served = tags.served_by(version)
    weights = version.tag(tags.HASH) or tags.weights_address(version)
    return weights, tags.precision_of(version).load_type, served.kv_cache if served else None


def _named(digest: str | None, place: str | None) -> str:
    return f"sha256 {digest[:12]}" if digest else str(place)
