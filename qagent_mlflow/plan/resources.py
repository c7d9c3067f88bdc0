"""Checks that the arms fit in this machine's memory and on its disk."""

import shutil
from collections.abc import Iterator, Sequence

import psutil

from qagent_mlflow.backends.checkpoint_backend import source_checkpoint
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.io.text import counted
from qagent_mlflow.plan.check_results import CheckResult
from qagent_mlflow.precision import sizes
from qagent_mlflow.precision.gpus import USABLE_MEMORY, gpus
from qagent_mlflow.precision.quantize.build import host_bytes


def resource_results(arms: Sequence[Arm]) -> Iterator[CheckResult]:
    local = [arm for arm in arms if arm.backend.runs_here]
    yield from map(_memory, local)
    if made := [arm for arm in local if arm.precision.is_made_from_model]:
        yield _disk(made)
    if built := [arm for arm in local if arm.precision.needs_quantizing]:
        yield _host_memory(built)


def _host_memory(arms: Sequence[Arm]) -> CheckResult:
    name, memory = "memory for quantizing", psutil.virtual_memory()
    needed = max(host_bytes(source_checkpoint(arm), arm.precision, arm.settings.quantize) for arm in arms)
    text = (
        f"Quantizing takes about {_gb(needed)} of the host's memory, which has {_gb(memory.total)}, "
        f"with {_gb(memory.available)} free."
    )
    if needed > memory.total:
        advice = "Run `qagent quantize` on a larger machine, and give its folder as label=CHECKPOINT."
        return CheckResult(name, "failed", f"{text} {advice}")
    return CheckResult(name, "ok" if needed < memory.available else "warning", text)


def _disk(arms: Sequence[Arm]) -> CheckResult:
    needed = sum(
        arm.backend.memory(arm, on_gpu=False).weights
        if arm.backend.loads_gguf
        else sizes.packed_bytes(source_checkpoint(arm), arm.precision)
        for arm in arms
    )
    free = shutil.disk_usage(next(path for path in (cache_dir(), *cache_dir().parents) if path.exists())).free
    text = f"Quantized checkpoints take about {_gb(needed)}, and {cache_dir()} has {_gb(free)} free."
    if needed < free:
        return CheckResult("disk", "ok", text)
    # This only warns, because some of the checkpoints may be in the cache already.
    return CheckResult("disk", "warning", f"{text} Free some space, or set QAGENT_CACHE to a larger disk.")


def _memory(arm: Arm) -> CheckResult:
    name, found = f"{arm.label} fits", gpus()
    need = arm.backend.memory(arm, on_gpu=bool(found))
    if not found:
        free = psutil.virtual_memory().available
        text = f"The model takes about {_gb(need.weights)} on the CPU, and {_gb(free)} of memory is free."
        return CheckResult(name, "ok" if need.weights < free else "warning", text)
    used = found[: need.gpus]
    total, free = sum(gpu.total_bytes for gpu in used), sum(gpu.free_bytes for gpu in used)
    context = f" and the KV cache of one full context about {_gb(need.kv_cache)}" if need.kv_cache else ""
    text = (
        f"The weights take about {_gb(need.weights)}{context}. There is {_gb(total)} of memory on "
        f"{counted(len(used), 'GPU')}."
    )
    if need.weights > total and not need.offloads:
        return CheckResult(name, "failed", f"{text} Use more GPUs, or a smaller model.")
    if need.weights + need.kv_cache > total * USABLE_MEMORY:
        return CheckResult(
            name, "warning", f"{text} That leaves little room. Lower --context-length, or use more GPUs."
        )
    if need.weights + need.kv_cache > free * USABLE_MEMORY:
        return CheckResult(
            name,
            "warning",
            f"{text} Only {_gb(free)} is free, because another process uses the GPU. Stop it, or choose "
            "other GPUs with CUDA_VISIBLE_DEVICES.",
        )
    return CheckResult(name, "ok", text)


def _gb(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
