"""The model registry: versions, their tags and their aliases."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from qagent_mlflow.errors import InputError, RunError, StoreError
from qagent_mlflow.io.redact import redact
from qagent_mlflow.migrations import upgrade_version_tags
from qagent_mlflow.tracking import databricks
from qagent_mlflow.tracking.calls import store_call, store_transfer
from qagent_mlflow.tracking.store import require_store

_URI = re.compile(
    r"models:/(?P<name>[^/]+?)(?:/v?(?P<number>[0-9]{1,9})|@(?P<alias>[\w-]+))/?", re.IGNORECASE
)
_MISSING = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "INVALID_PARAMETER_VALUE")


class AliasNotMoved(RunError):
    """An alias is known not to be on the version that was to get it."""


@dataclass(frozen=True)
class Version:
    name: str
    number: str
    source: str
    run_id: str | None
    # As the registry stores them. Read one with `tag`, since Unity Catalog spells keys in its own way.
    tags: Mapping[str, str]
    # In milliseconds since 1970.
    created_at: int = 0

    def tag(self, key: str) -> str | None:
        return self.tags.get(key, self.tags.get(databricks.tag_key(key)))

    def tags_under(self, prefix: str) -> dict[str, str]:
        """Return the tags whose keys begin so, by the rest of their keys."""
        return {
            key.removeprefix(start): value
            for key, value in self.tags.items()
            for start in {prefix, databricks.tag_key(prefix)}
            if key.startswith(start)
        }

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


@store_call
def find_version(uri: str) -> Version:
    """Find the version at `uri`, which is models:/NAME/NUMBER or models:/NAME@ALIAS."""
    if not (match := _URI.fullmatch(uri.strip())):
        raise InputError(
            f"{uri} does not name a model version. Write models:/NAME/NUMBER or models:/NAME@ALIAS."
        )
    require_store(uri)
    name, alias = match["name"], match["alias"]
    databricks.check_registry(name)
    aliases = aliases_of(name)
    if alias and alias not in aliases:
        known = f"Its aliases are {', '.join(aliases)}." if aliases else "It has no alias yet."
        raise InputError(f"The model {name} has no alias {alias!r}. {known}")
    try:
        number = aliases[alias] if alias else match["number"]
        return _version(mlflow.MlflowClient().get_model_version(name, number))
    except MlflowException as error:
        if error.error_code not in _MISSING:
            raise
    numbers = ", ".join(version.number for version in versions_of(name)[-10:]) or "none"
    raise InputError(
        f"The model {name} has no version {match['number']}. Its newest versions are: {numbers}."
    )


@store_call
def aliases_of(name: str) -> dict[str, str]:
    try:
        aliases = mlflow.MlflowClient().get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code not in _MISSING:
            raise
        place = redact(mlflow.get_registry_uri())
        raise InputError(
            f"No model {name!r} is registered in {place}. Check the name and the store."
        ) from None
    return {alias: str(number) for alias, number in aliases.items()}


@store_call
def versions_of(name: str) -> list[Version]:
    """Return a registered model's versions, the oldest first."""
    quote = '"' if "'" in name else "'"
    found = mlflow.search_model_versions(filter_string=f"name={quote}{name}{quote}")
    if databricks.is_unity_catalog():
        # Its searches return no tags.
        found = [mlflow.MlflowClient().get_model_version(name, version.version) for version in found]
    return sorted(map(_version, found), key=lambda version: int(version.number))


def check_name(name: str) -> None:
    if not name.strip() or re.search(r'[/:@"\\%]', name) or not name.isprintable():
        raise InputError(
            f"A registered model cannot be named {name!r}. Use letters, digits, spaces, '.', '-' and '_'."
        )
    databricks.check_registry(name)


def check_alias(alias: str) -> None:
    if not re.fullmatch(r"[\w-]{1,255}", alias) or re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise InputError(
            f"An alias cannot be {alias!r}. Use letters, digits, '-' and '_', but not latest or vN."
        )


@store_call
def ensure_model(name: str) -> None:
    try:
        aliases_of(name)
    except InputError:
        mlflow.MlflowClient().create_registered_model(name)


@store_transfer
def create_version(name: str, source: str, run_id: str, tags: Mapping[str, str], description: str) -> Version:
    """Register the run's model. If a try failed after the store had made the version, return that one."""
    if made := version_of_run(name, run_id):
        return made
    client = mlflow.MlflowClient()
    return _version(client.create_model_version(name, source, run_id, _stored(tags), description=description))


def version_of_run(name: str, run_id: str) -> Version | None:
    return next((version for version in versions_of(name) if version.run_id == run_id), None)


@store_transfer
def download_files(uri: str, folder: Path) -> Path:
    """Download a version, a path within one, or any address that MLflow reads. Return where it now is."""
    return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder)))


@store_call
def set_tags(version: Version, tags: Mapping[str, str | None]) -> None:
    """Set the tags that have changed. None or an empty value deletes one."""
    client = mlflow.MlflowClient()
    current = client.get_model_version(version.name, version.number).tags
    for key, value in _stored({key: value or "" for key, value in tags.items()}).items():
        if not value and key in current:
            client.delete_model_version_tag(version.name, version.number, key)
        elif value and current.get(key) != value:
            client.set_model_version_tag(version.name, version.number, key, value)


def move_alias(version: Version, alias: str, holder: str | None) -> None:
    """Move the alias to the version from `holder`, the number of the version that has it, if any.

    A store can move an alias and then fail to say so, and another job may move it at the same time. So the
    alias is read back. Raises AliasNotMoved if it is elsewhere, and RunError if that cannot be told.
    """
    failure = ""
    try:
        _set_alias(version, alias, holder)
    except StoreError as error:
        failure = f" {error}"
    try:
        now = aliases_of(version.name).get(alias)
    except StoreError as error:
        raise RunError(
            f"@{alias} may or may not have moved to {version.uri}, because it could not be read back. "
            f"`qagent history` shows where it is. {error}"
        ) from None
    if now == version.number:
        return
    place = f"on models:/{version.name}/{now}" if now else "on no version"
    if now == holder:
        raise AliasNotMoved(f"@{alias} has not moved, and is still {place}.{failure}")
    raise AliasNotMoved(
        f"@{alias} is {place}, where another job moved it meanwhile. To replace that version with "
        f"{version.uri}, run the same command again."
    )


@store_call
def _set_alias(version: Version, alias: str, holder: str | None) -> None:
    if aliases_of(version.name).get(alias) == holder:
        mlflow.MlflowClient().set_registered_model_alias(version.name, alias, version.number)


def _stored(tags: Mapping[str, str]) -> dict[str, str]:
    if not databricks.is_unity_catalog():
        return dict(tags)
    return {databricks.tag_key(key): databricks.tag_value(value) for key, value in tags.items()}


def _version(found: ModelVersion) -> Version:
    # A version's number is an int from SQLite, and text from a server.
    number, run_id = str(found.version), found.run_id or None
    return Version(
        found.name,
        number,
        found.source or "",
        run_id,
        upgrade_version_tags(dict(found.tags)),
        found.creation_timestamp,
    )
