"""Downloads an experiment's traces, for replay."""

import logging
from pathlib import Path

import mlflow

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import write_errors
from qagent_mlflow.tracking.calls import store_call, store_transfer
from qagent_mlflow.tracking.store import require_store

# Each trace is a download, so a busy experiment is not read whole.
MOST_TRACES = 20_000
_PAGE = 100

logger = logging.getLogger(__name__)


def export_traces(experiment: str, path: Path) -> None:
    """Write the newest traces of an experiment, given by its name or id, to a JSON Lines file."""
    require_store(f"the experiment {experiment}")
    count, token = 0, None
    with write_errors(path), path.open("w", encoding="utf-8") as file:
        search, locations = store_transfer(mlflow.MlflowClient().search_traces), [_experiment_id(experiment)]
        while count < MOST_TRACES:
            page = search(
                locations=locations, max_results=_PAGE, order_by=["timestamp_ms DESC"], page_token=token
            )
            file.writelines(f"{trace.to_json()}\n" for trace in page)
            count, token = count + len(page), page.token
            if not token:
                break
    if not count:
        raise InputError(f"The experiment {experiment} has no traces. Name the one that your agent logs to.")
    if token:
        logger.warning("Only the newest %d traces of the experiment %s are sampled.", count, experiment)


@store_call
def _experiment_id(experiment: str) -> str:
    found = mlflow.get_experiment_by_name(experiment)
    if not found and experiment.isdecimal():
        found = mlflow.get_experiment(experiment)
    if not found:
        raise InputError(
            f"MLflow has no experiment named {experiment}. Check the name and MLFLOW_TRACKING_URI."
        )
    return str(found.experiment_id)
