"""The model registry: versions, their tags and their aliases."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import redact
from qagent_mlflow.tracking import databricks
from qagent_mlflow.tracking.store import few_retries, require_store

_URI = re.compile(
    r"models:/(?P<name>[^/]+?)(?:/v?(?P<number>[0-9]{1,9})|@(?P<alias>[\w-]+))/?", re.IGNORECASE
)
_MISSING = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "INVALID_PARAMETER_VALUE")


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


def find_version(uri: str) -> Version:
    """Find the version at `uri`, which is models:/NAME/NUMBER or models:/NAME@ALIAS."""
    if not (match := _URI.fullmatch(uri.strip())):
        raise InputError(
            f"{uri} does not name a model version. Write models:/NAME/NUMBER or models:/NAME@ALIAS."
        )
    require_store(uri)
    name, alias = match["name"], match["alias"]
    databricks.check_registry(name)
    with few_retries():
        aliases = aliases_of(name)
        if alias and alias not in aliases:
            known = f"Its aliases are {', '.join(aliases)}." if aliases else "It has no alias yet."
            raise InputError(f"The model {name} has no alias {alias!r}. {known}")
        try:
            return _version(
                mlflow.MlflowClient().get_model_version(name, aliases[alias] if alias else match["number"])
            )
        except MlflowException as error:
            if error.error_code not in _MISSING:
                raise
        numbers = ", ".join(each.number for each in versions_of(name)[-10:]) or "none"
    raise InputError(
        f"The model {name} has no version {match['number']}. Its newest versions are: {numbers}."
    )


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


def versions_of(name: str) -> list[Version]:
    """Return a registered model's versions, the oldest first."""
    quote = '"' if "'" in name else "'"
    found = mlflow.search_model_versions(filter_string=f"name={quote}{name}{quote}")
    if databricks.is_unity_catalog():
        # Its searches return no tags.
        found = [mlflow.MlflowClient().get_model_version(name, each.version) for each in found]
    return sorted(map(_version, found), key=lambda each: int(each.number))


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


def ensure_model(name: str) -> None:
    try:
        aliases_of(name)
    except InputError:
        mlflow.MlflowClient().create_registered_model(name)


def create_version(name: str, source: str, run_id: str, tags: Mapping[str, str], description: str) -> Version:
    return _version(
        mlflow.MlflowClient().create_model_version(
            name, source, run_id, _stored(tags), description=description
        )
    )


def download_files(uri: str, folder: Path) -> Path:
    """Download a version, a path within one, or any address that MLflow reads. Return where it now is."""
    return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder)))


def set_tags(version: Version, tags: Mapping[str, str | None]) -> None:
    """Set the tags that have changed. None or an empty value deletes one."""
    client = mlflow.MlflowClient()
    for key, value in _stored({key: value or "" for key, value in tags.items()}).items():
        if not value and key in version.tags:
            client.delete_model_version_tag(version.name, version.number, key)
        elif value and version.tags.get(key) != value:
            client.set_model_version_tag(version.name, version.number, key, value)


def set_alias(version: Version, alias: str) -> None:
    if aliases_of(version.name).get(alias) != version.number:
        mlflow.MlflowClient().set_registered_model_alias(version.name, alias, version.number)


def alias_command(name: str, alias: str, number: str) -> str:
    """Return a shell command that puts the alias on a version. MLflow's own CLI has none."""
    call = f"set_registered_model_alias({', '.join(map(json.dumps, (name, alias, number)))})"
    return shlex.join(["python", "-c", f"import mlflow; mlflow.MlflowClient().{call}"])


def _stored(tags: Mapping[str, str]) -> dict[str, str]:
    if not databricks.is_unity_catalog():
        return dict(tags)
    return {databricks.tag_key(key): databricks.tag_value(value) for key, value in tags.items()}


def _version(found: ModelVersion) -> Version:
    # A version's number is an int from SQLite, and text from a server.
    number, run_id = str(found.version), found.run_id or None
    return Version(found.name, number, found.source or "", run_id, dict(found.tags), found.creation_timestamp)
