"""Downloads a run's episodes from MLflow."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import mlflow

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.episode import Episode, read_episodes
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.tracking.store import few_retries, find_run
from qagent_mlflow.tracking.uploads import PARTS

T = TypeVar("T")

logger = logging.getLogger(__name__)


def download_run(run_id: str, folder: Path) -> bool:
    """Add the run's episodes to those in `folder`, which must be the same run's.

    Return False if it has none.
    """
    find_run(run_id)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with few_retries():
            client = mlflow.MlflowClient()
            stored = {artifact.path for artifact in client.list_artifacts(run_id)}
            if not stored & {EPISODES_FILE, PARTS}:
                return False
            for each in stored & {EPISODES_FILE, MANIFEST_FILE, PARTS}:
                client.download_artifacts(run_id, each, name)
        journal = Journal(folder)
        if MANIFEST_FILE in stored:
            manifests = [
                read_manifest(path) for each in (folder, scratch) if (path := each / MANIFEST_FILE).exists()
            ]
            journal.write_manifest(max(manifests, key=lambda each: (each.planned, each.finished)))
        files = [folder / EPISODES_FILE, scratch / EPISODES_FILE, *sorted(scratch.glob(f"{PARTS}/*.gz"))]
        journal.write(_merged([file for file in files if file.exists()]))
    return True


def download_file(run_id: str, name: str, folder: Path) -> Path | None:
    """Download one artifact, or return None if the run does not have it."""
    find_run(run_id)
    with few_retries():
        client = mlflow.MlflowClient()
        if name not in {artifact.path for artifact in client.list_artifacts(run_id)}:
            return None
        return Path(client.download_artifacts(run_id, name, str(folder)))


def read_artifact(run_id: str, name: str, read: Callable[[Path], T]) -> T | None:
    """Return what `read` makes of one artifact, or None if the run does not have it."""
    with tempfile.TemporaryDirectory() as scratch:
        file = download_file(run_id, name, Path(scratch))
        return read(file) if file else None


def _merged(files: Sequence[Path]) -> Iterator[Episode]:
    """Yield each episode once. An unscored episode gives way to the one that was played in its place."""
    done: set[tuple[str, str, int]] = set()
    unscored: dict[tuple[str, str, int], Episode] = {}
    for file in files:
        for episode in _readable(file):
            if not episode.settled:
                unscored[episode.key] = episode
            elif episode.key not in done:
                done.add(episode.key)
                yield episode
    yield from (episode for key, episode in unscored.items() if key not in done)


def _readable(file: Path) -> Sequence[Episode]:
    try:
        return read_episodes(file)
    except InputError:
        if file.parent.name != PARTS:
            raise
        logger.warning(
            "The upload %s was cut short, so its episodes are left out. A resumed run plays them again.",
            file.name,
        )
        return ()
