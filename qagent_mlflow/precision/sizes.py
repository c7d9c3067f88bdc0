"""Estimates the bytes that a precision's weights and KV cache take, from its config and its files' sizes."""

from collections.abc import Mapping
from typing import Any

from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.spec import Precision

# A 16-bit scale and a zero point for each group of 128, spread over its weights.
_GROUP_BITS = 20 / 128
# AWQ keeps one calibration row's worth of each expert's inputs.
_TOKENS_PER_EXPERT = 512
_CACHELESS = ("linear_attention", "mamba", "conv", "recurrent")
# Hybrids that say in some way of their own which layers have a cache.
_HYBRID_KEYS = ("hybrid_override_pattern", "attn_layer_period", "full_attention_interval", "mamba_d_state")


def dtype_bytes(dtype: str | None) -> int:
    if dtype == "float32":
        return 4
    return 1 if "8" in (dtype or "") else 2


def parameter_count(checkpoint: Checkpoint) -> int:
    """Count the parameters from the files' sizes if possible.

    The config omits vision towers and shared experts.
    """
    size = None if checkpoint.quantization or not checkpoint.stored_dtype else _file_bytes(checkpoint)
    shapes = checkpoint.text_config
    return size // dtype_bytes(checkpoint.stored_dtype) if size else _embeddings(shapes) + _layers(shapes)


def stored_bytes(checkpoint: Checkpoint) -> int:
    if size := _file_bytes(checkpoint):
        return size
    if stored := checkpoint.quantization:
        return _packed_bytes(checkpoint, stored.bits or 4)
    return parameter_count(checkpoint) * dtype_bytes(checkpoint.stored_dtype)


def packed_bytes(checkpoint: Checkpoint, precision: Precision, dtype: str | None = None) -> int:
    """Estimate the bytes of the weights in their packed form.

    `checkpoint` is the source, before quantizing.
    """
    if checkpoint.quantization:
        return stored_bytes(checkpoint)
    if precision.bits and precision.method != "float":
        return _packed_bytes(checkpoint, precision.bits)
    return parameter_count(checkpoint) * dtype_bytes(dtype)


def cache_bytes(checkpoint: Checkpoint, tokens: int, dtype: str | None) -> int:
    """Estimate one conversation's KV cache. It is 0 if the config does not tell."""
    shapes = checkpoint.text_config
    kinds = shapes.get("layer_types")
    window = size_of(shapes, "sliding_window", "attention_chunk_size") or tokens
    if not isinstance(kinds, list):
        if any(key in shapes for key in _HYBRID_KEYS):
            return 0
        # Where only some layers slide, this errs towards fitting.
        kinds = ["sliding" if shapes.get("use_sliding_window", True) else "full"] * layer_count(shapes)
    held = sum(
        min(tokens, window) if kind.startswith(("sliding", "chunked")) else tokens
        for kind in map(str, kinds)
        if kind not in _CACHELESS
    )
    if latent := size_of(shapes, "kv_lora_rank"):
        width = latent + size_of(shapes, "qk_rope_head_dim")
    else:
        width = 2 * _kv_heads(shapes) * _head_width(shapes)
    return held * width * dtype_bytes(dtype)


def calibration_values(checkpoint: Checkpoint, tokens: int, method: str | None) -> int:
    """Estimate how many activations a quantizer holds while it works on one layer."""
    shapes = checkpoint.text_config
    width, experts = _width(shapes), expert_count(shapes)
    # The layer's own inputs and outputs.
    values = 2 * tokens * width
    if method != "awq":
        return values
    # AWQ keeps the inputs of every projection, and copies them once to join them.
    attention = 3 * width + attention_heads(shapes) * _head_width(shapes)
    mlp_tokens = experts * min(tokens, _TOKENS_PER_EXPERT) if experts else tokens
    return values + 2 * (tokens * attention + mlp_tokens * (2 * width + _mlp_width(shapes)))


def _packed_bytes(checkpoint: Checkpoint, bits: int) -> int:
    return bytes_at(checkpoint, bits + _GROUP_BITS)


def bytes_at(checkpoint: Checkpoint, bits: float) -> int:
    """Estimate the size at `bits` a weight, scales included. Embeddings and the output layer keep 16 bits."""
    count = parameter_count(checkpoint)
    kept = min(_embeddings(checkpoint.text_config), count)
    return 2 * kept + int((count - kept) * bits / 8)


def _file_bytes(checkpoint: Checkpoint) -> int | None:
    repository = checkpoint.repository()
    paths = [repository.folder / file for file in repository.weight_files()]
    if all(path.is_file() for path in paths):
        return sum(path.stat().st_size for path in paths)
    listed = repository.document("model.safetensors.index.json").get("metadata")
    return (size_of(listed, "total_size") or None) if isinstance(listed, Mapping) else None


def _embeddings(shapes: Mapping[str, Any]) -> int:
    return size_of(shapes, "vocab_size") * _width(shapes) * (1 if shapes.get("tie_word_embeddings") else 2)


def _layers(shapes: Mapping[str, Any]) -> int:
    attention = 2 * (attention_heads(shapes) + _kv_heads(shapes)) * _head_width(shapes)
    mlp = 3 * _mlp_width(shapes) * max(expert_count(shapes), 1)
    return layer_count(shapes) * _width(shapes) * (attention + mlp)


def _mlp_width(shapes: Mapping[str, Any]) -> int:
    """Return the inner width of the MLP, or of one expert."""
    if expert_count(shapes):
        return size_of(shapes, "moe_intermediate_size", "intermediate_size")
    return size_of(shapes, "intermediate_size")


def layer_count(shapes: Mapping[str, Any]) -> int:
    return size_of(shapes, "num_hidden_layers", "n_layer")


def _width(shapes: Mapping[str, Any]) -> int:
    return size_of(shapes, "hidden_size", "n_embd")


def _kv_heads(shapes: Mapping[str, Any]) -> int:
    return size_of(shapes, "num_key_value_heads") or (
        1 if shapes.get("multi_query") else attention_heads(shapes)
    )


def _head_width(shapes: Mapping[str, Any]) -> int:
    return size_of(shapes, "head_dim") or _width(shapes) // max(attention_heads(shapes), 1)


def expert_count(shapes: Mapping[str, Any]) -> int:
    return size_of(shapes, "num_experts", "num_local_experts", "n_routed_experts")


def attention_heads(shapes: Mapping[str, Any]) -> int:
    return size_of(shapes, "num_attention_heads", "n_head")


def size_of(values: Mapping[str, Any], *keys: str) -> int:
    """Return the first of these sizes that is a number in the config, or 0, which everything divides."""
    return next((values[key] for key in keys if isinstance(values.get(key), int)), 0)


def has_recurrent_layers(checkpoint: Checkpoint) -> bool:
    """Return whether some layers keep a state of their own for each sequence, as Mamba's do."""
    shapes = checkpoint.text_config
    if isinstance(kinds := shapes.get("layer_types"), list):
        return any(kind in _CACHELESS for kind in kinds)
    return any(key in shapes for key in _HYBRID_KEYS)


def has_experts(checkpoint: Checkpoint) -> bool:
    return expert_count(checkpoint.text_config) > 0
