"""Ranks a model's blocks by how much of the divergence their rounding causes.

The damage of single blocks does not add up to that of all of them, because errors compound. So each block is
judged in the company of the others: all weights move together from their own values to the rounded ones, and
the divergence's gradient on the way is shared out among the blocks (integrated gradients).
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from qagent_mlflow.precision.dense.divergence import Passage, divergence_terms, predictions
from qagent_mlflow.precision.dense.rounding import rounded, weights_by_block

# The two points of Gauss and Legendre's rule, as shares of the way to the rounded weights.
_POINTS = (0.2113, 0.7887)


def block_damage(model: Any, passages: Sequence[Passage], bits: int, group_size: int) -> dict[str, float]:
    """Return each block's part of the divergence that rounding the whole model causes, in nats."""
    reference, blocks = predictions(model, passages), weights_by_block(model)
    damage = dict.fromkeys(blocks, 0.0)
    weights: list[tuple[str, Any, Tensor]] = [
        (block, weight, weight.detach().to("cpu", copy=True))
        for block in blocks
        for weight in blocks[block].values()
    ]

    def error(weight: Tensor, original: Tensor) -> Tensor:
        original = original.to(weight.device)
        return rounded(original, bits, group_size).float() - original.float()

    def collect(block: str, original: Tensor, weight: Tensor) -> None:
        assert weight.grad is not None
        damage[block] += float((weight.grad.float() * error(weight, original)).sum()) / len(_POINTS)
        # The gradients of all weights together would take as much memory as the model.
        weight.grad = None

    hooks = [
        weight.requires_grad_().register_post_accumulate_grad_hook(partial(collect, block, original))
        for block, weight, original in weights
    ]
    try:
        for share in _POINTS:
            for _, weight, original in weights:
                weight.data.copy_(original.to(weight.device) + share * error(weight, original))
            with torch.enable_grad():
                for term in divergence_terms(model, passages, reference):
                    torch.autograd.backward(term)
    finally:
        for hook, (_, weight, original) in zip(hooks, weights, strict=True):
            hook.remove()
            weight.requires_grad_(False).copy_(original)
    return damage


def block_sizes(model: Any) -> Mapping[str, int]:
    return {
        block: sum(map(torch.numel, weights.values())) for block, weights in weights_by_block(model).items()
    }
