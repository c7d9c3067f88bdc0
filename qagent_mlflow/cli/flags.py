"""Flags made from the fields of Config, so that no option is defined twice."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
from pydantic.fields import FieldInfo

from qagent_mlflow.backends import BACKENDS
from qagent_mlflow.config.fields import COMMA_LIST
from qagent_mlflow.config.options import Config, ServerErrorOptions

F = TypeVar("F", bound=Callable[..., Any])

_RENAMED = {"vllm.args": "vllm_args", "llamacpp.args": "llamacpp_args", "ray.address": "ray_address"} | {
    f"server_errors.{name}": f"{name}_error" for name in ServerErrorOptions.model_fields
}
# Only `qagent search` has flags for these.
SEARCH_OPTIONS = {"max_size", "max_bits", "max_episodes"}
_DEMO = "studies/demo.yaml"
_METAVARS = {
    "backend": "|".join(["auto", *BACKENDS]),
    "thinking": "on|off",
    "limit": "N|auto",
    "extend": "SOURCE",
    "concurrency": "N|auto",
    "max_size": "SIZE",
    "baseline": "SOURCE",
    "traffic": "SOURCE",
    "resume": "RUN_ID",
    "base_url": "URL",
    "user_base_url": "URL",
    "judge_base_url": "URL",
}

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")


def path_option(flag: str, text: str, metavar: str = "FILE") -> Callable[[F], F]:
    """Return a decorator for a flag that takes a path. An empty value counts as not given."""
    return click.option(
        flag, metavar=metavar, help=text, callback=lambda _, __, value: Path(value) if value else None
    )


error_rules: Callable[[Any], Any] = path_option(
    "--error-rules", "Classify the errors in imported results by the rules in this file."
)
policy_file: Callable[[Any], Any] = path_option("--policy", str(Config.model_fields["policy"].description))


def flag_name(key: str) -> str:
    """Return the flag, and the MLproject parameter, for a dotted config key."""
    return _RENAMED.get(key, key.rpartition(".")[2])


def config_flags(*, only: Collection[str] = (), without: Collection[str] = ()) -> Callable[[F], F]:
    """Add --config and a flag for each option. `only` and `without` name options or whole sections."""

    def decorate(command: F) -> F:
        for key, field in reversed(Config.leaves().items()):
            names = {key, key.partition(".")[0]}
            is_wanted = not only or not names.isdisjoint(only)
            if is_wanted and names.isdisjoint(without):
                command = _flag(key, field)(command)
        return click.option(
            "--config",
            metavar="FILE",
            help="Read options from this YAML file of at most 1 MiB, such as `max_tokens: 512`. Flags "
            "override it.",
        )(command)

    return decorate


def config_from(flags: Mapping[str, str | None]) -> Config:
    """Build the config from the flags.

    An empty value counts as not given, which is how MLproject omits one.
    """
    from qagent_mlflow.config.loading import load_config

    given: dict[str, Any] = {}
    for key in Config.leaves():
        if value := (flags.get(flag_name(key)) or "").strip():
            section, _, name = key.rpartition(".")
            if section:
                given.setdefault(section, {})[name] = value
            else:
                given[name] = value
    # MLproject passes the demo's config unless it is given another, and a stored run has its own.
    has_own = given.keys() & {"resume", "baseline"}
    return load_config(None if has_own and flags["config"] == _DEMO else flags["config"], **given)


def _flag(key: str, field: FieldInfo) -> Callable[[F], F]:
    flag = f"--{flag_name(key).replace('_', '-')}"
    if field.annotation is bool:
        # A switch may stand alone, and takes a value from MLproject.
        return click.option(flag, metavar="[on|off]", help=_help(field), is_flag=False, flag_value="on")
    return click.option(flag, metavar=_metavar(key, field), help=_help(field))


def _metavar(key: str, field: FieldInfo) -> str:
    if key in _METAVARS:
        return _METAVARS[key]
    if COMMA_LIST in field.metadata:
        return "LIST"
    parts = get_args(field.annotation) or (field.annotation,)
    if all(isinstance(part, str) for part in parts):
        return "|".join(parts)
    return {"int": "N", "float": "X", "Path": "PATH"}.get(parts[0].__name__, "TEXT")


def _help(field: FieldInfo) -> str:
    """Add the default to the description. An option with no fixed default describes its own."""
    default = field.default
    if default is None or default == ():
        return str(field.description)
    if isinstance(default, bool):
        default = "on" if default else "off"
    return f"{field.description} Default: {default}."
