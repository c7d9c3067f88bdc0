"""About how much memory an arm takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from qagent_mlflow.options import VllmOptions
from qagent_mlflow.precision import fit
from qagent_mlflow.precision.plan import starting_checkpoint
from qagent_mlflow.precision.vllm_args import count, read_extra
from qagent_mlflow.precision.vllm_command import default_context_length
from qagent_mlflow.workflows.arms import Arm

# Of a GPU. vLLM takes 90%, and its activations and graphs a part of that.
USABLE = 0.85


@dataclass(frozen=True)
class Need:
    weights: int
    # For one conversation that fills the context, which vLLM insists on.
    cache: int


def need_of(arm: Arm, *, on_gpu: bool) -> Need:
    config = arm.config
    checkpoint = starting_checkpoint(config.model, arm.precision, config.revision)
    if arm.backend == "hf":
        # It unpacks quantized weights.
        wide = (arm.precision.dtype if on_gpu else config.cpu_dtype) == "float32"
        return Need(fit.parameter_count(checkpoint) * (4 if wide else 2), 0)
    extra = read_extra(config.vllm.args)
    given = extra.get("--max-model-len", "")
    tokens = (
        int(given)
        if given.isdecimal()
        else 0
        if given
        else config.context_length
        or default_context_length(checkpoint, config.max_tokens)
        or checkpoint.context_length
    )
    cache = fit.cache_bytes(checkpoint, tokens or 0, extra.get("--kv-cache-dtype"))
    return Need(fit.packed_bytes(checkpoint, arm.precision, arm.precision.dtype), cache)


def gpus_asked_for(options: VllmOptions) -> int | None:
    extra = read_extra(options.args)
    sizes = [count(extra, f"--{kind}-parallel-size") for kind in ("pipeline", "data", "tensor")]
    sizes[-1] = sizes[-1] or options.tensor_parallel
    return prod(filter(None, sizes)) if any(sizes) else None


def gpus_needed(arms: Sequence[Arm], gpu_bytes: int, most: int) -> int:
    """For the largest of the arms: what the options ask for, or else the least power of two that fits it."""
    if asked := gpus_asked_for(arms[0].config.vllm):
        return asked
    largest = max(need.weights + need.cache for need in (need_of(arm, on_gpu=True) for arm in arms))
    split = 1
    while split * gpu_bytes * USABLE < largest and split < most:
        split *= 2
    return min(split, most)
