"""The cache of checkpoints that qagent makes. Each is made once, and kept under a hash of its recipe."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import cache_dir

RECIPE_FILE = "qagent_recipe.json"

# Makes the given folder, whose parent is a scratch folder, and writes its log to the second path.
# It returns the facts that the recipe could not know in advance.
Build = Callable[[Path, Path], Mapping[str, Any]]


def cached_build(source_name: str, kind: str, recipe: Mapping[str, Any], build: Build) -> Path:
    """Return the folder of the checkpoint with this recipe, and build it first if the cache lacks it."""
    stem = re.sub(r"[^\w.-]", "_", Path(source_name).name, flags=re.ASCII)[:100]
    folder = cache_dir() / "checkpoints" / f"{stem}-{kind}-{content_hash(recipe)[:16]}"
    if not _is_complete(folder):
        with _locked(folder):
            if not _is_complete(folder):
                _build(folder, recipe, build)
    return folder


def write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def _is_complete(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / RECIPE_FILE).read_bytes())["file_sizes"]
        return all((folder / file).stat().st_size == size for file, size in sizes.items())
    except (OSError, ValueError, KeyError):
        return False


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(f"{folder}.lock")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process that is making {folder.name}", file=sys.stderr)
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache {folder.parent}: {error.strerror}. "
            "Set QAGENT_CACHE to another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _build(folder: Path, recipe: Mapping[str, Any], build: Build) -> None:
    # The lock is ours, so these are a damaged checkpoint and the remains of builds that were killed.
    for stale in (folder, *folder.parent.glob(f"{folder.name}.partial-*")):
        shutil.rmtree(stale, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(prefix=f"{folder.name}.partial-", dir=folder.parent) as scratch:
            output = Path(scratch, "checkpoint")
            _seal(output, {**recipe, **build(output, Path(f"{folder}.log"))})
            output.rename(folder)
    except OSError as error:
        raise RunError(
            f"Cannot write the checkpoint {folder}: {error.strerror or error}. "
            "Free some space, or set QAGENT_CACHE to another folder."
        ) from None


def _seal(output: Path, made: dict[str, Any]) -> None:
    files = [path for path in sorted(output.rglob("*")) if path.is_file()]
    sizes = {path.relative_to(output).as_posix(): path.stat().st_size for path in files}
    write_json(output / RECIPE_FILE, {"recipe": made, "file_sizes": sizes})
    # Otherwise a power cut could keep the rename and lose the data.
    for path in (*files, output / RECIPE_FILE):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
