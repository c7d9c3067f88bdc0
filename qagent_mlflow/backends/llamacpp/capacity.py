"""Estimates the memory of a GGUF arm, and chooses how many slots its server gets."""

import logging
import math
from collections.abc import Sequence

import psutil

from qagent_mlflow.backends.llamacpp.arguments import read_extra
from qagent_mlflow.backends.llamacpp.command import CACHE_BITS, cache_types, context_length
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.precision import sizes
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.gguf import programs
from qagent_mlflow.precision.gguf.programs import Device
from qagent_mlflow.precision.spec import Precision

# llama.cpp's own limit.
_MOST_SLOTS = 256
_MOST_ON_GPU = 64
_MOST_PARKED_MEBIBYTES = 8192
# A CPU's cores are full with a few conversations, and more only take memory.
_FEWEST_ON_CPU, _MOST_ON_CPU = 4, 16
# The share of the free memory for the weights and the caches. The rest is for buffers and other programs.
_GPU_SHARE, _CPU_SHARE = 0.85, 0.5
# The scales, and the tensors that a type keeps wider, add about this much to each weight.
_EXTRA_BITS = 1

logger = logging.getLogger(__name__)


def weight_bytes(source: Checkpoint, precision: Precision) -> int:
    """Estimate the size of the precision's file. `source` is not converted or quantized yet."""
    if source.gguf and (source.quantization or not precision.bits):
        return source.gguf.tensor_bytes
    parameters = source.gguf.parameters if source.gguf else sizes.parameter_count(source)
    bits = precision.bits or 16
    if precision.spec.gguf_type:
        bits += _EXTRA_BITS
    return parameters * bits // 8


def slot_bytes(checkpoint: Checkpoint, settings: ArmSettings) -> int:
    """Estimate the KV cache of one slot, which llama-server allocates whole as it starts."""
    tokens = context_length(checkpoint, settings)
    keys, values = cache_types(settings)
    bits = (CACHE_BITS[keys] + CACHE_BITS[values]) / 2
    if checkpoint.gguf:
        return int(checkpoint.gguf.cached_values_per_token * tokens * bits / 8)
    return int(sizes.cache_bytes(checkpoint, tokens, "float16") * bits / 16)


def parked_mebibytes(checkpoint: Checkpoint, settings: ArmSettings, slots: int) -> int:
    """Return the memory for the caches of conversations that have lost their slot, which is --cache-ram.

    Without a limit, finished episodes would fill 8 GiB, and hide what a smaller model saves.
    """
    return min(math.ceil(slots * slot_bytes(checkpoint, settings) / 2**20), _MOST_PARKED_MEBIBYTES)


def used_gpus(settings: ArmSettings) -> list[Device]:
    """Return the GPUs that the server will use."""
    extra = read_extra(settings.llamacpp.args)
    if extra.get("--n-gpu-layers") == "0":
        return []
    named = extra["--device"].split(",") if "--device" in extra else None
    return [gpu for gpu in programs.gpus() if named is None or gpu.name in named]


def choose_slots(checkpoint: Checkpoint, settings: ArmSettings, gpus: Sequence[Device]) -> int:
    """Return --concurrency, or else what keeps the device busy. It is lowered to what fits in memory."""
    assert checkpoint.gguf
    if gpus:
        usual, room = _MOST_ON_GPU, sum(gpu.free_bytes for gpu in gpus) * _GPU_SHARE
    else:
        usual = min(max(psutil.cpu_count(logical=False) or 1, _FEWEST_ON_CPU), _MOST_ON_CPU)
        room = psutil.virtual_memory().available * _CPU_SHARE
    fitting = int((room - checkpoint.gguf.tensor_bytes) // max(slot_bytes(checkpoint, settings), 1))
    slots = max(min(settings.fixed_concurrency or usual, fitting, _MOST_SLOTS), 1)
    if slots < (settings.fixed_concurrency or 0):
        logger.warning(
            "llama-server has room for only %d conversations at once, so the other episodes will wait. "
            "Lower --context-length to fit more.",
            slots,
        )
    return slots
