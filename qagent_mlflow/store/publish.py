"""Logs a finished evaluation or import to its MLflow run."""

import logging
from collections.abc import Mapping
from pathlib import Path

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.trace_selection import differing_episodes
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.io.output_folder import CONFIG_FILE, server_log
from qagent_mlflow.plan.parameters import arm_parameters
from qagent_mlflow.report.charts import save_charts
from qagent_mlflow.report.table import main_figures
from qagent_mlflow.store.traces import log_differing_episodes, log_sampled_traces
from qagent_mlflow.tracking import results
from qagent_mlflow.tracking.evidence import store_evidence
from qagent_mlflow.tracking.store import COMMAND_TAG, PRECISION_TAG, ROLE_TAG
from qagent_mlflow.tracking.uploads import drop_parts


def log_run(run: Run, folder: Path, run_id: str, traces: int, baseline: Run | None = None) -> None:
    """Log a run's files, metrics, charts and traces to the active run. It is safe to call again."""
    is_private = any(episode.private for episode in run.facts)
    store_evidence(run_id, folder)
    # A run's page lists its metrics in the order of their logging.
    log_main_figures({run_id: run})
    if run.manifest:
        # A server may log the requests that it fails on.
        results.log_files([] if is_private else [server_log(folder, run.manifest.engine.backend)])
        results.log_manifest(run.manifest)
    results.log_metrics(run.summary)
    results.log_signatures(run.summary)
    results.log_files(save_charts({run.name: run.summary}, folder / "charts"), "charts")
    log_sampled_traces({run_id: run}, traces, baseline)
    if baseline:
        log_differing_episodes(differing_episodes(baseline, [run]))


def log_settings(arm: Arm, folder: Path, run_id: str) -> None:
    """Log what is known of an arm before it plays, which includes all that `--resume` needs."""
    results.log_files([folder / CONFIG_FILE], run_id=run_id)
    tags = {COMMAND_TAG: "evaluate", PRECISION_TAG: str(arm.precision)}
    if arm.role:
        tags[ROLE_TAG] = arm.role.value
    results.set_tags(tags, run_id)
    results.log_params(arm_parameters(arm), run_id)


def log_arm(arm: Arm, run: Run, folder: Path, run_id: str, traces: int, baseline: Run | None = None) -> None:
    """Log a run that qagent has played, with the values that it really used."""
    logging.getLogger(__name__).info("The episodes are saved in %s. Logging them to MLflow.", folder)
    log_run(run, folder, run_id, traces, baseline)
    results.log_params(arm_parameters(arm, run.manifest))
    drop_parts(run_id)


def log_main_figures(runs: Mapping[str, Run]) -> None:
    """Give each run the same few metrics, which MLflow lists first. `runs` is keyed by run id."""
    found = main_figures({run_id: run.summary for run_id, run in runs.items()})
    for run_id, figures in found.items():
        results.log_main_figures(run_id, figures)
