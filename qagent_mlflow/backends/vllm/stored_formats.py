"""Refuses the checkpoints that vLLM would refuse only after it has started."""

from collections.abc import Mapping
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.stored_format import Quantization


def check_stored_format(checkpoint: Checkpoint) -> None:
    if checkpoint.quantization and (obstacle := format_obstacle(checkpoint.quantization)):
        raise InputError(
            f"vLLM cannot load {checkpoint.name}, because it {obstacle}. Make gptq4, gptq8 or awq4 from the "
            "original model, or serve this one with another engine and give label=URL."
        )


def format_obstacle(stored: Quantization) -> str | None:
    if stored.method == "bitsandbytes":
        return "is in bitsandbytes' format"
    if stored.method == "awq" and stored.bits not in (4, None):
        return f"is {stored.bits}-bit AWQ"
    if stored.method != "gptq":
        return None
    rules = stored.settings.get("dynamic") or {}
    # A rule that begins with -: leaves its layers unquantized.
    overrides = [
        rule for name, rule in rules.items() if isinstance(rule, Mapping) and not name.startswith("-:")
    ]
    for override in [{}, *overrides]:
        if obstacle := _gptq_obstacle({**stored.settings, **override}):
            return obstacle
    return None


def _gptq_obstacle(settings: Mapping[str, Any]) -> str | None:
    if settings.get("bits") not in (4, 8, None):
        return f"has {settings['bits']}-bit GPTQ layers"
    if settings.get("sym") is False:
        return "is asymmetric GPTQ"
    # With one group for all inputs, their order makes no difference.
    return "is GPTQ with desc_act" if settings.get("desc_act") and settings.get("group_size") != -1 else None
