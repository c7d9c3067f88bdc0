"""Names a run's output folder when the user gives none."""

import re
from collections.abc import Callable
from itertools import count
from pathlib import Path

from qagent_mlflow.config.fields import Identity
from qagent_mlflow.config.options import Config
from qagent_mlflow.io.hashing import content_hash

RUNS_FOLDER = "qagent-runs"


def short_model_name(model: str | None) -> str:
    """Return the last part of a model's name, in characters that suit a folder or a run."""
    return re.sub(r"[^\w.-]", "_", Path(model or "model").name)[:80]


def output_folder(config: Config, model: str | None, kind: str, is_complete: Callable[[Path], bool]) -> Path:
    """Return --output, or else a folder named after the options, so that the same command resumes its run.

    Once that run is complete the same command gets a new folder, since an endpoint may serve other weights.
    """
    if config.output:
        return config.output
    identity = config.identity(Config.model_fields.keys() - Config.names_with(Identity.NONE))
    stem = f"{short_model_name(model)}-{kind}-{content_hash([kind, identity])[:8]}"
    folders = (
        Path(RUNS_FOLDER, stem if number == 1 else f"{stem}-{number}").absolute() for number in count(1)
    )
    return next(folder for folder in folders if not is_complete(folder))
