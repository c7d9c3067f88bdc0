"""Chooses a group size that fits the model. With one that does not, a checkpoint saves but fails to run."""

from collections.abc import Mapping
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import Checkpoint

# The sizes that both gptqmodel and vLLM's Marlin kernels take.
GROUP_SIZES = (128, 64, 32)

_WIDTH_KEYS = (
    "hidden_size",
    "n_embd",
    "d_model",
    "intermediate_size",
    "n_inner",
    "ffn_dim",
    "ffn_hidden_size",
    "moe_intermediate_size",
    "shared_expert_intermediate_size",
    "shared_intermediate_size",
    "q_lora_rank",
    "kv_lora_rank",
)


def fitting_group_sizes(checkpoint: Checkpoint) -> list[int]:
    widths = _input_widths(checkpoint.text_config).values()
    return [size for size in GROUP_SIZES if all(width % size == 0 for width in widths)]


def choose_group_size(checkpoint: Checkpoint, wanted: int | None) -> int:
    widths, fitting = _input_widths(checkpoint.text_config), fitting_group_sizes(checkpoint)
    if fitting and wanted in (None, *fitting):
        return wanted or fitting[0]
    fix = (
        f"Use a group size of {' or '.join(map(str, fitting))}."
        if fitting
        else "None of 128, 64 and 32 fits this model, so quantize it elsewhere and give label=CHECKPOINT."
    )
    size = wanted or GROUP_SIZES[-1]
    for name, width in widths.items():
        if width % size:
            raise InputError(
                f"The group size {size} does not divide the {width} inputs ({name}) of layers in "
                f"{checkpoint.name}. {fix}"
            )
    raise InputError(f"vLLM's kernels do not take the group size {size}. {fix}")


def widest_input(checkpoint: Checkpoint) -> int:
    """Return the most inputs that any of the model's layers has, as far as its config says."""
    return max(_input_widths(checkpoint.text_config).values(), default=0)


def _input_widths(config: Mapping[str, Any]) -> dict[str, int]:
    widths = {key: config[key] for key in _WIDTH_KEYS if isinstance(config.get(key), int)}
    heads, head_width = config.get("num_attention_heads"), config.get("v_head_dim") or config.get("head_dim")
    if isinstance(heads, int) and isinstance(head_width, int):
        widths["the attention heads together"] = heads * head_width
    return widths
