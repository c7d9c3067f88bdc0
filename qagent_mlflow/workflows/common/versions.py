"""Registers a run's weights as a model version, downloads them again, and matches runs to versions."""

import json
import logging
import shlex
import shutil
import tempfile
from pathlib import Path

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.vllm.arguments import read_extra
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.manifest import Manifest, PrecisionSpec, Weights
from qagent_mlflow.precision.checkpoint import Checkpoint, download, fingerprint, inspect_checkpoint
from qagent_mlflow.precision.declarations import HUB, address
from qagent_mlflow.precision.repository import CONFIG
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.registry import Version
from qagent_mlflow.tracking.store import store_errors

REFERENCE = "reference"
_HASH, _PRECISION, _REPAIR = "qagent.checkpoint_hash", "qagent.precision", "qagent.repair_prompt."
_PRECISION_SPEC = "qagent.precision_spec"
_SEED, _EPISODES, _SERVING = "qagent.seed", "qagent.episodes", "qagent.serving"

logger = logging.getLogger(__name__)


def register_run(name: str, run: Run, run_id: str, *, is_baseline: bool) -> Version:
    """Register the run as a version of the model `name`. A run that already has a version keeps it."""
    assert run.manifest
    weights = run.manifest.weights
    with store_errors(RunError, "The episodes are safe. The same command registers them."):
        version = next((each for each in registry.versions_of(name) if each.run_id == run_id), None)
        if not version:
            source = address(weights) or _upload(weights, run_id)
            about = f"{run.name} of {weights.model}, as its run measured it. The tags say how it was served."
            version = registry.create_version(name, source, run_id, _tags(run.manifest), about)
            logger.info("Registered %s as %s", run.name, version.uri)
        if is_baseline and not weights.is_quantized:
            _make_reference(version)
    return version


def check_evidence(version: Version, weights: Weights | None, run: Run) -> None:
    """Refuse a run that measured anything else than this version."""
    if not weights or not weights.checkpoint:
        raise InputError(
            f"{run.name} does not say which weights it measured, as an endpoint cannot, so it is no evidence "
            f"for {version.uri}. Declare them with --checkpoint."
        )
    other = f"{run.name} was not measured on {version.uri}"
    template = json.loads(version.tags.get(_SERVING, "{}")).get("chat_template_hash")
    if version.source.rstrip("/") != address(weights):
        theirs = version.tags.get(_HASH)
        if not theirs and weights.checkpoint_hash:
            theirs, template = _hashes_of(version)
        if not theirs or theirs != weights.checkpoint_hash:
            raise InputError(
                f"{other}: its weights are {_named(weights.checkpoint_hash, address(weights))}, and the "
                f"version's {_named(theirs, version.source)}. Evaluate the version's own checkpoint."
            )
    engine = run.manifest.engine if run.manifest else None
    # A version from elsewhere has only its files' template, which the run may have replaced on purpose.
    extra = read_extra(shlex.split(str(engine.settings.get("args", "")))) if engine else {}
    replaced = _SERVING not in version.tags and "--chat-template" in extra
    if template and engine and engine.chat_template_hash not in (None, template) and not replaced:
        raise InputError(f"{other}: the weights are the same, but the chat template is another.")
    if label := version.tags.get(_PRECISION):
        types = {_precision_of(version).load_type, weights.spec.load_type}
        if len(types) > 1 and (None not in types or ("fp8" in types and not weights.quantization)):
            raise InputError(f"{other}: it ran as {weights.precision}, and the version runs as {label}.")
    for suite, prompt in _repair_prompts(run.manifest).items():
        if version.tags.get(_REPAIR + suite) != prompt:
            raise InputError(f"{other}: they differ in the repair prompt for {suite}.")


def earlier_attempts(version: Version, run: Run, least: int) -> int:
    """Return how often the same weights were registered on fewer of the same tasks, each in a folder of its
    own.
    """
    if not run.manifest:
        return 0
    sizes = {
        int(each.tags.get(_EPISODES, 0))
        for each in registry.versions_of(version.name)
        if _identity(each) == _identity(version) and each.tags.get(_SEED) == str(run.manifest.seed)
    }
    return sum(least <= size < run.manifest.planned for size in sizes)


