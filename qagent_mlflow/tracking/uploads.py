"""Episodes go to the store while they are played, so that a machine that is lost takes little with it."""

import gzip
import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.analysis.privacy import shareable_line
from qagent_mlflow.errors import StoreError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.io.redact import redact
from qagent_mlflow.tracking.calls import note_outage, request_limits, store_call

PARTS = "parts"
# The pause is a twentieth of the run so far, within these bounds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_LARGEST_PART = 32 * 2**20
_LAST_UPLOAD_SECONDS = 20

logger = logging.getLogger(__name__)


@contextmanager
def uploading(run_id: str, journal: Journal) -> Iterator[None]:
    """Upload episodes in the background, so that a slow store delays none.

    After an error, the rest is sent.
    """
    uploader = _Uploader(run_id, journal)
    with request_limits(_LAST_UPLOAD_SECONDS):
        uploader.start()
        try:
            yield
        except BaseException:
            uploader.send_the_rest = True
            raise
        finally:
            uploader.stopping.set()
            uploader.join(_LAST_UPLOAD_SECONDS)
    if uploader.is_alive() or uploader.failures > 1:
        note_outage()


def drop_parts(run_id: str) -> None:
    """Delete the partial uploads once the whole file is stored. If the store forbids that, they just stay."""
    with suppress(StoreError):
        _delete_parts(run_id)


@store_call
def _delete_parts(run_id: str) -> None:
    uri = mlflow.get_run(run_id).info.artifact_uri
    get_artifact_repository(uri).delete_artifacts(PARTS)  # type: ignore[no-untyped-call]


class _Uploader(threading.Thread):
    def __init__(self, run_id: str, journal: Journal) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self.send_the_rest = False
        self._run_id = run_id
        self._journal = journal
        self._client = mlflow.MlflowClient()
        self._sent = 0
        self._manifest = b""
        # How many tries in a row have failed.
        self.failures = 0

    def run(self) -> None:
        started = time.monotonic()
        while not self.stopping.wait(
            min(max((time.monotonic() - started) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        ):
            self._try()
        if self.send_the_rest:
            self._try()

    def _try(self) -> None:
        # Until then, the folder may hold another run's episodes.
        if not self._journal.begun:
            return
        try:
            self._send()
            self.failures = 0
        # Each store has errors of its own.
        except Exception as error:
            if not self.failures:
                cause = redact(" ".join(str(error).split())[:200])
                logger.warning(
                    "Cannot upload episodes to MLflow (%s). They are saved in %s, and the upload will be "
                    "tried again.",
                    cause,
                    self._journal.folder,
                )
            self.failures += 1

    def _send(self) -> None:
        manifest = (self._journal.folder / MANIFEST_FILE).read_bytes()
        # The first goes ahead of the episodes, which cannot be resumed without it. Later ones speak of them.
        if not self._manifest:
            self._put_manifest(manifest)
        with (self._journal.folder / EPISODES_FILE).open("rb") as file:
            file.seek(self._sent)
            while lines := [line for line in file.readlines(_LARGEST_PART) if line.endswith(b"}\n")]:
                part = gzip.compress(b"".join(map(shareable_line, lines)), 1)
                self._put(f"{time.time_ns()}.jsonl.gz", part)
                self._sent += sum(map(len, lines))
                file.seek(self._sent)
        if manifest != self._manifest:
            self._put_manifest(manifest)

    def _put_manifest(self, manifest: bytes) -> None:
        self._put(MANIFEST_FILE, manifest)
        self._manifest = manifest

    def _put(self, name: str, data: bytes) -> None:
        """Everything goes into the parts, so that it can never replace the files of a finished run."""
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(data)
            self._client.log_artifact(self._run_id, str(Path(scratch, name)), PARTS)
