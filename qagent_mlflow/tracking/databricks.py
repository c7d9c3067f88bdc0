"""What a Databricks workspace and its registry, Unity Catalog, demand of names, tags and experiments."""

import re
from urllib.parse import urlsplit

import mlflow

from qagent_mlflow.errors import InputError

_RESERVED_IN_TAG_KEYS = re.compile(r"[.,=/:-]")
_LONGEST_TAG_VALUE = 1000
_THREE_LEVELS = re.compile(r"[^\s.]{1,255}\.[^\s.]{1,255}\.[^\s.]{1,255}")
_WITHOUT_ALIASES = {
    "databricks": "Databricks' workspace registry",
    "uc": "MLflow's client for open-source Unity Catalog",
}


def is_workspace() -> bool:
    """Return whether runs are tracked in a Databricks workspace."""
    return _scheme(mlflow.get_tracking_uri()) == "databricks"


def is_unity_catalog() -> bool:
    return _scheme(mlflow.get_registry_uri()) == "databricks-uc"


def check_experiment(name: str) -> None:
    if is_workspace() and not name.startswith("/"):
        raise InputError(
            f"A Databricks experiment is named by a workspace path, and {name!r} is not one. "
            "Pass one such as --experiment /Users/YOU/qagent, or set MLFLOW_EXPERIMENT_NAME."
        )


def check_registry(model_name: str) -> None:
    """Raise InputError if the registry cannot hold qagent's versions under this name."""
    if registry := _WITHOUT_ALIASES.get(_scheme(mlflow.get_registry_uri())):
        raise InputError(
            f"{registry} has no aliases, which the gate needs. "
            "Set MLFLOW_REGISTRY_URI to databricks-uc or to an MLflow server."
        )
    if is_unity_catalog() and not _THREE_LEVELS.fullmatch(model_name):
        raise InputError(
            f"Unity Catalog cannot name a model {model_name!r}. Write CATALOG.SCHEMA.MODEL, with no spaces."
        )


def tag_key(key: str) -> str:
    """Return a tag's key as Unity Catalog takes it: `qagent.verdict` becomes `qagent_verdict`."""
    return _RESERVED_IN_TAG_KEYS.sub("_", key)


def tag_value(value: str) -> str:
    value = value.strip()
    return value if len(value) <= _LONGEST_TAG_VALUE else value[: _LONGEST_TAG_VALUE - 3] + "..."


def _scheme(uri: str) -> str:
    return urlsplit(uri).scheme or uri
