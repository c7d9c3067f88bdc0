"""`qagent quantize`: a cached checkpoint."""

import os
from pathlib import Path

from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.precision.cache import RECIPE_FILE
from qagent_mlflow.precision.quantize import prepare_checkpoint
from qagent_mlflow.precision.spec import parse_precision


def quantize(config: Config, precision: str) -> Path:
    """Return the folder of the config's model at this precision, made now unless the cache has it."""
    parsed = parse_precision(precision)
    if not parsed.needs_quantizing:
        raise InputError(
            f"{parsed} needs no quantizing: it is run as it is, or converted as it loads. "
            "Give gptq4, gptq8, awq4, rtn4 or rtn8."
        )
    folder = Path(prepare_checkpoint(config.model, parsed, config.quantize, revision=config.revision).name)
    # Only `mlflow run` has a run waiting for this. By itself the command needs no store.
    if "MLFLOW_RUN_ID" in os.environ:
        from qagent_mlflow.tracking import results
        from qagent_mlflow.tracking.store import active_run, store_errors

        with active_run(folder.name, None), store_errors(RunError, f"The checkpoint is in {folder}."):
            results.log_params({"checkpoint": folder})
            results.log_files([folder / RECIPE_FILE])
    return folder
