"""Reads DMOJ folders and Kattis packages. What cannot be judged as its authors meant is refused."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.formats import dmoj, kattis
from qagent_mlflow.judge.formats.folder import Folder
from qagent_mlflow.judge.problem import Problem


@dataclass(frozen=True)
class Description:
    statement: str
    interactive: bool
    difficulty: str | None
    source: str | None


def is_problem(path: Path) -> bool:
    return any((path / name).exists() for name in (dmoj.CONFIG, kattis.CONFIG))


def load_problem(folder: Path, *, with_limits: bool = True) -> Problem:
    """Check that all that the problem names is there, without reading its test data."""
    files = _open(folder)
    return (dmoj.load if files.has(dmoj.CONFIG) else kattis.load)(files, with_limits)


def describe_problem(folder: Path) -> Description:
    """Read what is needed to select and pose a problem, without opening any archive."""
    files = _open(folder)
    if files.has(dmoj.CONFIG):
        settings, statement = files.yaml(dmoj.CONFIG), dmoj.statement(files)
        interactive = "interactive" in settings
    else:
        settings, statement = files.yaml(kattis.CONFIG), kattis.statement(files)
        interactive = kattis.is_interactive(files)
    difficulty = _label(settings.get("difficulty"))
    return Description(
        statement, interactive, difficulty and difficulty.lower(), _label(settings.get("source"))
    )


def _open(path: Path) -> Folder:
    wanted = f"Give the folder that holds a problem's {dmoj.CONFIG} (DMOJ) or {kattis.CONFIG} (Kattis)."
    if not path.is_dir():
        raise InputError(f"The problem {path} {'is a file' if path.exists() else 'does not exist'}. {wanted}")
    if not is_problem(path):
        raise InputError(f"The folder {path} is not a problem. {wanted}")
    return Folder(path)


def _label(value: JsonValue) -> str | None:
    # Kattis allows a list of sources, and a mapping with a name and an address.
    if isinstance(value, list):
        return _label(value[0]) if value else None
    if isinstance(value, dict):
        return _label(value.get("name"))
    return None if value is None else str(value).strip() or None