def download_version(uri: str, folder: Path) -> str:
    """Put a version's checkpoint into an empty folder. Returns its hash, which is the evaluated one."""
    version, folder = registry.find_version(uri), user_path(folder).absolute()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another.")
    found = fingerprint(_fetch(version, folder)).sha256
    if version.tags.get(_HASH, found) != found:
        raise RunError(f"The files of {version.uri} in {folder} are not the weights that were evaluated.")
    return found


def _fetch(version: Version, folder: Path) -> Checkpoint:
    with store_errors(RunError, f"The files of {version.uri} are at {version.source}."):
        if version.source.startswith(HUB):
            source = download(inspect_checkpoint(version.source.removeprefix(HUB)))
            shutil.copytree(source, folder, dirs_exist_ok=True)
        else:
            registry.download_version(version, folder)
    # A model that MLflow logged keeps the checkpoint one folder down.
    config = min(folder.rglob(CONFIG), key=lambda path: len(path.parts), default=folder / CONFIG)
    return inspect_checkpoint(str(config.parent))


def _hashes_of(version: Version) -> tuple[str, str | None]:
    """Return the hashes of the weights and the chat template of a version that qagent did not register."""
    if version.source.startswith(HUB):
        if "@" not in version.source:
            raise InputError(
                f"{version.uri} points at {version.source}, which can change. Add @COMMIT to it."
            )
        return _hashes(inspect_checkpoint(version.source.removeprefix(HUB)))
    logger.info("Downloading %s, to check that it holds the weights that were measured.", version.uri)
    with tempfile.TemporaryDirectory() as folder:
        return _hashes(_fetch(version, Path(folder)))


def _hashes(checkpoint: Checkpoint) -> tuple[str, str | None]:
    return fingerprint(checkpoint).sha256, checkpoint.chat_template and content_hash(checkpoint.chat_template)


def _upload(weights: Weights, run_id: str) -> str:
    checkpoint = inspect_checkpoint(weights.checkpoint or "")
    if fingerprint(checkpoint).sha256 != weights.checkpoint_hash:
        raise RunError(f"{checkpoint.name} has changed since it was evaluated, so it was not registered.")
    repository = checkpoint.repository()
    logger.info("Uploading %s (%.1f GB)", checkpoint.name, (weights.checkpoint_bytes or 0) / 1e9)
    return registry.upload_checkpoint(
        run_id, repository.folder, [*repository.small_files(), *repository.weight_files()]
    )


def _make_reference(version: Version) -> None:
    """Move @reference to a newer run of the same weights.

    Moving it to other weights is the team's decision.
    """
    if number := registry.aliases_of(version.name).get(REFERENCE):
        held = registry.find_version(f"models:/{version.name}/{number}")
        if _identity(held) != _identity(version):
            logger.warning(
                "@%s stays on %s, which has other weights than this baseline.", REFERENCE, held.uri
            )
            return
        if int(number) > int(version.number):
            return
    registry.set_alias(version, REFERENCE)


def _identity(version: Version) -> tuple[str, str | None]:
    return version.tags.get(_HASH, version.source), _precision_of(version).load_type


def _precision_of(version: Version) -> PrecisionSpec:
    """A version of the first release has only its precision's label."""
    if stored := version.tags.get(_PRECISION_SPEC):
        return PrecisionSpec.model_validate_json(stored)
    return PrecisionSpec.of_label(version.tags.get(_PRECISION, ""))


def _tags(manifest: Manifest) -> dict[str, str]:
    weights = manifest.weights
    tags = {
        _PRECISION: weights.precision,
        _PRECISION_SPEC: weights.spec.model_dump_json(exclude_defaults=True),
        _HASH: weights.checkpoint_hash,
        "qagent.checkpoint_bytes": weights.checkpoint_bytes,
        "qagent.checkpoint_declared": str(weights.declared).lower(),
        _SEED: manifest.seed,
        _EPISODES: manifest.planned,
        _SERVING: manifest.engine.model_dump_json(exclude_none=True),
        "qagent.sampling": manifest.sampling.model_dump_json(exclude_none=True),
        "qagent.quantization": weights.quantization and json.dumps(weights.quantization),
    } | {_REPAIR + suite: prompt for suite, prompt in _repair_prompts(manifest).items()}
    return {key: str(value) for key, value in tags.items() if value is not None}


def _repair_prompts(manifest: Manifest | None) -> dict[str, str | None]:
    return {name: suite.repair_prompt for name, suite in manifest.suites.items()} if manifest else {}


def _named(digest: str | None, place: str | None) -> str:
    return f"sha256 {digest[:12]}" if digest else str(place)
