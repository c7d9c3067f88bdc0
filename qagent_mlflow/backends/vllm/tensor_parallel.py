"""Finds how many GPUs a model can be split over."""

from collections.abc import Mapping
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.sizes import attention_heads, expert_count, size_of

_VOCABULARY_PADDING = 64


def tensor_parallel(checkpoint: Checkpoint, wanted: int | None, gpus: int) -> int:
    """Return `wanted` if the model splits over that many GPUs. By default, return the most that work."""
    shapes = checkpoint.text_config
    groups = _group_sizes(checkpoint)
    possible = [size for size in range(1, gpus + 1) if not _obstacle(shapes, groups, size)]
    if wanted is None:
        return max(size for size in possible if size == 1 or _is_safe(shapes, groups, size))
    if wanted in possible:
        return wanted
    reason = _obstacle(shapes, groups, wanted) or f"it has only {gpus} to use"
    raise InputError(
        f"vLLM cannot split this model over {wanted} GPUs: {reason}. "
        f"Set vllm.tensor_parallel to one of {', '.join(map(str, possible))}."
    )


def _obstacle(shapes: Mapping[str, Any], groups: set[int], size: int) -> str | None:
    if size == 1:
        return None
    heads = attention_heads(shapes)
    if heads % size:
        return f"its {heads} attention heads do not divide evenly"
    kv_heads = size_of(shapes, "num_key_value_heads")
    if kv_heads % size and size % kv_heads:
        return f"its {kv_heads} key-value heads can be neither divided nor copied evenly"
    # These are the layers that are cut along their input, which is the direction that groups run in.
    widths = [size_of(shapes, "v_head_dim", "head_dim") * heads or size_of(shapes, "hidden_size")]
    if not expert_count(shapes):
        widths.append(size_of(shapes, "intermediate_size"))
    for width in widths:
        if width % size:
            return f"a layer {width} wide does not divide evenly"
        if group := next((group for group in groups if width // size % group), None):
            return f"a layer {width} wide would be cut inside a quantization group of {group}"
    return None


def _is_safe(shapes: Mapping[str, Any], groups: set[int], size: int) -> bool:
    """Return whether all of vLLM's kernels allow this split.

    Others are used only if the user asks for them.
    """
    vocabulary = -(-size_of(shapes, "vocab_size") // _VOCABULARY_PADDING) * _VOCABULARY_PADDING
    widths = [size_of(shapes, key) for key in ("intermediate_size", "moe_intermediate_size")]
    whole = not any(width % (size * group) for width in widths for group in groups or {1})
    return attention_heads(shapes) > 0 and vocabulary % size == 0 and whole


def _group_sizes(checkpoint: Checkpoint) -> set[int]:
    quantization = checkpoint.quantization.settings if checkpoint.quantization else {}
    schemes = [group.get("weights") or {} for group in (quantization.get("config_groups") or {}).values()]
    sizes = {checkpoint.quantization.group_size if checkpoint.quantization else None}
    for scheme in (quantization, *schemes):
        sizes.add(size_of(scheme, "group_size"))
        sizes.update(scheme.get("weight_block_size") or scheme.get("block_structure") or ())
    return {size for size in sizes if isinstance(size, int) and size > 0}
