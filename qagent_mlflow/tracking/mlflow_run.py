"""Tells whether `mlflow run` started this process, without importing MLflow."""

import os


def is_under_mlflow_run() -> bool:
    """Return whether `mlflow run` has made a run that waits for this process's results."""
    return "MLFLOW_RUN_ID" in os.environ
