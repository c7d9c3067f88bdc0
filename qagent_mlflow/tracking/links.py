"""Addresses in the MLflow UI."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from mlflow.entities import Run

from qagent_mlflow.io.redact import without_login
from qagent_mlflow.tracking import databricks
from qagent_mlflow.tracking.registry import Version
from qagent_mlflow.tracking.store import tracking_uri

_LOCAL_PORT = 5000
_LOCAL_UI = f"http://127.0.0.1:{_LOCAL_PORT}"


@dataclass(frozen=True)
class RunView:
    """Where to see a run."""

    page: str
    # The command that starts the UI at that address. None if the store is a server, which has its own.
    start_ui: str | None = None


def view_of(run: Run) -> RunView:
    if databricks.is_workspace():
        return RunView(
            f"Run {run.info.run_id} of experiment {run.info.experiment_id} in your Databricks workspace"
        )
    uri = without_login(tracking_uri())
    if _is_server(uri):
        return RunView(run_page(run))
    command = f"{_mlflow_program()} ui --backend-store-uri {shlex.quote(uri)} --port {_LOCAL_PORT}"
    return RunView(run_page(run), command)


def to_store(address: str) -> str:
    """Return the address for a tag. A local store's UI may be started on any port, so that is left out."""
    return address if _is_server(tracking_uri()) else relative(address)


def relative(address: str) -> str:
    """Return the address for a link within the UI, which works whatever host and port serve it."""
    return address if databricks.is_workspace() else address.removeprefix(f"{_ui()}/")


def version_page(version: Version) -> str:
    if databricks.is_workspace():
        return version.uri
    return f"{_ui()}/#/models/{quote(version.name, safe='')}/versions/{version.number}"


def run_page(run: Run) -> str:
    if databricks.is_workspace():
        # The tracking URI does not hold the workspace's address.
        return f"runs:/{run.info.run_id}"
    return f"{_experiment(run)}/runs/{run.info.run_id}"


def artifact_page(run: Run, path: str) -> str:
    if databricks.is_workspace():
        return f"{run_page(run)}/{path}"
    return f"{run_page(run)}/artifacts/{path}"


def overlaid(parent: Run, run_ids: Sequence[str], metric: str) -> str:
    """Return the page that overlays the runs' curves. The experiment's own chart view hides child runs."""
    query = {
        "runs": run_ids,
        "metric": metric,
        "experiments": [parent.info.experiment_id],
        "plot_metric_keys": [metric],
    }
    # The page needs `runs` first. It plots against time by default, and a curve's points all have the same.
    return f"{_ui()}/#/metric?{_encoded(query)}&x_axis=step"


def compared(parent: Run, run_ids: Sequence[str]) -> str:
    """Return the page that has the runs' parameters and metrics side by side."""
    return f"{_ui()}/#/compare-runs?{_encoded({'runs': run_ids, 'experiments': [parent.info.experiment_id]})}"


def paired_traces(parent: Run, baseline: str, candidate: str) -> str:
    return f"{_experiment(parent)}/evaluation-runs?selectedRunUuid={candidate}&compareToRunUuid={baseline}"


def traces_page(run: Run) -> str:
    return f"{run_page(run)}/traces"


def _encoded(query: Mapping[str, object]) -> str:
    return urlencode({key: json.dumps(value, separators=(",", ":")) for key, value in query.items()})


def _experiment(run: Run) -> str:
    return f"{_ui()}/#/experiments/{run.info.experiment_id}"


def _ui() -> str:
    uri = without_login(tracking_uri())
    return uri.rstrip("/") if _is_server(uri) else _LOCAL_UI


def _is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def _mlflow_program() -> str:
    """Return the path of `mlflow`, since the user's shell may not have this environment activated."""
    beside = Path(sys.executable).with_name("mlflow")
    return shlex.quote(str(beside)) if beside.exists() else "mlflow"
