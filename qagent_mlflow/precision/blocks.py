"""Blocks, the units of mixed precision. A block is one layer's attention or MLP, such as `3.self_attn`.

vLLM fuses the projections within a block, and needs them to agree, so no smaller unit would load.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.sizes import has_experts, layer_count

HIGH_BITS = 8
ATTENTION = ("self_attn", "linear_attn")

_NAME = re.compile(r"(0|[1-9][0-9]*)\.([a-z_]+)")
_IN_MODEL = re.compile(r"(?:^|\.)layers\.([0-9]+\.[a-z_]+)\.")
_NOT_TEXT = re.compile(r"vision|visual|audio|^mtp\.")


def block_of(name: str) -> str | None:
    """Return the block of the language model that holds this module or tensor."""
    found = None if _NOT_TEXT.search(name) else _IN_MODEL.search(name)
    return found[1] if found else None


def in_order(blocks: Iterable[str]) -> list[str]:
    return sorted(set(blocks), key=lambda block: (int(block.partition(".")[0]), block))


def check_blocks(blocks: Sequence[str], source: Checkpoint) -> None:
    layers = layer_count(source.text_config)
    for block in blocks:
        if not (name := _NAME.fullmatch(block)) or int(name[1]) >= layers:
            raise InputError(
                f"eight_bit_blocks names '{block}', which is not a block of {source.name}. Write a layer "
                f"from 0 to {layers - 1} and one of its parts, as in 0.self_attn or 0.mlp."
            )
        if has_experts(source) and name[2] not in ATTENTION:
            raise InputError(
                f"eight_bit_blocks names {block}, but some of vLLM's kernels for experts ignore a layer's "
                "own bit width. In a mixture of experts, name only attention blocks."
            )


def dynamic_rules(blocks: Iterable[str]) -> dict[str, dict[str, int]]:
    """Return the `dynamic` setting that both gptqmodel and vLLM read."""
    return {rf"+:(.*\.)?layers\.{re.escape(block)}\..*": {"bits": HIGH_BITS} for block in blocks}


def fill_share(ranked: Iterable[str], sizes: Mapping[str, int], share: float) -> list[str]:
    """Take blocks in this order, and skip each that would bring them over this share of all weights."""
    room, chosen = share * sum(sizes.values()), []
    for block in ranked:
        if sizes[block] <= room:
            room -= sizes[block]
            chosen.append(block)
    return in_order(chosen)


def by_damage(damage: Mapping[str, float], sizes: Mapping[str, int]) -> list[str]:
    """Rank the blocks by their damage for each weight, the most sensitive first."""
    return sorted(damage, key=lambda block: -damage[block] / sizes[block])
