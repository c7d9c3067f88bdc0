"""Loads any checkpoint as a plain transformers model, so that every arm runs the same arithmetic."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qagent_mlflow.backends.hf.support import check_in_process
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.precision.checkpoint import Checkpoint, download
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.precision.tokenizer import load_tokenizer, one_line

_GENERATION_CONFIG = "generation_config.json"
_FAULTS = {
    "missing_keys": "missing",
    "unexpected_keys": "unexpected",
    "mismatched_keys": "of the wrong shape",
}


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
        with _quiet_transformers():
            tokenizer = load_tokenizer(checkpoint)
            model = _read_model(checkpoint, getattr(torch, dtype))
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


def _read_model(checkpoint: Checkpoint, dtype: Any) -> Any:
    import transformers

    from qagent_mlflow.backends.hf.unpack import unpack_layers

    repository = checkpoint.repository()
    config = transformers.AutoConfig.from_pretrained(repository.folder, trust_remote_code=False)
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(
            f"transformers has no causal language model of the type {config.model_type}, as "
            f"{checkpoint.name} is. Use --backend vllm."
        )
    settings = {
        "config": config,
        "dtype": dtype,
        "output_loading_info": True,
        "ignore_mismatched_sizes": True,
    }
    if checkpoint.quantization is None:
        model, report = transformers.AutoModelForCausalLM.from_pretrained(repository.folder, **settings)
        _check_weights(checkpoint, report, set())
        return model

    tensors: dict[str, Any] = {}
    for file in repository.weight_files():
        tensors |= transformers.modeling_utils.load_state_dict(str(repository.folder / file))
    unpack_layers(tensors, checkpoint.quantization, dtype)
    # Early GPTQ tools gave every layer a bias, of zeros where the model has none.
    harmless = {name for name, tensor in tensors.items() if name.endswith(".bias") and not tensor.any()}
    model_class = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    if model_class.config_class is config.sub_configs.get("text_config"):
        settings["config"] = config.get_text_config()
    model, report = model_class.from_pretrained(None, state_dict=tensors, **settings)
    _check_weights(checkpoint, report, harmless)
    if _GENERATION_CONFIG in repository.files:
        model.generation_config = transformers.GenerationConfig.from_pretrained(repository.folder)
    return model


def _check_weights(checkpoint: Checkpoint, report: dict[str, Any], harmless: set[str]) -> None:
    """Refuse missing weights. transformers fills them with random numbers, which would look like damage."""
    for kind, fault in _FAULTS.items():
        names = {name if isinstance(name, str) else name[0] for name in report[kind]}
        if names := names - harmless if kind == "unexpected_keys" else names:
            raise InputError(
                f"The weights of {checkpoint.name} do not match its config. Tensors {fault}: "
                f"{len(names)}, such as {min(names)}. Download or make the checkpoint again."
            )


@contextlib.contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Silence transformers while it loads.

    We check its loading report, and torchao's warnings do not apply.
    """
    from transformers.utils import logging as output

    disabled, bars = logging.root.manager.disable, output.is_progress_bar_enabled()
    logging.disable(max(disabled, logging.WARNING))
    output.disable_progress_bar()
    try:
        yield
    finally:
        logging.disable(disabled)
        if bars:
            output.enable_progress_bar()
