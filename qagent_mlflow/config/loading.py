"""Reads and writes config files, applies flags over them, and explains what is wrong with either."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from qagent_mlflow.config.fields import NotStored, Options, SetByPlan
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import save_file
from qagent_mlflow.io.text import read_text
from qagent_mlflow.io.yaml_files import load_yaml
from qagent_mlflow.migrations import upgrade_config

T = TypeVar("T", bound=Options)

_LARGEST_FILE = 2**20


def load_config(path: str | Path | None = None, **overrides: Any) -> Config:
    """Return a checked config from the file at `path`, if there is one, with `overrides` applied over it."""
    settings = read_config(Path(path)) if path else {}
    if path:
        validated(Config, settings, str(path))
    return validated(Config, overlay(settings, overrides), "the options")


def write_config(path: Path, config: Config) -> None:
    stored = config.model_dump(
        mode="json", exclude=Config.names_with(NotStored, SetByPlan), exclude_none=True
    )
    save_file(path, yaml.safe_dump(stored, sort_keys=False))


def read_config(path: Path) -> dict[str, Any]:
    return upgrade_config(read_settings(path, "config file"))


def overlay(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply overrides to settings. Within a section, only the given keys are replaced."""
    merged = dict(settings)
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            merged[key] = settings[key] | value
        else:
            merged[key] = value
    return merged


def validated(kind: type[T], settings: Mapping[str, Any], where: str) -> T:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(_problem(kind, details) for details in error.errors())
        raise InputError(f"In {where}: {problems}.") from None


def key_name(text: str) -> str:
    """Return a key's normal form. Users may write it in any letter case, and with hyphens as in a flag."""
    return text.strip().lower().replace("-", "_")


def read_settings(
    path: Path, what: str, example: str = "model: org/name", *, required: Collection[str] = ()
) -> dict[str, Any]:
    """Read a YAML file of settings.

    A key with no value is dropped, but is an error in a `required` section.
    """

    def filled(found: dict[Any, Any], parent: object = None) -> dict[Any, Any]:
        if parent in required and (empty := [key for key, value in found.items() if value is None]):
            raise InputError(f"In {path}: {parent}.{empty[0]} has no value. Give one, or remove the line.")
        return {
            key: filled(value, key) if isinstance(value, dict) else value
            for key, value in found.items()
            if value is not None
        }

    # Text that was copied from a web page has no-break spaces.
    text = read_text(path, what, _LARGEST_FILE).replace("\xa0", " ")
    settings = load_yaml(text, path, largest=_LARGEST_FILE, key_name=key_name)
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `{example}`.")
    return filled(settings)


def _problem(kind: type[Options], details: ErrorDetails) -> str:
    *sections, key = (str(part) for part in details["loc"])
    name = ".".join([*sections, key])
    if details["type"] != "extra_forbidden":
        return f"{name} cannot be {details['input']!r} ({details['msg'].removeprefix('Value error, ')})"
    known = list(kind.leaves())
    near = (
        [option for option in known if option.endswith(f".{key}")]
        or get_close_matches(name, known, n=1, cutoff=0.8)
        or get_close_matches(key, [option.rpartition(".")[2] for option in known], n=1)
    )
    if near:
        return f"unknown key {name!r} (did you mean {near[0]}?)"
    return f"unknown key {name!r} (the keys are {', '.join(known)})"
