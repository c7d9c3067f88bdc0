"""The tracking store: finding it, opening runs in it, and pointing the user at it."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import mlflow
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.tracking import fluent
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_RUN_NAME

from qagent_mlflow.errors import FinishedElsewhere, InputError, QagentError, StoreError
from qagent_mlflow.io.redact import reason_of, redact
from qagent_mlflow.tracking import databricks
from qagent_mlflow.tracking.calls import store_call
from qagent_mlflow.tracking.mlflow_run import is_under_mlflow_run

# For the packages that may not import MLflow.
TrackedRun = Run

DEFAULT_EXPERIMENT = "qagent"
ERROR_TAG = "qagent.error"
COMMAND_TAG, ROLE_TAG, PRECISION_TAG = "qagent.command", "qagent.role", "qagent.precision"
_SQLITE = "sqlite:///"
_RANDOM_NAME = re.compile(r"[a-z]+-[a-z]+-[0-9]+")

logger = logging.getLogger(__name__)


def tracking_uri() -> str:
    """Return the store's URI with an absolute path, since each project run works in the project's folder."""
    uri = mlflow.get_tracking_uri()
    path = uri.removeprefix(_SQLITE)
    if uri.startswith(_SQLITE) and not Path(path).is_absolute():
        uri = f"{_SQLITE}{Path(path).absolute()}"
        mlflow.set_tracking_uri(uri)
    return uri


@contextmanager
def active_run(name: str, experiment: str | None, earlier: Run | None = None) -> Iterator[Run]:
    """Make a run active: `earlier`, or the one that `mlflow run` made for this process, or a new one.

    It ends as the block does.
    """
    tracking_uri()
    run = _start(name, experiment, earlier)
    status, reason = "FINISHED", None
    try:
        yield run
        if ERROR_TAG in fetch_run(run.info.run_id).data.tags:
            status = "FAILED"
    except FinishedElsewhere:
        # The run is the other process's now, and has not failed.
        raise
    except BaseException as error:
        status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
        reason = reason_of(error)
        raise
    finally:
        try:
            _end(status, reason)
        except QagentError as error:
            logger.warning("Could not mark the MLflow run as %s. %s", status.lower(), error)


def _end(status: str, reason: str | None) -> None:
    try:
        if reason:
            mark_failed(reason)
    finally:
        # MLflow forgets the active run before it calls the store, so a repeat would end the outer run.
        run = mlflow.active_run()
        store_call(
            lambda: mlflow.end_run(status) if mlflow.active_run() is run else _set_status(run, status)
        )()


def _set_status(run: Run | None, status: str) -> None:
    assert run
    mlflow.MlflowClient().set_terminated(run.info.run_id, status)


@store_call
def fetch_run(run_id: str) -> Run:
    return mlflow.get_run(run_id)


@store_call
def mark_failed(reason: str) -> None:
    """Have the active run end as failed, though no error is raised."""
    mlflow.set_tag(ERROR_TAG, reason)


@store_call
def set_run_tag(run_id: str, key: str, value: str) -> None:
    mlflow.MlflowClient().set_tag(run_id, key, value)


@store_call
def current_run() -> Run:
    """Return the active run as the store has it now."""
    run = mlflow.active_run()
    assert run
    return mlflow.get_run(run.info.run_id)


@store_call
def rename_run(old: str, new: str) -> None:
    """Rename the active run, unless someone has given it another name than `old`."""
    if current_run().info.run_name == old:
        mlflow.set_tag(MLFLOW_RUN_NAME, new)


def parent_of(run: Run) -> Run | None:
    return existing_run(run.data.tags.get(MLFLOW_PARENT_RUN_ID))


@store_call
def find_run(run_id: str) -> Run:
    require_store(f"run {run_id}")
    try:
        return mlflow.MlflowClient().get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    raise InputError(
        f"There is no run {run_id} in {redact(tracking_uri())}. Check the id and MLFLOW_TRACKING_URI."
    )


def require_store(wanted: str) -> None:
    """Raise InputError if the SQLite store does not exist. MLflow would create an empty one."""
    uri = tracking_uri()
    if uri.startswith(_SQLITE) and not Path(unquote(uri.removeprefix(_SQLITE))).exists():
        raise InputError(
            f"There is no MLflow store at {uri}, so qagent cannot look up {wanted}. Set MLFLOW_TRACKING_URI "
            "to the store that holds it."
        )


@store_call
def all_children(parent: Run) -> list[Run]:
    """Return every child run, the oldest first."""
    wanted = f"tags.`{MLFLOW_PARENT_RUN_ID}` = '{parent.info.run_id}'"
    return mlflow.MlflowClient().search_runs([parent.info.experiment_id], wanted, order_by=["start_time ASC"])


def children_of(parent: Run) -> dict[str, Run]:
    """Return the newest child of each name.

    One that was refused before its first episode replaces no other.
    """
    ordered = sorted(all_children(parent), key=lambda child: COMMAND_TAG in child.data.tags)
    return {str(child.info.run_name): child for child in ordered}


@store_call
def runs_tagged(key: str, value: str, near: Iterable[str | None]) -> list[Run]:
    """Return the runs that have this tag, in the experiments of the runs whose ids are in `near`."""
    experiments = sorted({run.info.experiment_id for run in map(existing_run, set(near)) if run})
    if not experiments:
        return []
    return list(mlflow.search_runs(experiments, f"tags.`{key}` = '{value}'", output_format="list"))


@store_call
def existing_run(run_id: str | None) -> Run | None:
    """Return the run, or None if this store does not have it or it was deleted."""
    tracking_uri()
    try:
        run = mlflow.get_run(run_id) if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return run if run and run.info.lifecycle_stage == "active" else None


def finished_run(run_id: str | None) -> Run | None:
    return run if (run := existing_run(run_id)) and run.info.status == "FINISHED" else None


@store_call
def experiment_of(run_id: str | None) -> str | None:
    return str(mlflow.get_experiment(run.info.experiment_id).name) if (run := existing_run(run_id)) else None


def try_store(experiment: str | None) -> str:
    """Write a run with an artifact, delete it again, and return the store's address."""
    with active_run("qagent doctor", experiment) as run:
        store_call(mlflow.log_text)("qagent doctor", "probe.txt")
    # A user may be allowed to write and not to delete.
    with suppress(StoreError):
        store_call(mlflow.delete_run)(run.info.run_id)
    return redact(tracking_uri())


