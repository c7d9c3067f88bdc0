"""Finds BFCL's wheel, and downloads it on first use.

The wheel is never installed, because its dependencies conflict with ours. Its code runs straight from the
file, so only the file with the pinned hash is accepted.
"""

import hashlib
import logging
import subprocess
import sys
import tempfile
from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import cache_dir, user_path
from qagent_mlflow.io.redact import redact

VERSION = "2026.3.23"
SHA256 = "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a"
FILE_NAME = f"bfcl_eval-{VERSION}-py3-none-any.whl"
_DOWNLOAD = ("pip", "download", "--no-deps", "--only-binary=:all:", f"bfcl-eval=={VERSION}")
_HOW_TO_GET = f"On a machine with a network, run `{' '.join(_DOWNLOAD)}`, and pass that file as --data."

logger = logging.getLogger(__name__)


def find_wheel(data: Path | None) -> Path:
    """Return the checked wheel. `data` is the wheel, a folder that holds it, or None for the cache."""
    if data is None:
        cached = cache_dir() / "bfcl" / FILE_NAME
        return cached if cached.is_file() and _is_pinned(cached) else _download(cached)
    path = user_path(data).absolute()
    if path.is_dir():
        path /= FILE_NAME
    if not path.is_file():
        raise InputError(f"BFCL's wheel is not at {path}. {_HOW_TO_GET}")
    if not _is_pinned(path):
        raise InputError(f"{path} is not the wheel of bfcl-eval {VERSION}: its hash differs. {_HOW_TO_GET}")
    return path


def _is_pinned(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == SHA256
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def _download(target: Path) -> Path:
    """Download through pip, so that the user's own index, proxy and credentials apply."""
    logger.info("Downloading bfcl-eval %s (2 MB) into %s.", VERSION, target.parent)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            pip = subprocess.run(
                [sys.executable, "-P", "-m", *_DOWNLOAD, "--dest", folder, "--disable-pip-version-check"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
            found = Path(folder, FILE_NAME)
            if pip.returncode or not found.is_file():
                said = redact(pip.stderr).strip().rpartition("\n")[2].rstrip(".")
                raise InputError(f"pip could not download BFCL ({said}). {_HOW_TO_GET}")
            if not _is_pinned(found):
                raise InputError(
                    f"pip's index gave a {FILE_NAME} whose SHA-256 is not {SHA256}, so it was discarded. "
                    f"Check the index. {_HOW_TO_GET}"
                )
            return found.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write to {target.parent}: {error.strerror}. Set QAGENT_CACHE to another folder."
        ) from None
