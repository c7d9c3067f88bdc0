"""Runs many sequences through a transformers model at once, with no padding and a KV cache for each.

The new tokens of all sequences are laid end to end as one row. Only attention needs to know where one
ends, so it is replaced, through transformers' own attention registry.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

_NAME = "qagent_packed"
_GROWTH_TOKENS = 256


class KvCache:
    """The attention keys and values of one sequence, by layer."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self._layers: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def take_prefix(self, donor: "KvCache", length: int) -> None:
        """Keep exactly the donor's first `length` tokens. The donor may be this cache itself."""
        if donor is not self:
            self._layers = {
                layer: (_resized(keys, length, length), _resized(values, length, length))
                for layer, (keys, values) in donor._layers.items()
            }
        self.tokens = donor.tokens[:length]

    def extended(
        self, layer: int, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Store a layer's new keys and values, and return all of that layer's."""
        start = len(self.tokens)
        end = start + keys.shape[2]
        all_keys, all_values = self._layers.get(layer, (keys[:, :, :0], values[:, :, :0]))
        if all_keys.shape[2] < end:
            all_keys, all_values = _resized(all_keys, start, end), _resized(all_values, start, end)
            self._layers[layer] = all_keys, all_values
        all_keys[:, :, start:end] = keys
        all_values[:, :, start:end] = values
        return all_keys[:, :, :end], all_values[:, :, :end]


@dataclass
class TokenChunk:
    """Tokens to append to a cache. Logits are returned for the last `outputs` of them."""

    cache: KvCache
    tokens: list[int]
    outputs: int = 1
    _masks: dict[object, torch.Tensor] = field(default_factory=dict)

    def mask(self, repeats: int, window: int | None, like: torch.Tensor) -> torch.Tensor | None:
        """Return the mask to add to the new tokens' attention scores. Layers of one kind share it."""
        count, cached = len(self.tokens), len(self.cache.tokens)
        if count == 1 and not window:
            return None
        kind = repeats, window, like.device
        if kind not in self._masks:
            blocked = like.new_full((count, cached + count), -torch.inf)
            mask = blocked.triu(cached + 1) + (blocked.tril(cached - window) if window else 0)
            self._masks[kind] = mask.repeat(repeats, 1)
        return self._masks[kind]


@contextmanager
def packed_attention(model: Any) -> Iterator[None]:
    """Switch the model to packed attention, and back again, since lm-eval may use it for other tasks."""
    AttentionInterface.register(_NAME, _attend)
    original = model.config._attn_implementation
    model.set_attn_implementation(_NAME)
    try:
        yield
    finally:
        model.set_attn_implementation(original)


@torch.inference_mode()
def forward(model: Any, pieces: Sequence[TokenChunk]) -> tuple[torch.Tensor, ...]:
    """Append each piece's tokens to its cache, and return each piece's rows of logits."""
    ids: list[int] = []
    positions: list[int] = []
    wanted: list[int] = []
    for piece in pieces:
        cached = len(piece.cache.tokens)
        ids += piece.tokens
        positions += range(cached, cached + len(piece.tokens))
        wanted += range(len(ids) - piece.outputs, len(ids))
    logits = model(
        input_ids=torch.tensor([ids], device=model.device),
        position_ids=torch.tensor([positions], device=model.device),
        logits_to_keep=torch.tensor(wanted),
        use_cache=False,
        qagent_pieces=pieces,
    ).logits[0]
    for piece in pieces:
        piece.cache.tokens += piece.tokens
    return torch.split(logits, [piece.outputs for piece in pieces])


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    qagent_pieces: Sequence[TokenChunk],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **other: Any,
) -> tuple[torch.Tensor, None]:
    if attention_mask is not None or any(other.get(name) is not None for name in ("softcap", "s_aux")):
        raise NotImplementedError("its attention is not plain scaled dot-product attention")
    heads, groups = query.shape[1], key.shape[1]
    sizes = [len(piece.tokens) for piece in qagent_pieces]
    outputs = []
    for piece, queries, new_keys, new_values in zip(
        qagent_pieces, *(torch.split(states, sizes, 2) for states in (query, key, value)), strict=True
    ):
        keys, values = piece.cache.extended(module.layer_idx, new_keys, new_values)
        # The heads that share keys attend as rows of one query, so that the keys are read once.
        rows = queries.reshape(1, groups, -1, queries.shape[3])
        mask = piece.mask(heads // groups, sliding_window, query)
        output = scaled_dot_product_attention(rows, keys, values, mask, scale=scaling)
        outputs.append(output.reshape(1, heads, len(piece.tokens), -1))
    return torch.cat(outputs, 2).transpose(1, 2).contiguous(), None


def _resized(states: torch.Tensor, kept: int, needed: int) -> torch.Tensor:
    larger = states.new_empty(1, states.shape[1], needed + _GROWTH_TOKENS, states.shape[3])
    larger[:, :, :kept] = states[:, :, :kept]
    return larger
