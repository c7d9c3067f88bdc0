"""Downloads a run's artifacts."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import mlflow

from qagent_mlflow.tracking.calls import store_transfer
from qagent_mlflow.tracking.store import find_run

T = TypeVar("T")


@store_transfer
def download_file(run_id: str, name: str, folder: Path) -> Path | None:
    """Download one artifact, or return None if the run does not have it."""
    find_run(run_id)
    client = mlflow.MlflowClient()
    if name not in {artifact.path for artifact in client.list_artifacts(run_id)}:
        return None
    return Path(client.download_artifacts(run_id, name, str(folder)))


def read_artifact(run_id: str, name: str, read: Callable[[Path], T]) -> T | None:
    """Return what `read` makes of one artifact, or None if the run does not have it."""
    with tempfile.TemporaryDirectory() as scratch:
        file = download_file(run_id, name, Path(scratch))
        return read(file) if file else None
