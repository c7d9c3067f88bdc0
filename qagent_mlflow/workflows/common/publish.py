"""Logs a finished evaluation or import to its MLflow run."""

import logging
from collections.abc import Mapping
from pathlib import Path

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.trace_selection import select_traces
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE, server_log
from qagent_mlflow.report.charts import save_charts
from qagent_mlflow.tracking import results
from qagent_mlflow.tracking.store import store_errors
from qagent_mlflow.tracking.traces import log_traces


def log_run(run: Run, folder: Path, run_id: str, traces: int, baseline: Run | None = None) -> None:
    """Log a run's files, metrics, charts and traces to the active run. It is safe to call again."""
    results.log_files([folder / EPISODES_FILE, folder / MANIFEST_FILE])
    if run.manifest:
        results.log_files([server_log(folder, run.manifest.engine.backend)])
        results.log_manifest(run.manifest)
    results.log_metrics(run.summary)
    results.log_signatures(run.summary)
    results.log_files(save_charts({run.name: run.summary}, folder / "charts"), "charts")
    log_selected_traces({run_id: run}, traces, baseline)


def log_selected_traces(runs: Mapping[str, Run], cap: int, baseline: Run | None = None) -> None:
    """Log the same episodes of each run as traces. `runs` is keyed by run id. A failure only warns."""
    if not cap:
        return
    chosen = select_traces([*runs.values(), *filter(None, [baseline])], cap)
    try:
        with store_errors(RunError, "The episodes are logged, but not all their traces."):
            for run_id, run in runs.items():
                wanted = (each.index for each in run.facts if each.key in chosen and each.scored)
                log_traces(run_id, (run.episodes[index] for index in wanted), cap)
    except RunError as error:
        logging.getLogger(__name__).warning("%s", error)
