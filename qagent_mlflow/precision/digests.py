"""SHA-256 of files, remembered between runs, because a large model takes minutes to read."""

import contextlib
import hashlib
import re
import time
from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.io.writing import write_atomically

_SHA256 = re.compile(r"[0-9a-f]{64}")
_WORTH_REMEMBERING_BYTES = 2**20
# File times are coarse, so a file this new could change again and keep its times.
_SETTLED_SECONDS = 2


def file_digest(path: Path) -> str:
    try:
        return _remembered_digest(path.resolve())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def _remembered_digest(path: Path) -> str:
    stat = path.stat()
    # The change time catches a rewrite that restored the modification time.
    identity = [str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    memo = cache_dir() / "digests" / content_hash(identity)
    with contextlib.suppress(OSError, UnicodeDecodeError):
        if _SHA256.fullmatch(known := memo.read_text()):
            return known
    settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if settled and stat.st_size >= _WORTH_REMEMBERING_BYTES:
        # A cache that cannot be written only costs time.
        with contextlib.suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(memo, digest)
    return digest
