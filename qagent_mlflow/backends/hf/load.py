"""Loads any checkpoint as a plain transformers model, so that every arm runs the same arithmetic."""

from dataclasses import dataclass
from typing import Any

from qagent_mlflow.backends.hf.support import check_in_process
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.redact import one_line
from qagent_mlflow.precision.checkpoint import Checkpoint, download
from qagent_mlflow.precision.dense.loading import quiet_transformers, read_dense_model
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.precision.tokenizer import load_tokenizer


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    tokenizer: Any
    compute_dtype: str
    device: str


def load_model(
    checkpoint: Checkpoint,
    precision: Precision,
    *,
    baseline_dtype: str | None = None,
    cpu_dtype: str = "float32",
) -> LoadedModel:
    """Load a checkpoint. On a GPU, a quantized arm computes in `baseline_dtype`, as its baseline does."""
    check_in_process(checkpoint, precision)
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = compute_dtype(precision, device, baseline_dtype, cpu_dtype)
    download(checkpoint)
    try:
        with quiet_transformers():
            tokenizer = load_tokenizer(checkpoint)
            model = read_dense_model(checkpoint, getattr(torch, dtype))
        model.to(device)
    except (MemoryError, torch.OutOfMemoryError):
        raise RunError(
            f"{checkpoint.name} does not fit in the memory of one {device} device as dense {dtype} weights. "
            "Use --backend vllm, or a smaller model."
        ) from None
    except InputError:
        raise
    # Each of transformers, safetensors and torch has its own errors for a file that it cannot use.
    except Exception as error:
        raise InputError(
            f"Cannot load {checkpoint.name}: {type(error).__name__}: {one_line(error)}. "
            "If its files are damaged, download it again; otherwise try --backend vllm."
        ) from None
    if precision.dtype and precision.dtype != dtype:
        for parameter in model.parameters():
            parameter.data = parameter.data.to(getattr(torch, precision.dtype)).to(parameter.dtype)
    return LoadedModel(model.eval().requires_grad_(False), tokenizer, dtype, device)


def compute_dtype(
    precision: Precision, device: str, baseline_dtype: str | None = None, cpu_dtype: str = "float32"
) -> str:
    if device == "cpu":
        return cpu_dtype
    return precision.dtype or ("float16" if baseline_dtype == "float16" else "bfloat16")
