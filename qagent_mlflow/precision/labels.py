"""Checks what a precision's name claims against what its checkpoint really is."""

from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import LOW_FLOAT_METHODS
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.precision.stored_format import COMPRESSED_TENSORS, GGUF, Quantization


def check_label_fits(checkpoint: Checkpoint, precision: Precision) -> None:
    """Raise InputError if the precision is not this checkpoint's, and cannot be made from it."""
    stored = checkpoint.quantization
    is_made = precision.is_made_from_model
    if is_made and stored and not (checkpoint.gguf and _fits(precision, stored)):
        raise InputError(
            f"{checkpoint.name} is already quantized ({stored}), so {precision.label} cannot be made "
            "from it. Give the original as --model; to run this one as it is, write "
            f"{fitting_label(checkpoint)}={checkpoint.name}."
        )
    if not is_made and not _fits(precision, stored):
        evidence = "tensors show" if checkpoint.gguf else "config says"
        raise InputError(
            f"The label {precision.name} contradicts {checkpoint.name}, whose {evidence} that it is "
            f"{stored or 'not quantized'}. Give another checkpoint, or a label that fits, such as "
            f"{fitting_label(checkpoint)}={checkpoint.name}."
        )


def fitting_label(checkpoint: Checkpoint) -> str:
    if (stored := checkpoint.quantization) is None:
        return {"float16": "fp16", "float32": "fp32"}.get(checkpoint.stored_dtype or "", "bf16")
    if checkpoint.gguf:
        return checkpoint.gguf.type
    if stored.method in ("gptq", "awq"):
        return f"{stored.algorithm}{stored.bits or ''}"
    return stored.float_format or "mine"


def _fits(precision: Precision, stored: Quantization | None) -> bool:
    if precision.method is None:
        return True
    if stored is None:
        # vLLM makes the small floating-point formats from the model as it loads it.
        return precision.method == "float" or (precision.method in LOW_FLOAT_METHODS and not precision.source)
    if precision.method in ("float", *LOW_FLOAT_METHODS):
        return precision.method == stored.float_format
    if precision.method == GGUF:
        return stored.method == GGUF and precision.spec.gguf_type == stored.settings["type"]
    return (
        not stored.floating
        and stored.algorithm in (precision.method, COMPRESSED_TENSORS)
        and precision.bits in (None, stored.bits)
        and precision.group_size in (None, stored.group_size)
    )
