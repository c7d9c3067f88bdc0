"""Asks NVIDIA's management library about the GPUs. That needs neither torch nor a CUDA context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pynvml

# The share of a GPU's free memory that can hold weights and the KV cache. vLLM takes all of it, and needs
# some for activations and CUDA graphs.
USABLE_MEMORY = 0.9


@dataclass(frozen=True)
class Gpu:
    name: str
    total_bytes: int
    free_bytes: int


def gpu_count() -> int:
    """Return the number of NVIDIA GPUs that this process may use."""
    with _visible_devices() as devices:
        return len(devices)


def gpus() -> list[Gpu]:
    """Describe those GPUs. The list is empty if the driver does not report their memory."""
    with _visible_devices() as devices, suppress(pynvml.NVMLError):
        memories = map(pynvml.nvmlDeviceGetMemoryInfo, devices)
        return [
            Gpu(pynvml.nvmlDeviceGetName(device), memory.total, memory.free)
            for device, memory in zip(devices, memories, strict=True)
        ]
    return []


@contextmanager
def _visible_devices() -> Iterator[list[Any]]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield []
        return
    try:
        devices = []
        # As in CUDA, the list ends at the first entry that names no device.
        with suppress(pynvml.NVMLError, LookupError):
            for device in _named_devices():
                devices.append(device)
        yield devices
    finally:
        pynvml.nvmlShutdown()


def _named_devices() -> Iterator[Any]:
    """NVML ignores CUDA_VISIBLE_DEVICES, whose entries are indices, starts of UUIDs, or MIG slices."""
    present = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        yield from present
        return
    for name in map(str.strip, os.environ["CUDA_VISIBLE_DEVICES"].split(",")):
        if name.isdecimal():
            yield present[int(name)]
        elif name.startswith("MIG-"):
            yield pynvml.nvmlDeviceGetHandleByUUID(name)
        else:
            yield [gpu for gpu in present if name and pynvml.nvmlDeviceGetUUID(gpu).startswith(name)][0]  # noqa: RUF015
