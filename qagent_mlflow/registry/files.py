"""Downloads a version's checkpoint, and checks that it is the one that was evaluated."""

import logging
import shutil
import tempfile
from pathlib import Path

from qagent_mlflow.errors import InputError, RunError, StoreError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import write_errors
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.precision.checkpoint import Checkpoint, download, fingerprint, inspect_checkpoint
from qagent_mlflow.precision.declarations import HUB
from qagent_mlflow.precision.repository import CONFIG
from qagent_mlflow.registry import tags
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.registry import Version

logger = logging.getLogger(__name__)


def download_version(uri: str, folder: Path) -> str:
    """Put a version's checkpoint into an empty folder. Returns its hash, which is the evaluated one."""
    version, folder = registry.find_version(uri), user_path(folder).absolute()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose a new or empty folder for the download.")
    found = fingerprint(fetch(version, folder)).sha256
    if version.tag(tags.HASH) not in (None, found):
        raise RunError(
            f"The files of {version.uri} in {folder} are not the weights that were evaluated, because their "
            "hash differs. Download them again, and if they still differ, evaluate and register the "
            "checkpoint again."
        )
    return found


def fetch(version: Version, folder: Path) -> Checkpoint:
    """Copy the version's checkpoint into `folder`, with none of the model's other files."""
    place = tags.weights_address(version)
    # A registry keeps its own copy of a source, and may be the only one who can read that.
    fetch_address(place if tags.is_model(version) or place.startswith(HUB) else version.uri, folder)
    return checkpoint_in(folder)


def fetch_address(place: str, folder: Path) -> None:
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if place.startswith(HUB):
            # The hub's cache of a repository may also hold other formats and other quantizations.
            for name, file in files_of(inspect_checkpoint(place.removeprefix(HUB))).items():
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, folder / name)
            return
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            try:
                found = registry.download_files(place, Path(scratch))
            except StoreError as error:
                raise RunError(f"Cannot download the weights at {place}. {error}") from None
            for path in list(found.iterdir()) if found.is_dir() else [found]:
                path.rename(folder / path.name)


def checkpoint_in(folder: Path) -> Checkpoint:
    """A model that MLflow logged keeps its checkpoint one folder down."""
    marks = (*folder.rglob(CONFIG), *folder.rglob("*.gguf"))
    first = min(marks, key=lambda path: len(path.parts), default=folder / CONFIG)
    return inspect_checkpoint(str(first.parent))


def files_of(checkpoint: Checkpoint) -> dict[str, Path]:
    """Return the checkpoint's own files by their paths within it, and download those that are not here."""
    repository, folder = checkpoint.repository(), download(checkpoint)
    return {name: folder / name for name in (*repository.small_files(), *repository.weight_files())}


def hashes_of(version: Version) -> tuple[str, str | None]:
    """Return the hashes of the weights and the chat template of a version whose tags do not have them."""
    place = tags.weights_address(version)
    if place.startswith(HUB):
        if "@" not in place:
            raise InputError(
                f"{version.uri} points at {place}, whose files can change. Register a version whose source "
                "ends in @COMMIT."
            )
        return _hashes(inspect_checkpoint(place.removeprefix(HUB)))
    logger.info("Downloading %s, to check that it holds the weights that were measured.", version.uri)
    with tempfile.TemporaryDirectory() as folder:
        return _hashes(fetch(version, Path(folder)))


def _hashes(checkpoint: Checkpoint) -> tuple[str, str | None]:
    return fingerprint(checkpoint).sha256, checkpoint.chat_template and content_hash(checkpoint.chat_template)
