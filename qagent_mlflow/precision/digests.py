"""SHA-256 and other facts of files, remembered between runs, because a large model takes minutes to read."""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.io.writing import write_atomically

_WORTH_REMEMBERING_BYTES = 2**20
# File times are coarse, so a file this new could change again and keep its times.
_SETTLED_SECONDS = 2


def file_digest(path: Path) -> str:
    return str(remembered(path, "sha256", _sha256))


def remembered(path: Path, fact: str, read: Callable[[Path], Any]) -> Any:
    """Return the JSON value `read(path)`, from the cache if the file has not changed since it was read."""
    try:
        return _remembered(path.resolve(), fact, read)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remembered(path: Path, fact: str, read: Callable[[Path], Any]) -> Any:
    stat = path.stat()
    # The change time catches a rewrite that restored the modification time.
    identity = [fact, str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    memo = cache_dir() / "digests" / content_hash(identity)
    with contextlib.suppress(OSError, ValueError):
        return json.loads(memo.read_bytes())
    settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
    value = read(path)
    if settled and stat.st_size >= _WORTH_REMEMBERING_BYTES:
        # A cache that cannot be written only costs time.
        with contextlib.suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(memo, json.dumps(value))
    return value
