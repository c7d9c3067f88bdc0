"""Handles --checkpoint, by which users declare the weights that an endpoint serves."""

import re
from collections.abc import Sequence
from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import redact
from qagent_mlflow.manifest import Weights
from qagent_mlflow.precision.checkpoint import fingerprint, inspect_checkpoint
from qagent_mlflow.precision.spec import absolute_if_local

HUB = "hf://"
_URI = re.compile(r"[a-z][a-z0-9+-]*://")
_LABELLED = re.compile(r"([\w.-]+)\s*=\s*(.+)")


def declarations(texts: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """Return the declared checkpoints by label. `labels` are those of all the precisions."""
    found = {}
    for text in texts:
        if match := _LABELLED.fullmatch(text):
            label, name = match[1].lower(), match[2]
        elif len(labels) == 1:
            label, name = labels[0], text
        else:
            raise InputError("--checkpoint must say which precision it is for. Write LABEL=CHECKPOINT.")
        if label in found:
            raise InputError(f"--checkpoint gives {label} two checkpoints. Remove one.")
        found[label] = name
    return found


def normalize_declaration(text: str) -> str:
    if match := _LABELLED.fullmatch(text):
        return f"{match[1].lower()}={normalize_checkpoint_name(match[2])}"
    return normalize_checkpoint_name(text)


def normalize_checkpoint_name(name: str) -> str:
    name = name.strip().removeprefix(HUB).removeprefix("file://")
    if redact(name) != name or (_URI.match(name) and "?" in name):
        raise InputError(
            f"The checkpoint {redact(name).partition('?')[0]} holds a login or a query, which would be "
            "stored with the run. Remove that part of the address."
        )
    return name.rstrip("/") if _URI.match(name) else absolute_if_local(name)


def with_declared_checkpoint(weights: Weights, name: str) -> Weights:
    """Add a declared checkpoint.

    A folder is hashed, a hub id is pinned, and another address is taken as given.
    """
    facts: dict[str, object] = {"declared": True, "checkpoint": name}
    if not _URI.match(name):
        checkpoint = inspect_checkpoint(name)
        facts |= {"checkpoint": checkpoint.name, "revision": checkpoint.revision}
        if stored := checkpoint.quantization:
            facts["quantization"] = stored.summary()
        if not checkpoint.revision:
            found = fingerprint(checkpoint)
            facts |= {"checkpoint_hash": found.sha256, "checkpoint_bytes": found.size_bytes}
    return Weights.model_validate(
        weights.model_dump(include={"model", "precision", "precision_spec"}) | facts
    )


def address(weights: Weights) -> str | None:
    """Return where any machine can find the weights. That is None for a folder, and for unknown weights."""
    name = weights.checkpoint
    if not name or Path(name).is_absolute():
        return None
    return name if _URI.match(name) else f"{HUB}{name}@{weights.revision}"
