"""Fixes the date that a chat template prints, so that a prompt does not depend on the day of the run."""

from datetime import datetime
from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.io.text import read_text
from qagent_mlflow.io.writing import write_atomically

# It is the same for every run, so that runs from different days can be compared and resumed.
TEMPLATE_DATE = datetime(2025, 7, 1, 12)
_CLOCK = "strftime_now"
_DIRECTIVES = [f"%{code}" for code in "aAbBcdDefFGhHIjmMpRSTuUVwWxXyYzZ"] + [f"%-{code}" for code in "dHIm"]


def template_date(template: str | None) -> str | None:
    """Return the date for the manifest, or None if the template does not read the clock."""
    return TEMPLATE_DATE.date().isoformat() if template and _CLOCK in template else None


def with_fixed_date(template: str) -> str:
    """Return the template with its own definition of the clock function, which any Jinja engine will use."""
    if not template_date(template):
        return template
    # Not every C library knows the directives that drop a leading zero.
    values = {
        each: TEMPLATE_DATE.strftime(each.replace("-", "")).lstrip("0" if "-" in each else "")
        for each in _DIRECTIVES
    }
    filters = "".join(f" | replace('{directive}', '{value}')" for directive, value in values.items())
    # The macro's closing tag strips no white space, since the template's own may matter.
    return f"{{% macro {_CLOCK}(format) %}}{{{{ format{filters} }}}}{{% endmacro %}}\n{template}"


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
