"""Episodes go to the store while they are played, so that a machine that is lost takes little with it."""

import gzip
import logging
import tempfile
import threading
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import mlflow
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from qagent_mlflow.analysis.privacy import shareable_line
from qagent_mlflow.errors import StoreError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.io.redact import redact
from qagent_mlflow.tracking.calls import note_outage, request_limits, seconds_to_wait, store_call

PARTS = "parts"
# The pause is a twentieth of the run so far, within these bounds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_LARGEST_PART = 32 * 2**20
_LAST_UPLOAD_SECONDS = 20

logger = logging.getLogger(__name__)


def upload_limits() -> AbstractContextManager[None]:
    """Set the limits that an Uploader needs. They hold for the whole process, so no thread may set them."""
    return request_limits(_LAST_UPLOAD_SECONDS)


def drop_parts(run_id: str) -> None:
    """Delete the partial uploads once the whole file is stored. If the store forbids that, they just stay."""
    with suppress(StoreError):
        _delete_parts(run_id)


@store_call
def _delete_parts(run_id: str) -> None:
    uri = mlflow.get_run(run_id).info.artifact_uri
    get_artifact_repository(uri).delete_artifacts(PARTS)  # type: ignore[no-untyped-call]


class Uploader:
    """Uploads a folder's episodes from a thread, so that a slow store delays none. It starts at once."""

    def __init__(self, run_id: str, folder: Path) -> None:
        self._run_id, self._folder = run_id, folder
        self._client = mlflow.MlflowClient()
        self._stopping = threading.Event()
        self._send_the_rest = False
        self._sent = 0
        self._manifest = b""
        # How many tries in a row have failed.
        self._failures = 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self, *, send_the_rest: bool) -> None:
        self._send_the_rest = send_the_rest
        self._stopping.set()
        self._thread.join(seconds_to_wait(_LAST_UPLOAD_SECONDS))
        if self._thread.is_alive() or self._failures > 1:
            note_outage()

    def _run(self) -> None:
        started = time.monotonic()
        while not self._stopping.wait(
            min(max((time.monotonic() - started) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        ):
            self._try()
        if self._send_the_rest:
            self._try()

    def _try(self) -> None:
        try:
            self._send()
            self._failures = 0
        # Each store has errors of its own.
        except Exception as error:
            if not self._failures:
                cause = redact(" ".join(str(error).split())[:200])
                logger.warning(
                    "Cannot upload episodes to MLflow (%s). They are saved in %s, and the upload will be "
                    "tried again.",
                    cause,
                    self._folder,
                )
            self._failures += 1

    def _send(self) -> None:
        manifest = (self._folder / MANIFEST_FILE).read_bytes()
        # The first goes ahead of the episodes, which cannot be resumed without it. Later ones speak of them.
        if not self._manifest:
            self._put_manifest(manifest)
        with (self._folder / EPISODES_FILE).open("rb") as file:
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
