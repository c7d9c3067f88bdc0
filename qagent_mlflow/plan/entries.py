"""Reads a config's `precisions`, each of which is a text or a mapping with the arm's own settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from qagent_mlflow.backends.selection import allows_endpoint
from qagent_mlflow.backends.server.endpoint import base_url
from qagent_mlflow.config.fields import PerArm
from qagent_mlflow.config.loading import overlay, validated
from qagent_mlflow.config.options import ArmSettings, Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import redact
from qagent_mlflow.manifest import PrecisionSpec
from qagent_mlflow.plan.normal_form import normalize_settings
from qagent_mlflow.precision.declarations import normalize_checkpoint_name
from qagent_mlflow.precision.gguf.names import is_gguf
from qagent_mlflow.precision.spec import Precision, check_label, distinct, is_built_in, parse_precision

# The keys of a mapping that say which weights it is. The others are options.
_WEIGHTS_KEYS = ("label", "precision", "checkpoint", "base_url")
_EXAMPLE = "{label: cache8, precision: bf16, kv_cache: fp8}"

Entry = str | dict[str, Any]


def listed_precisions(config: Config) -> list[Precision]:
    """Return the config's precisions, the baseline first."""
    return distinct([_precision_of(entry, config) for entry in config.precisions])


def normalize_entries(config: Config) -> tuple[Entry, ...]:
    """Return the config's precisions with one spelling for each name, and with absolute paths."""
    entries: list[Entry] = []
    for entry, precision in zip(config.precisions, listed_precisions(config), strict=True):
        if precision.url:
            base_url(precision.url)
        if isinstance(entry, str):
            entries.append(str(precision))
            continue
        values = settings_of(config, precision).model_dump(mode="json")
        own = {
            key: {name: values[key][name] for name in given} if isinstance(given, dict) else values[key]
            for key, given in _own_settings(entry).items()
        }
        if declared := declared_checkpoint(config, precision):
            own["checkpoint"] = declared
        entries.append({"label": precision.label, "precision": precision.definition, **own})
    return tuple(entries)


def settings_of(config: Config, precision: Precision) -> ArmSettings:
    """Return the config's settings with the precision's own applied over them."""
    shared, where = config.arm_settings(), f"the precision {precision.label}"
    own = _own_settings(_entry_of(config, precision))
    if for_all := sorted(own.keys() & Config.model_fields.keys() - ArmSettings.names_with(PerArm)):
        raise InputError(
            f"The precision {precision.label} sets its own {for_all[0]}, which must be the same for every "
            "arm, or the comparison would be unfair. Move it to the top level of the config."
        )
    named_cache = None if precision.url or shared.base_url else precision.kv_cache
    if named_cache and str(own.setdefault("kv_cache", named_cache)).lower() != named_cache:
        raise InputError(
            f"The precision {precision.label} sets kv_cache to {own['kv_cache']}, but its name, "
            f"{precision.name}, asks for {named_cache}. Remove one of the two."
        )
    if not own:
        return shared
    implied: dict[str, Any] = {"revision": None} if "model" in own else {}
    if precision.url and "model" in own:
        # The endpoint must then serve a model of that very name, as with --base-url.
        implied |= {"base_url": precision.url, "backend": "auto"}
    elif precision.source or not allows_endpoint(own.get("backend")):
        implied["base_url"] = None
    settings = validated(ArmSettings, overlay(shared.model_dump() | implied, own), where)
    if (precision.url or settings.base_url) and (unusable := own.keys() & {"kv_cache", "context_length"}):
        raise InputError(
            f"The precision {precision.label} runs on an endpoint, which sets its own {min(unusable)}. "
            f"Remove {min(unusable)} from that precision, and set it on the server."
        )
    return normalize_settings(settings)


def declared_checkpoint(config: Config, precision: Precision) -> str | None:
    """Return the weights that an endpoint serves according to the `checkpoint` of its mapping."""
    name = _entry_of(config, precision).get("checkpoint")
    return normalize_checkpoint_name(name) if name and precision.url else None


def _entry_of(config: Config, precision: Precision) -> Mapping[str, Any]:
    mappings = (entry for entry in config.precisions if isinstance(entry, dict) and precision.mapped_name)
    return next((entry for entry in mappings if _precision_of(entry, config).label == precision.label), {})


def _own_settings(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in _WEIGHTS_KEYS and value is not None}


def _precision_of(entry: Entry, config: Config) -> Precision:
    if isinstance(entry, str):
        return parse_precision(entry)
    label, text, checkpoint, url = (_text(entry, key) for key in _WEIGHTS_KEYS)
    label = label.lower()
    if not (label or text):
        raise InputError(
            f"A mapping in precisions has neither a label nor a precision. Write one like {_EXAMPLE}."
        )
    if label:
        check_label(label)
    name, _, target = (part.strip() for part in text.partition("="))
    if label and not target and ("/" in name or is_gguf(name)):
        name, target = "", name
    name = name or label
    if target and (url or (checkpoint and "://" not in target)):
        raise InputError(
            f"The precision {label or redact(name)} names its weights twice: in `precision`, and in "
            "`checkpoint` or `base_url`. Remove one of the two."
        )
    shared_url = config.base_url if allows_endpoint(entry.get("backend")) else None
    target = target or url or shared_url or checkpoint
    if not (target or text or is_built_in(label)):
        raise InputError(
            f"The precision {label} does not say which weights it runs. Add `precision`, as in {_EXAMPLE}, "
            "or `checkpoint`, or `base_url`."
        )
    precision = parse_precision(f"{name}={target}" if target else name)
    if not label:
        cache = _text(entry, "kv_cache").lower()
        label = f"{precision.label}-kv{cache}" if cache and not precision.kv_cache else precision.label
        check_label(label)
    claim, real = PrecisionSpec.of_label(label), precision.spec
    if claim.method and real != claim.model_copy(update={"bits": claim.bits or real.bits}):
        raise InputError(
            f"The label {label} contradicts its precision, {precision.label}. Choose another label."
        )
    return replace(precision, label=label, mapped_name=precision.label)


def _text(entry: Mapping[str, Any], key: str) -> str:
    value = entry.get(key) or ""
    if isinstance(value, dict | list):
        raise InputError(
            f"In a mapping in precisions, {key} must be a single value, not a list or a mapping. Write an "
            f"entry like {_EXAMPLE}."
        )
    return str(value).strip()
