"""Chooses which of a sweep's precisions to ship."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision, decide
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import Run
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


def choose(
    runs: Sequence[Run], policy: Policy, tried: int, earlier_attempts: Mapping[str, int] | None = None
) -> Choice:
    """Gate each run against the first, which is the baseline. `tried` also counts unfinished candidates.

    `earlier_attempts` has, by name, how often the registry holds the same weights on fewer tasks.
    """
    baseline, *others = runs
    attempts = earlier_attempts or {}
    return choose_among(
        [
            replace(
                decide(baseline, run, policy, candidates=tried, extensions=attempts.get(run.name, 0)),
                in_sweep=True,
            )
            for run in others
        ]
    )


def choose_among(gated: Sequence[Decision]) -> Choice:
    """Choose among decisions that share a baseline."""
    decisions = {each.candidate.name: each for each in gated if each.candidate.role is not Role.CONTROL}
    control = next((each for each in gated if each.candidate.role is Role.CONTROL), None)
    passed = [each.candidate for each in reversed(decisions.values()) if each.verdict is GateVerdict.PASS]
    if len(passed) < 2:
        return Choice(decisions, passed[0].name if passed else None, control=control)
    sizes = _sizes(passed)
    return Choice(decisions, passed[sizes.index(min(sizes)) if sizes else 0].name, bool(sizes), control)


def _sizes(runs: Sequence[Run]) -> list[tuple[float, ...]]:
    """Return a key for each run that orders them by size, or none if a run's size is unknown."""
    manifests = [run.manifest for run in runs if run.manifest]
    if len(manifests) < len(runs):
        return []
    weights, engines = [each.weights for each in manifests], [each.engine for each in manifests]
    bits = [
        each.weights.bits or each.weights.spec.bits or each.engine.served_spec.bits or 0 for each in manifests
    ]
    stored = [each.checkpoint_bytes or 0 for each in weights]
    # A type's name is not its size, so files that are stored quantized go by their bytes. Other weights, such
    # as fp8, are made from 16-bit files as they load.
    orders = [stored, bits] if all(each.quantization for each in weights) else [bits, stored]
    if not (known := [order for order in orders if all(order)]):
        return []
    return list(zip(*known, [_cache_bits(each.kv_cache_dtype) for each in engines], strict=True))


def _cache_bits(cache_type: str | None) -> int:
    """The first number in the name of a KV cache's type is its width, as in fp8 or q4_0."""
    width = re.search(r"\d+", cache_type or "")
    return int(width[0]) if width else 16
