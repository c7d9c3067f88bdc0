"""`qagent quantize`: a cached checkpoint."""

from pathlib import Path

from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.plan.normal_form import normalize_settings
from qagent_mlflow.precision.cache import RECIPE_FILE
from qagent_mlflow.precision.gguf_build import first_file, prepare_gguf
from qagent_mlflow.precision.quantize.build import prepare_checkpoint
from qagent_mlflow.precision.spec import parse_precision
from qagent_mlflow.tracking.mlflow_run import is_under_mlflow_run


def quantize(config: Config, precision: str) -> Path:
    """Return the config's model at this precision, made now unless the cache has it.

    That is a folder, or for a GGUF type a file.
    """
    parsed = parse_precision(precision)
    if parsed.needs_quantizing:
        made = prepare_checkpoint(config.model, parsed, config.quantize, revision=config.revision)
    elif not parsed.source and (parsed.spec.gguf_type or (parsed.dtype and config.llamacpp.converter)):
        made = prepare_gguf(parsed, normalize_settings(config))
    else:
        raise InputError(
            f"{parsed} needs no quantizing: it is run as it is, or converted as it loads. "
            "Give gptq4, gptq8, awq4, rtn4 or rtn8, or a GGUF type such as q8_0."
        )
    path = first_file(made) if made.gguf else Path(made.name)
    # Only `mlflow run` has a run waiting for this. By itself the command needs no store.
    if is_under_mlflow_run():
        from qagent_mlflow.tracking import results
        from qagent_mlflow.tracking.store import active_run

        with active_run(path.name, None):
            results.log_params({"checkpoint": path})
            results.log_files([(path.parent if made.gguf else path) / RECIPE_FILE])
    return path
