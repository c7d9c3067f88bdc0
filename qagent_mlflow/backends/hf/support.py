"""Checks whether the hf back end can run a checkpoint."""

from qagent_mlflow.errors import InputError, require_extra
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.precision.stored_format import COMPRESSED_TENSORS, Quantization

_UNPACKED_FORMATS = {
    "gptq": ("gptq", "gptq_v2"),
    "awq": ("gemm",),
    COMPRESSED_TENSORS: ("pack-quantized", "int-quantized", "naive-quantized", "mixed-precision"),
}

# Each changes the arithmetic at run time, so dense weights alone would be another model.
_RUN_TIME_SETTINGS = ("kv_cache_scheme", "transform_config", "rotation", "activation", "adapter")


def check_in_process(checkpoint: Checkpoint, precision: Precision) -> None:
    """Raise InputError if `load_model` cannot run this checkpoint. This reads no weights."""
    if precision.method == "fp8":
        raise InputError(f"{precision.label} runs only on vLLM. Use --backend vllm, or try gptq8 or rtn8.")
    if checkpoint.quantization and (obstacle := _obstacle(checkpoint.quantization)):
        raise InputError(
            f"The hf back end cannot run {checkpoint.name}, because it {obstacle}. "
            "Use --backend vllm, or serve it and give label=URL."
        )
    require_extra("hf", "torch", "transformers", "accelerate")


def _obstacle(stored: Quantization) -> str | None:
    if stored.floating or stored.method not in _UNPACKED_FORMATS or stored.bits not in (None, 2, 4, 8):
        return f"is {stored}"
    if stored.layout not in _UNPACKED_FORMATS[stored.method] or (stored.method == "awq" and stored.bits != 4):
        return f"is {stored} in the format '{stored.layout}'"
    groups = (stored.settings.get("config_groups") or {}).values()
    if any(group.get("input_activations") or group.get("output_activations") for group in groups):
        return "quantizes activations too"
    if any((group.get("weights") or {}).get("type") == "float" for group in groups):
        return "has floating-point quantized layers"
    return next((f"uses {key}" for key in _RUN_TIME_SETTINGS if stored.settings.get(key)), None)
