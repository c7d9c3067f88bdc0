"""A finished run's episodes are evidence. They are stored once, and never change.

The first process to finish a run logs the hash of its episodes as a parameter. MLflow refuses a second value
for a parameter, so that settles which of two processes may store its episodes.
"""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import mlflow
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.analysis.privacy import shareable_file
from qagent_mlflow.episode import Episode, read_episodes
from qagent_mlflow.errors import FinishedElsewhere, InputError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE, save_file, write_errors
from qagent_mlflow.io.text import read_lines, read_text
from qagent_mlflow.io.writing import write_atomically
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.tracking.calls import store_call
from qagent_mlflow.tracking.download import download_file, read_artifact
from qagent_mlflow.tracking.results import log_files
from qagent_mlflow.tracking.store import fetch_run, find_run
from qagent_mlflow.tracking.uploads import PARTS

HASH_PARAMETER = "episodes_sha256"

logger = logging.getLogger(__name__)


def evidence_hash(episodes: Path) -> str:
    """Hash an episodes file as the store holds it, whatever the order of its lines."""
    lines = (line.strip().encode() for line in read_lines(episodes, "episodes file"))
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(line).digest() for line in lines))).hexdigest()


def is_sealed(run: Run) -> bool:
    """Return whether no episode may be added to the run any more."""
    return HASH_PARAMETER in run.data.params or run.info.status == "FINISHED"


def store_evidence(run_id: str, folder: Path) -> None:
    """Upload the folder's episodes and manifest, unless the run has them already.

    Raises FinishedElsewhere if it has others.
    """
    with shareable_file(folder / EPISODES_FILE) as episodes:
        if _has_files(run_id) and holds_evidence(fetch_run(run_id), folder):
            return
        if not _seal(run_id, evidence_hash(episodes)):
            raise FinishedElsewhere(
                f"Another process finished run {run_id} first, and its episodes stand. This command's are in "
                f"{folder}. To log them as a run of their own, repeat the command with that folder as "
                "--output, and without --resume."
            )
        # The episodes go last, since a run that has them counts as whole.
        log_files([folder / MANIFEST_FILE, episodes])


def holds_evidence(run: Run, folder: Path) -> bool:
    """Return whether the run was finished with the very episodes that the folder has."""
    if stored := run.data.params.get(HASH_PARAMETER):
        with shareable_file(folder / EPISODES_FILE) as episodes:
            return bool(stored == evidence_hash(episodes))
    # A run from before the hash was logged shows it by its manifest, which has its times of play.
    manifest = read_artifact(run.info.run_id, MANIFEST_FILE, read_manifest)
    if not (manifest and _has_files(run.info.run_id)):
        return False
    own = read_manifest(folder / MANIFEST_FILE)
    return manifest.model_dump(exclude={"role"}) == own.model_dump(exclude={"role"})


def download_run(run_id: str, folder: Path) -> bool:
    """Add the run's episodes to those in `folder`, which must be the same run's.

    Return False if it has none.
    """
    run = find_run(run_id)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        whole = download_file(run_id, EPISODES_FILE, scratch)
        manifest = download_file(run_id, MANIFEST_FILE, scratch)
        if whole and is_sealed(run):
            _check_unchanged(run, whole)
            _restore_finished(whole, manifest, folder)
        elif download_file(run_id, PARTS, scratch) or whole:
            _restore_unfinished(scratch, folder)
        else:
            return False
    return True


@store_call
def _has_files(run_id: str) -> bool:
    return any(artifact.path == EPISODES_FILE for artifact in mlflow.MlflowClient().list_artifacts(run_id))


@store_call
def _seal(run_id: str, digest: str) -> bool:
    """Log the hash, and return whether it is the run's."""
    try:
        mlflow.MlflowClient().log_param(run_id, HASH_PARAMETER, digest, synchronous=True)
    except MlflowException:
        if mlflow.get_run(run_id).data.params.get(HASH_PARAMETER) in (None, digest):
            raise
        return False
    return True


def _check_unchanged(run: Run, episodes: Path) -> None:
    if run.data.params.get(HASH_PARAMETER) not in (None, evidence_hash(episodes)):
        raise InputError(
            f"The episodes of run {run.info.run_id} have changed since it finished, so they are no evidence. "
            f"Restore its {EPISODES_FILE} from the output folder, or evaluate the model again."
        )


def _restore_finished(episodes: Path, manifest: Path | None, folder: Path) -> None:
    """Give the folder the store's episodes. Its own copy of one stays, since that has the private text."""
    stored, file = read_episodes(episodes), folder / EPISODES_FILE
    own = {_fingerprint(episode): episode for episode in read_episodes(file)} if file.exists() else {}
    # A folder that has them all may hold an extension of the run.
    has_all = all(_fingerprint(episode) in own for episode in stored if episode.settled)
    if has_all and (folder / MANIFEST_FILE).exists():
        return
    lines: Iterable[str] = read_lines(episodes, "episodes file")
    if any(episode.private for episode in own.values()):
        lines = (own.get(_fingerprint(episode), episode).to_json() for episode in stored)
    with write_errors(file):
        write_atomically(file, (f"{line.strip()}\n" for line in lines))
    if manifest:
        save_file(folder / MANIFEST_FILE, read_text(manifest, "manifest"))


def _fingerprint(episode: Episode) -> tuple[object, ...]:
    """Tell one play of a task from another, with or without its private text."""
    return episode.key, episode.started_at, episode.seconds, episode.reward


def _restore_unfinished(downloaded: Path, folder: Path) -> None:
    journal, places = Journal(folder), (folder, downloaded, downloaded / PARTS)
    manifests = [read_manifest(place / MANIFEST_FILE) for place in places if (place / MANIFEST_FILE).exists()]
    if manifests:
        journal.write_manifest(max(manifests, key=lambda manifest: (manifest.planned, manifest.finished)))
    files = [folder / EPISODES_FILE, downloaded / EPISODES_FILE, *sorted(downloaded.glob(f"{PARTS}/*.gz"))]
    journal.write(_merged([file for file in files if file.exists()]))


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
