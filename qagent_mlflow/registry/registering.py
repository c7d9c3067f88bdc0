"""Registers a run's stack as a model version."""

import logging
from pathlib import Path

from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends import backend_class
from qagent_mlflow.errors import RunError
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.precision.checkpoint import fingerprint, inspect_checkpoint
from qagent_mlflow.precision.declarations import address
from qagent_mlflow.registry import tags
from qagent_mlflow.registry.files import files_of
from qagent_mlflow.registry.stack import CHECKPOINT_FOLDER, STACK_FILE, stack_of_run
from qagent_mlflow.report.commands import alias_command
from qagent_mlflow.report.mlflow_pages import NO_VERDICT
from qagent_mlflow.report.text import markdown_text
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.descriptions import with_lead
from qagent_mlflow.tracking.registry import Version

REFERENCE = "reference"

logger = logging.getLogger(__name__)


def register_run(name: str, run: Run, run_id: str, *, is_baseline: bool) -> Version:
    """Register the run as a version of the model `name`. A run that already has a version keeps it."""
    assert run.manifest
    version = registry.version_of_run(name, run_id)
    if not version:
        source = _upload_model(run.manifest, run_id)
        about = f"{run.name} of {Path(run.manifest.weights.model).name}, as its run measured it."
        description = with_lead(markdown_text(about), NO_VERDICT)
        version = registry.create_version(name, source, run_id, tags.tags_of(run.manifest), description)
        logger.info("Registered %s as %s", run.name, version.uri)
    if is_baseline and not quantized_part(run.manifest):
        _make_reference(version, run)
    return version


def quantized_part(manifest: Manifest | None) -> str | None:
    """Name what is quantized in a run's stack. None if nothing is known to be."""
    if manifest and manifest.has_quantized_weights:
        return "weights"
    return "KV cache" if manifest and tags.served_in(manifest).kv_cache else None


def planned_version(name: str, manifest: Manifest) -> Version:
    """Return the version that registering the run would make. It has no number, source or run yet."""
    return Version(name, "", "", None, tags.tags_of(manifest))


def earlier_attempts(version: Version, manifest: Manifest | None, least: int) -> int:
    """Return how often the same stack was registered on fewer of the same tasks, in other folders."""
    if not manifest:
        return 0
    others = registry.versions_of(version.name)
    if version.tag(tags.LIMIT):
        # An earlier sequential run is the start of this one. The same weights on another engine are no try.
        others = [
            other for other in others if not other.tag(tags.LIMIT) and tags.has_same_engine(other, version)
        ]
    sizes = {
        int(other.tag(tags.EPISODES) or 0)
        for other in others
        if _identity(other) == _identity(version)
        and other.tag(tags.SEED) == str(manifest.seed)
        # A repair prompt makes another stack of the same weights, which may play only some of the suites.
        and bool(other.tags_under(tags.REPAIR)) == bool(version.tags_under(tags.REPAIR))
    }
    return sum(least <= size < manifest.most_episodes for size in sizes)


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
                alias_command(version.name, REFERENCE, version.number),
            )
            return
        if int(number) > int(version.number):
            return
        registry.set_tags(version, {tags.PREVIOUS + REFERENCE: number})
        back = alias_command(version.name, REFERENCE, number)
        logger.info(
            "Moving @%s from %s to %s. To move it back, run: %s", REFERENCE, held.uri, version.uri, back
        )
    registry.move_alias(version, REFERENCE, number)


def _reason_to_keep(held: Version, version: Version, run: Run) -> str | None:
    assert run.manifest
    planned, episodes = run.manifest.planned, int(held.tag(tags.EPISODES) or 0)
    if _identity(held) != _identity(version):
        return "whose weights differ from this baseline's"
    if planned < episodes:
        return f"which has {episodes:,} episodes to this baseline's {planned:,}"
    if run.manifest.unscored > load_policy().settings.max_unscored * planned:
        return f"because {run.manifest.unscored:,} of this baseline's {planned:,} episodes are unscored"
    return "because this baseline's server changed the test" if run.server_changes.changed_the_test else None


def _identity(version: Version) -> tuple[str | None, ...]:
    served = tags.served_by(version)
    weights = version.tag(tags.HASH) or tags.weights_address(version)
    return weights, tags.precision_of(version).load_type, served.kv_cache if served else None
