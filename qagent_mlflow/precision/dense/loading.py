"""Reads any checkpoint into a plain transformers model, with its quantized weights unpacked."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.text import counted
from qagent_mlflow.precision.checkpoint import Checkpoint

_GENERATION_CONFIG = "generation_config.json"
_FAULTS = {
    "missing_keys": "missing",
    "unexpected_keys": "unexpected",
    "mismatched_keys": "of the wrong shape",
}


def read_dense_model(checkpoint: Checkpoint, dtype: Any, *, any_modality: bool = False) -> Any:
    """Load a downloaded checkpoint on the CPU. With `any_modality`, it may be a model that needs images."""
    import transformers

    from qagent_mlflow.precision.dense.unpack import unpack_layers

    repository = checkpoint.repository()
    config = transformers.AutoConfig.from_pretrained(repository.folder, trust_remote_code=False)
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    loader = transformers.AutoModelForCausalLM
    if any_modality and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        classes = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        loader = transformers.AutoModelForImageTextToText
    if type(config) not in classes:
        raise InputError(
            f"{checkpoint.name} is of the type {config.model_type}, for which transformers has no causal "
            "language model. Use --backend vllm."
        )
    settings = {
        "config": config,
        "dtype": dtype,
        "output_loading_info": True,
        "ignore_mismatched_sizes": True,
    }
    if checkpoint.quantization is None:
        model, report = loader.from_pretrained(repository.folder, **settings)
        _check_weights(checkpoint, report, set())
        return model

    tensors: dict[str, Any] = {}
    for file in repository.weight_files():
        tensors |= transformers.modeling_utils.load_state_dict(str(repository.folder / file))
    unpack_layers(tensors, checkpoint.quantization, dtype)
    # Early GPTQ tools gave every layer a bias, of zeros where the model has none.
    harmless = {name for name, tensor in tensors.items() if name.endswith(".bias") and not tensor.any()}
    model_class = classes[type(config)]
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
        if kind == "unexpected_keys":
            names -= harmless
        if names:
            raise InputError(
                f"The weights of {checkpoint.name} do not match its config. The tensor {min(names)} is "
                f"{fault} ({counted(len(names), 'such tensor')} in all). Download or make the checkpoint "
                "again."
            )


@contextlib.contextmanager
def quiet_transformers() -> Iterator[None]:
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
