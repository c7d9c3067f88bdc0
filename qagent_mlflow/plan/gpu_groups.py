"""Divides this machine's GPUs into equal groups, so that a sweep's arms can run side by side."""

import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from qagent_mlflow.backends.protocol import Arm, Placement
from qagent_mlflow.precision.gpus import USABLE_MEMORY, gpus

logger = logging.getLogger(__name__)


def open_placements(arms: Sequence[Arm]) -> AbstractContextManager[Sequence[Placement]]:
    """Return one placement for each arm that can run at the same time."""
    return arms[0].backend.placements(arms) or nullcontext(_local_placements(arms))


def split_gpus(names: Sequence[str], needed: int, arms: int) -> list[Sequence[str]]:
    """Return equal groups of at least `needed` GPUs, and no more groups than there are arms."""
    count = min(len(names) // needed, arms)
    size = len(names) // max(count, 1)
    return [names[index * size : (index + 1) * size] for index in range(count)]


def _local_placements(arms: Sequence[Arm]) -> list[Placement]:
    local = [arm for arm in arms if arm.backend.runs_here]
    found = gpus() if len(local) > 1 else []
    if len(found) < 2:
        return [{}]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(len(found))))
    names = [name.strip() for name in visible.split(",")][: len(found)]
    # Every arm gets as many GPUs as the largest needs, or the split would be another difference between them.
    needed = _gpus_needed(local, min(gpu.total_bytes for gpu in found), len(found))
    groups = split_gpus(names, needed, len(local))
    if len(groups) < 2:
        return [{}]
    logger.info("%d precisions run side by side, on %d GPUs each.", len(groups), len(groups[0]))
    return [{"CUDA_VISIBLE_DEVICES": ",".join(group)} for group in groups]


def _gpus_needed(arms: Sequence[Arm], gpu_bytes: int, available: int) -> int:
    """Return what the settings ask for, or else the least power of two that fits the largest arm."""
    if requested := max(arm.backend.requested_gpus(arm) or 0 for arm in arms):
        return requested
    needs = (arm.backend.memory(arm, on_gpu=True) for arm in arms)
    largest = max(need.weights + need.kv_cache for need in needs)
    count = 1
    while count * gpu_bytes * USABLE_MEMORY < largest and count < available:
        count *= 2
    return min(count, available)
