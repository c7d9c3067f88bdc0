"""Runs an entry point of qagent's own MLproject as a child of the active run."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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

from qagent_mlflow.io.environment import environment_variables, for_child
from qagent_mlflow.io.paths import project_dir, user_path
from qagent_mlflow.tracking.calls import store_call
from qagent_mlflow.tracking.store import ERROR_TAG, all_children, tracking_uri

_ENTRY_POINT = "arm"
_FOLDERS = ("QAGENT_CACHE", "HF_HOME", "HF_HUB_CACHE", "TAU2_DATA_DIR")
# For a child to stop its server.
STOP_SECONDS = 300


class ChildProcess:
    """A child run in its own process, so that it frees its GPU and a crash takes no other run with it.

    This is `mlflow.projects.run` without the wait, which would keep precisions from running side by side.
    """

    def __init__(
        self,
        parent: Run,
        name: str,
        arm_file: Path,
        placement: Mapping[str, str],
        run_id: str | None,
    ) -> None:
        """`placement` has its environment variables, and `run_id` is that of a run to continue."""
        self.run_id = _reopened(run_id) if run_id else _new_child(parent, name)
        parameters = {"file": str(arm_file), "owner": str(os.getpid()), "grace": str(STOP_SECONDS)}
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
        # This is the guard, which ends the child with this process and then ends all that the child started.
        self._process = _launch(parameters, settings, parent.info.experiment_id, placement)

    def poll(self) -> int | None:
        """Return the exit status, or None while the process is running."""
        return self._process.poll()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def wait(self) -> int:
        try:
            return self._process.wait()
        finally:
            # The guard takes a second signal as the order to kill.
            self._process.terminate()


@store_call
def end_child(run_id: str, status: str, reason: str | None = None) -> None:
    """Set the run's status, unless another process has finished the run."""
    client = mlflow.MlflowClient()
    if client.get_run(run_id).info.status == "FINISHED":
        return
    if reason:
        client.set_tag(run_id, ERROR_TAG, reason)
    client.set_terminated(run_id, status)


@store_call
def _launch(
    parameters: dict[str, str], settings: Mapping[str, object], experiment: str, placement: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    backend = load_backend("local")  # type: ignore[no-untyped-call]
    with _environment(placement):
        submitted = backend.run(
            str(project_dir()), _ENTRY_POINT, parameters, None, settings, tracking_uri(), experiment
        )
    process: subprocess.Popen[bytes] = submitted.command_proc
    return process


@store_call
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


@store_call
def _reopened(run_id: str) -> str:
    client = mlflow.MlflowClient()
    client.update_run(run_id, "RUNNING")
    if ERROR_TAG in client.get_run(run_id).data.tags:
        client.delete_tag(run_id, ERROR_TAG)
    return run_id


@store_call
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
        with environment_variables(for_child({**folders, **placement, "PATH": path})):
            yield
    finally:
        log.setLevel(level)
