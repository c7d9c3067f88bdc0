"""AWQ's rescaling of one decoder layer, which must leave the layer's output unchanged.

AWQ multiplies the columns of some weights by a scale, and divides the module that feeds them by the same.
gptqmodel takes the module that is listed before them for the one that feeds them, and scales only the readers
that it quantizes. That is wrong for Gemma 2 and 3, Qwen3.5 and mixtures of experts, so qagent decides both.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from qagent_mlflow.precision.blocks import ATTENTION

# The modules that read a block's input, whether they are quantized or not.
_INPUT_READERS = frozenset(
    "q_proj k_proj v_proj qkv_proj in_proj_qkv in_proj_z in_proj_a in_proj_b "
    "gate_proj up_proj gate_up_proj input_linear gate shared_expert_gate".split()
)
# A projection within a block, and the one whose output it is linear in.
_FED_BY = {"o_proj": "v_proj", "down_proj": "up_proj"}


def scaling_groups(layer: Module, groups: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Give each of gptqmodel's groups the module that really feeds it, and drop those that have none."""
    names = {module: name for name, module in layer.named_modules()}
    taken = set()
    for group in groups:
        feeder = _feeder(layer, names[group["layers"][0]])
        if feeder is not None and feeder not in taken:
            taken.add(feeder)
            yield group | {"prev_op": feeder}


@torch.inference_mode()
def rescale(layer: Module, scales_list: Iterable[Sequence[Any]], input_feat_dict: dict[str, Tensor]) -> None:
    """Apply the scales that gptqmodel found. The arguments are those of its `apply_scale`."""
    for feeder_name, names, scales, _ in scales_list:
        feeder: Any = layer.get_submodule(feeder_name)
        scales = scales.to(feeder.weight.device).float()
        if isinstance(feeder, torch.nn.Linear):
            feeder.weight.div_(scales[:, None])
            if feeder.bias is not None:
                feeder.bias.div_(scales)
        else:
            scales, names = _divide_norm(feeder, scales), _input_readers(layer, names[0])
        for name in names:
            weight = layer.get_parameter(f"{name}.weight")
            weight.mul_(scales.to(weight.device))
            # The search for clipping reads these next. Experts that saw no token have an empty tensor.
            if (inputs := input_feat_dict.get(name)) is not None and inputs.numel():
                input_feat_dict[name] = (inputs / scales.to(inputs.device)).to(inputs.dtype)


def _feeder(layer: Module, name: str) -> Module | None:
    parent, _, leaf = name.rpartition(".")
    if leaf in _INPUT_READERS:
        if name.startswith(ATTENTION):
            return layer.get_submodule("input_layernorm")
        # Gemma 2 and 3 also have a post_attention_layernorm, but theirs normalizes the attention's output.
        has_own = hasattr(layer, "pre_feedforward_layernorm")
        return layer.get_submodule("pre_feedforward_layernorm" if has_own else "post_attention_layernorm")
    feeder = getattr(layer.get_submodule(parent), _FED_BY.get(leaf, ""), None)
    inputs = layer.get_parameter(f"{name}.weight").shape[1]
    # Where heads share their values, one row of v_proj feeds several columns of o_proj.
    return feeder if isinstance(feeder, torch.nn.Linear) and feeder.out_features == inputs else None


def _input_readers(layer: Module, one_reader: str) -> list[str]:
    block = one_reader.partition(".")[0]
    modules = layer.get_submodule(block).named_modules(prefix=block)
    return [name for name, _ in modules if name.rpartition(".")[2] in _INPUT_READERS]


def _divide_norm(norm: Any, scales: Tensor) -> Tensor:
    """Divide a norm's output by the scales, and return those that it was divided by after rounding."""
    weight = norm.weight.float().clone()
    # Gemma's and Qwen3.5's norms multiply by 1 + weight, so they still have an output at a weight of 0.
    norm.weight.zero_()
    offset = float(norm(torch.ones_like(norm.weight)[None]).any())
    norm.weight.copy_((weight + offset) / scales - offset)
    # In 16 bits, a weight near -1 cannot hold a small gain exactly, or at all.
    lost = norm.weight + offset == 0
    norm.weight.copy_(torch.where(lost, weight, norm.weight))
    result: Tensor = torch.where(lost, 1.0, (weight + offset) / (norm.weight.float() + offset))
    return result
