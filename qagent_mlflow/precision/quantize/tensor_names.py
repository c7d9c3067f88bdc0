"""Gives a saved checkpoint's tensors the names that its family is published with."""

import json
import re
from pathlib import Path

from safetensors.torch import load_file, save_file

from qagent_mlflow.precision.cache import write_json

# By `model_type`. gptqmodel saves under transformers' run-time names, in which vLLM misses Gemma's vision
# tower, and neither vLLM nor transformers finds Mixtral's experts.
_PUBLISHED = {
    "gemma3": {
        r"model\.language_model\.": "language_model.model.",
        r"model\.vision_tower\.(vision_model\.)?": "vision_tower.vision_model.",
        r"model\.multi_modal_projector\.": "multi_modal_projector.",
        r"lm_head\.": "language_model.lm_head.",
    },
    "mixtral": {
        r"(.*)\.mlp\.": r"\1.block_sparse_moe.",
        r"(.*)\.gate_proj\.": r"\1.w1.",
        r"(.*)\.down_proj\.": r"\1.w2.",
        r"(.*)\.up_proj\.": r"\1.w3.",
    },
}


def restore_tensor_names(folder: Path, family: str) -> None:
    if not (renamings := _PUBLISHED.get(family)):
        return

    def renamed(name: str) -> str:
        for pattern, published in renamings.items():
            name = re.sub(f"^{pattern}", published, name)
        return name

    for file in sorted(folder.glob("*.safetensors")):
        tensors = {renamed(name): tensor for name, tensor in load_file(file).items()}
        # The tensors are mapped from the old file, so it cannot be written over.
        save_file(tensors, new := file.with_suffix(".renamed"), metadata={"format": "pt"})
        new.replace(file)
    for file in folder.glob("*.safetensors.index.json"):
        index = json.loads(file.read_bytes())
        write_json(
            file, index | {"weight_map": {renamed(name): at for name, at in index["weight_map"].items()}}
        )
