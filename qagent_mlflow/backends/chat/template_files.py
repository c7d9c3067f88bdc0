"""Reads a user's chat template, and saves a template for a server to read."""

from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.io.text import read_text
from qagent_mlflow.io.writing import write_atomically


def read_template(path: str) -> str:
    """Read a user's template. Servers get a saved copy, since they would keep a byte-order mark as text."""
    template = read_text(Path(path), "chat template")
    if not template.strip():
        raise InputError(f"The chat template {path} is empty. Put the template in it, or leave it out.")
    return template


def saved_template(template: str) -> Path:
    """Return a file in the cache with this template, for a server to read."""
    path = cache_dir() / "templates" / f"{content_hash(template)[:16]}.jinja"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, template)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Set QAGENT_CACHE to another folder."
        ) from None
    return path