def _start_existing(run_id: str | None, *, nested: bool = False) -> Run:
    """Start this run, or the one in MLFLOW_RUN_ID, whatever the caller chose with `mlflow.set_experiment`.

    MLflow refuses a run of another experiment, and has no public way to set that choice aside.
    """
    chosen, fluent._active_experiment_id = fluent._active_experiment_id, None
    try:
        return mlflow.start_run(run_id, nested=nested)
    finally:
        fluent._active_experiment_id = chosen


def _reopen(earlier: Run) -> Run:
    if waiting := os.environ.get("MLFLOW_RUN_ID"):
        # `mlflow run` always makes a run. It stays empty, under the one that goes on.
        client = mlflow.MlflowClient()
        client.set_tag(waiting, MLFLOW_PARENT_RUN_ID, earlier.info.run_id)
        client.set_tag(waiting, MLFLOW_RUN_NAME, "(resumed)")
        client.set_terminated(waiting)
        del os.environ["MLFLOW_RUN_ID"]
    run = _start_existing(earlier.info.run_id, nested=mlflow.active_run() is not None)
    if ERROR_TAG in run.data.tags:
        mlflow.delete_tag(ERROR_TAG)
    return run


@store_call
def _start(name: str, experiment: str | None, earlier: Run | None) -> Run:
    waiting = existing_run(os.environ.get("MLFLOW_RUN_ID"))
    # A sweep has chosen its child's run itself.
    if earlier and not (waiting and (parent_of(waiting) or waiting.info.run_id == earlier.info.run_id)):
        return _reopen(earlier)
    if is_under_mlflow_run():
        run = _start_existing(None)
        if experiment and mlflow.get_experiment(run.info.experiment_id).name != experiment:
            logger.warning(
                "--experiment is ignored, because `mlflow run` has already chosen the experiment. To use "
                "%s, pass it to `mlflow run` as --experiment-name.",
                experiment,
            )
        # A name from `mlflow run --run-name` stays. MLflow's own random ones look like merry-fox-123.
        if _RANDOM_NAME.fullmatch(run.info.run_name or ""):
            mlflow.set_tag(MLFLOW_RUN_NAME, name)
        return run
    outer = mlflow.active_run()
    chosen: str | None
    if experiment or not (outer or os.environ.keys() & {"MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"}):
        experiment = experiment or DEFAULT_EXPERIMENT
        databricks.check_experiment(experiment)
        client = mlflow.MlflowClient()
        found = client.get_experiment_by_name(experiment)
        chosen = found.experiment_id if found else client.create_experiment(experiment)
    else:
        chosen = outer.info.experiment_id if outer else None
    return mlflow.start_run(run_name=name, experiment_id=chosen, nested=outer is not None)
