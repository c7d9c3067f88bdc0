"""Finds the weights to serve, and keeps those that had to be downloaded in the cache."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import write_errors
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.precision.checkpoint import Checkpoint, inspect_checkpoint
from qagent_mlflow.precision.declarations import HUB, address
from qagent_mlflow.registry.files import checkpoint_in, fetch_address

logger = logging.getLogger(__name__)


def stack_folder(manifest: Manifest) -> Path:
    """Return the folder in the cache for this stack's weights, template file and server log."""
    folder = cache_dir() / "versions" / content_hash(manifest.model_dump(mode="json"))[:16]
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def find_weights(manifest: Manifest, own_copy: str | None, uploaded: Callable[[], Checkpoint]) -> Checkpoint:
    """`uploaded` returns the weights that the version itself holds, if it does not point elsewhere."""
    if own_copy:
        return inspect_checkpoint(own_copy)
    if not (place := address(manifest.weights)):
        return uploaded()
    if place.startswith(HUB):
        return inspect_checkpoint(place.removeprefix(HUB))
    return downloaded_once(manifest, lambda folder: fetch_address(place, folder))


def downloaded_once(manifest: Manifest, fetch: Callable[[Path], object]) -> Checkpoint:
    folder = stack_folder(manifest) / "checkpoint"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            logger.info("Downloading the weights to %s", folder)
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            fetch(partial)
            partial.rename(folder)
    return checkpoint_in(folder)
