"""Runs an entry point of qagent's own MLproject as a child of the active run."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import mlflow
from mlflow.entities import Run
from mlflow.projects import utils
from mlflow.projects.backend.loader import load_backend
from mlflow.utils.mlflow_tags import (
    MLFLOW_GIT_COMMIT,
    MLFLOW_PARENT_RUN_ID,
    MLFLOW_PROJECT_BACKEND,
    MLFLOW_PROJECT_ENTRY_POINT,
    MLFLOW_RUN_NAME,
    MLFLOW_SOURCE_NAME,
    MLFLOW_SOURCE_TYPE,
    MLFLOW_USER,
)

from qagent_mlflow.errors import RunError
from qagent_mlflow.io.environment import environment_variables
from qagent_mlflow.io.paths import project_dir, user_path
from qagent_mlflow.tracking.owner import OWNER_VARIABLE
from qagent_mlflow.tracking.store import ERROR_TAG, all_children, store_errors, tracking_uri

_ADVICE = "Run the same command again to resume."
_ENTRY_POINT = "evaluate"
_FOLDERS = ("QAGENT_CACHE", "HF_HOME", "HF_HUB_CACHE", "TAU2_DATA_DIR")
_KILLED = (-9, 128 + 9)
# For a child to stop its server and send its last episodes.
STOP_SECONDS = 300


@dataclass(frozen=True)
class Child:
    run_id: str
    error: str | None


class ChildProcess:
    """A child run in its own process, so that it frees its GPU and a crash takes no other run with it.

    This is `mlflow.projects.run` without the wait, which would keep precisions from running side by side.
    """

    def __init__(
        self,
        parent: Run,
        name: str,
        parameters: Mapping[str, str],
        placement: Mapping[str, str],
        run_id: str | None,
    ) -> None:
        """`placement` has its environment variables, and `run_id` is that of a run to continue."""
        with store_errors(RunError, _ADVICE):
            self.run_id = _reopened(run_id) if run_id else _new_child(parent, name)
        settings = {
            utils.MLFLOW_LOCAL_BACKEND_RUN_ID_CONFIG: self.run_id,
            utils.PROJECT_ENV_MANAGER: "local",
            utils.PROJECT_SYNCHRONOUS: True,
        } | dict.fromkeys(
            (
                utils.PROJECT_DOCKER_ARGS,
                utils.PROJECT_STORAGE_DIR,
                utils.PROJECT_BUILD_IMAGE,
                utils.PROJECT_DOCKER_AUTH,
            )
        )
        with store_errors(RunError, _ADVICE), _environment(placement):
            submitted = load_backend("local").run(  # type: ignore[no-untyped-call]
                str(project_dir()),
                _ENTRY_POINT,
                dict(parameters),
                None,
                settings,
                tracking_uri(),
                parent.info.experiment_id,
            )
            self._process: subprocess.Popen[bytes] = submitted.command_proc

    def result(self) -> Child | None:
        """Return how the run ended, or None while it is running."""
        if (status := self._process.poll()) is None:
            return None
        if status == 0:
            return Child(self.run_id, None)
        with store_errors(RunError, _ADVICE):
            silent = (
                "Its process was killed, as when the machine runs out of memory."
                if status in _KILLED
                else f"Its process ended with status {status}. Its own output, above, may say why."
            )
            return Child(self.run_id, self._end_as("FAILED").data.tags.get(ERROR_TAG, silent))

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def await_stop(self) -> None:
        try:
            self._process.wait(STOP_SECONDS)
        finally:
            self._process.kill()
        with store_errors(RunError, _ADVICE):
            self._end_as("KILLED")

    def _end_as(self, status: str) -> Run:
        """Set the run's status, unless its process had time to do that itself."""
        run = mlflow.get_run(self.run_id)
        if run.info.status == "RUNNING":
            mlflow.MlflowClient().set_terminated(self.run_id, status)
        return run


def _new_child(parent: Run, name: str) -> str:
    """Create the child's run. MLflow would give it the command line's words as its parameters, for good."""
    tags = {
        MLFLOW_PARENT_RUN_ID: parent.info.run_id,
        MLFLOW_SOURCE_NAME: str(project_dir()),
        MLFLOW_SOURCE_TYPE: "PROJECT",
        MLFLOW_PROJECT_ENTRY_POINT: _ENTRY_POINT,
        MLFLOW_PROJECT_BACKEND: "local",
    } | {key: value for key, value in parent.data.tags.items() if key in (MLFLOW_USER, MLFLOW_GIT_COMMIT)}
    run = mlflow.MlflowClient().create_run(parent.info.experiment_id, tags=tags, run_name=name)
    return str(run.info.run_id)


def _reopened(run_id: str) -> str:
    client = mlflow.MlflowClient()
    client.update_run(run_id, "RUNNING")
    if ERROR_TAG in client.get_run(run_id).data.tags:
        client.delete_tag(run_id, ERROR_TAG)
    return run_id


def rename_superseded(parent: Run, name: str, run_id: str) -> None:
    """Rename older child runs that have this name."""
    for other in all_children(parent):
        if other.info.run_name == name and other.info.run_id != run_id:
            mlflow.MlflowClient().set_tag(other.info.run_id, MLFLOW_RUN_NAME, f"{name} (superseded)")


@contextmanager
def _environment(placement: Mapping[str, str]) -> Iterator[None]:
    log = logging.getLogger("mlflow.projects")
    level = log.level
    # MLproject's `python` must be this one, whether or not its environment is activated.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    # A child starts in the project's folder.
    folders = {name: str(user_path(given).absolute()) for name in _FOLDERS if (given := os.environ.get(name))}
    log.setLevel(logging.WARNING)
    try:
        with environment_variables({**folders, **placement, "PATH": path, OWNER_VARIABLE: str(os.getpid())}):
            yield
    finally:
        log.setLevel(level)
