"""Chooses which of a sweep's precisions to ship."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.role import Role


@dataclass(frozen=True)
class Choice:
    decisions: dict[str, Decision]
    # The smallest candidate that passes.
    smallest: str | None
    # False if the sizes are unknown, and the last that was listed is taken for the smallest.
    by_size: bool = True
    # The gate on the sweep's control, which is never chosen.
    control: Decision | None = None

    @property
    def gated(self) -> list[Decision]:
        """Every decision, the control's last."""
        return [*self.decisions.values(), *filter(None, [self.control])]


def choose(gated: Sequence[Decision]) -> Choice:
    """Choose among decisions that share a baseline."""
    decisions, control = {}, None
    for decision in gated:
        if decision.candidate.role is Role.CONTROL:
            control = control or decision
        else:
            decisions[decision.candidate.name] = decision
    passed = [
        decision.candidate
        for decision in reversed(decisions.values())
        if decision.verdict is GateVerdict.PASS
    ]
    if len(passed) < 2:
        return Choice(decisions, passed[0].name if passed else None, control=control)
    sizes = _sizes(passed)
    smallest = passed[sizes.index(min(sizes))] if sizes else passed[0]
    return Choice(decisions, smallest.name, by_size=bool(sizes), control=control)


def _sizes(runs: Sequence[Run]) -> list[tuple[float, ...]]:
    """Return a key for each run that orders them by size, or none if a run's size is unknown."""
    manifests = [run.manifest for run in runs if run.manifest]
    if len(manifests) < len(runs):
        return []
    bits = list(map(_weight_bits, manifests))
    stored = [manifest.weights.checkpoint_bytes or 0 for manifest in manifests]
    cache_bits = [_cache_bits(manifest.engine.kv_cache_dtype) for manifest in manifests]
    # A type's name is not its size, so files that are stored quantized go by their bytes. Other weights, such
    # as fp8, are made from 16-bit files as they load.
    are_stored_quantized = all(manifest.weights.quantization for manifest in manifests)
    orders = [stored, bits] if are_stored_quantized else [bits, stored]
    if not (known := [order for order in orders if all(order)]):
        return []
    return list(zip(*known, cache_bits, strict=True))


def _weight_bits(manifest: Manifest) -> int:
    """Return 0 if the width is unknown."""
    return manifest.weights.bits or manifest.weights.spec.bits or manifest.engine.served_spec.bits or 0


def _cache_bits(cache_type: str | None) -> int:
    """The first number in the name of a KV cache's type is its width, as in fp8 or q4_0."""
    width = re.search(r"\d+", cache_type or "")
    return int(width[0]) if width else 16
