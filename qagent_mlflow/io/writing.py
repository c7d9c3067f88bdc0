"""Writes files so that a crash leaves no half-written one."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.paths import user_path

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def full_disk_error(path: object, error: OSError) -> RunError:
    return RunError(
        f"Cannot write {path}: {error.strerror}. Make room on that disk, and run the same command again."
    )


def write_atomically(path: Path, text: str | Iterable[str]) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8") as file:
            file.writelines([text] if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_output(path: Path, text: str | Iterable[str]) -> None:
    """Write to a file that the user named. It may be a link, or a device such as /dev/stdout."""
    path = user_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines([text] if isinstance(text, str) else text)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise full_disk_error(path, error) from None
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
