"""Copies a checkpoint's files between two machines' caches, in chunks."""

import shutil
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import RunError
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.precision.repository import open_repository

_PIECE = 32 * 2**20

# Calls a method of a `FileStore`, here or on a node.
Call = Callable[..., Awaitable[Any]]


class FileStore:
    """One machine's cache of copied files. Each folder is stored under a hash of its content."""

    def __init__(self) -> None:
        self._arriving: dict[str, Path] = {}

    def find(self, key: str) -> str | None:
        return str(_place(key)) if _place(key).is_dir() else None

    def read(self, path: str, offset: int) -> bytes:
        with Path(path).open("rb") as file:
            file.seek(offset)
            return file.read(_PIECE)

    def listing(self, folder: str) -> list[str]:
        repository = open_repository(folder, None)
        return [*repository.small_files(), *repository.weight_files()]

    def append(self, key: str, name: str, piece: bytes) -> None:
        try:
            if key not in self._arriving:
                _place(key).parent.mkdir(parents=True, exist_ok=True)
                self._arriving[key] = Path(tempfile.mkdtemp(".partial", key[:16], _place(key).parent))
            path = self._arriving[key] / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(piece)
        except OSError as error:
            if partial := self._arriving.pop(key, None):
                shutil.rmtree(partial, ignore_errors=True)
            raise RunError(
                f"Cannot write to {_place(key).parent}: {error.strerror}. Free some space, or set "
                "QAGENT_CACHE to another folder on that machine."
            ) from None

    def seal(self, key: str) -> str:
        arrived = self._arriving.pop(key)
        try:
            arrived.rename(_place(key))
        except OSError:
            # Another replica on this node was quicker.
            shutil.rmtree(arrived)
        return str(_place(key))


def local_call(store: FileStore) -> Call:
    async def call(method: str, *arguments: object) -> Any:
        return getattr(store, method)(*arguments)

    return call


async def copy_files(
    source: Call, folder: str, target: Call, key: str, names: list[str] | None = None
) -> str:
    """Copy files unless the target has them, and return their folder there.

    The default is a whole checkpoint.
    """
    if found := await target("find", key):
        return str(found)
    for name in names or await source("listing", folder):
        offset, piece = 0, None
        while piece is None or len(piece) == _PIECE:
            piece = await source("read", f"{folder}/{name}", offset)
            await target("append", key, name, piece)
            offset += len(piece)
    return str(await target("seal", key))


def _place(key: str) -> Path:
    return cache_dir() / "checkpoints" / f"ray-{key[:24]}"
