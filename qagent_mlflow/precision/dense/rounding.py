"""Rounds a dense model's weights to the nearest level, as a reference for better methods."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from qagent_mlflow.precision.blocks import block_of

# gptqmodel leaves routers and the small gates of linear attention as they are.
_NEVER_QUANTIZED = ("gate", "router", "shared_expert_gate", "in_proj_a", "in_proj_b")


def weights_by_block(model: Any) -> dict[str, dict[str, Tensor]]:
    """Return the weights that a quantizer would change, by block and by name."""
    found: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for path, module in model.named_modules():
        is_linear = isinstance(module, torch.nn.Linear) and set(path.split(".")).isdisjoint(_NEVER_QUANTIZED)
        for name, weight in module.named_parameters(path, recurse=False):
            # transformers stacks the weights of a layer's experts.
            is_stack = weight.dim() == 3 and ("experts" in path or "moe" in path)
            if (block := block_of(name)) and (is_stack or (is_linear and weight.dim() == 2)):
                found[block][name] = weight
    return dict(found)


def rounded(weight: Tensor, bits: int, group_size: int, *, symmetric: bool = True) -> Tensor:
    """Return the weight as it would be after rounding in groups of inputs, on gptqmodel's grid."""
    groups, top = weight.detach().float().reshape(-1, group_size), 2**bits - 1
    low, high = groups.amin(1, keepdim=True).clamp(max=0), groups.amax(1, keepdim=True).clamp(min=0)
    span = 2 * torch.maximum(-low, high) if symmetric else high - low
    scale = (span / top).clamp(min=1e-12)
    zero = (top + 1) / 2 if symmetric else (-low / scale).round()
    levels = ((groups / scale).round() + zero).clamp(0, top)
    result: Tensor = ((levels - zero) * scale).reshape(weight.shape).to(weight.dtype)
    return result
