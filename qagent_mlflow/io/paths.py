"""Resolves users' paths, and finds qagent's own folders and the programs that it runs."""

import os
import shutil
import sys
from pathlib import Path

from qagent_mlflow.errors import InputError


def user_path(name: str | Path) -> Path:
    """Return a user's path with `~` expanded. Raises InputError for a name that no file could have."""
    try:
        path = Path(name).expanduser()
        path.exists()
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or "there is no such home folder"
        raise InputError(f"Cannot use the path {name}: {reason}. Check the path.") from None
    return path


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """Return the sorted matches without hidden files, such as the `._NAME` that macOS puts beside a copy."""
    return sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))


def cache_dir() -> Path:
    if chosen := os.environ.get("QAGENT_CACHE"):
        return user_path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qagent"


def project_dir() -> Path:
    """Return the folder with MLproject and tasks/: inside an installed wheel, or the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "project" if (package / "project").is_dir() else package.parent


def installed_program(name: str) -> Path | None:
    """Find a program beside this Python, since its environment may not be activated, or on PATH."""
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    return Path(found).absolute() if found else None
