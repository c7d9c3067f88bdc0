"""What --traffic names: a file, a folder, a pattern of files, or an MLflow experiment."""

import glob
from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import EPISODES_FILE
from qagent_mlflow.io.paths import user_path

# tau2 can split a run into one file about the run, and a folder with a file for each simulation.
TAU2_RUN_FILE, TAU2_SIMULATIONS = "results.json", "simulations"
_EXPERIMENT = "experiment:"
_LOG_SUFFIXES = frozenset((".json", ".jsonl", ".ndjson", ".log", ".traj"))


def experiment_in(source: str) -> str | None:
    """Return the experiment's name or id, or None if the source names files."""
    if not source.lower().startswith(_EXPERIMENT):
        return None
    if not (name := source[len(_EXPERIMENT) :].strip()):
        raise InputError(f"--traffic {source} lacks a name. Write {_EXPERIMENT}NAME, or its id.")
    return name


def normalize_source(source: str) -> str:
    name = experiment_in(source.strip())
    return _EXPERIMENT + name if name else str(user_path(source.strip()).absolute())


def log_files(source: str | Path) -> list[Path]:
    """Return the files that a path names: itself, the logs in a folder, or the matches of a pattern."""
    path = user_path(source)
    if path.name == TAU2_RUN_FILE and path.with_name(TAU2_SIMULATIONS).is_dir():
        path = path.with_name(TAU2_SIMULATIONS)
    if path.is_dir():
        found = list(path.glob(f"{EPISODES_FILE}*")) or [
            file for file in path.rglob("[!.]*") if _LOG_SUFFIXES & set(map(str.lower, file.suffixes))
        ]
    elif path.exists() and not path.is_file():
        raise InputError(
            f"The traffic {path} is a pipe or a device, but qagent has to read it twice. Save it in a file."
        )
    else:
        found = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not (files := sorted(file for file in found if file.is_file())):
        if path.is_dir():
            raise InputError(f"The traffic folder {path} holds no JSON or JSON Lines file. Check the path.")
        raise InputError(
            f"The traffic {path} does not exist. Check the path. "
            f"For traces in MLflow, write {_EXPERIMENT}NAME."
        )
    return files
