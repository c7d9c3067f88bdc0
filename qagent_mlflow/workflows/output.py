"""Where a run's files go when the user names no folder."""

import re
from collections.abc import Callable
from itertools import count
from pathlib import Path

from qagent_mlflow.files import content_hash
from qagent_mlflow.options import Config
from qagent_mlflow.precision.spec import parse_precisions

_ROOT = "qagent-runs"
# These change how a run goes, but not what it finds.
INCIDENTAL = {
    "concurrency",
    "reply_timeout",
    "server_errors",
    "experiment",
    "traces",
    "checks",
    "resume",
    "register",
    "executor",
    "ray",
}


def named_model(config: Config) -> str | None:
    """None where every precision has its own endpoint, which may serve something else than `model` says."""
    own_endpoints = config.precisions and all(each.url for each in parse_precisions(config.precisions))
    return None if own_endpoints else config.model


def model_name(config: Config) -> str:
    return re.sub(r"[^\w.-]", "_", Path(named_model(config) or "model").name)[:80]


def output_folder(config: Config, kind: str, is_complete: Callable[[Path], bool]) -> Path:
    """The same settings give the same folder until its run is complete, so that a command resumes.

    After that they give a new one: an endpoint may have other weights behind the same URL by now.
    """
    if config.output:
        return config.output
    settings = content_hash([kind, config.model_dump(mode="json", exclude=INCIDENTAL)])[:8]
    stem = f"{model_name(config)}-{kind}-{settings}"
    folders = (Path(_ROOT, stem if number == 1 else f"{stem}-{number}").absolute() for number in count(1))
    return next(folder for folder in folders if not is_complete(folder))
