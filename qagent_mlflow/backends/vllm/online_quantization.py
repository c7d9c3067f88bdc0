"""The flags by which vLLM makes fp8, nvfp4 or mxfp4 from a 16-bit model as it loads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import LOW_FLOAT_METHODS
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.sizes import has_experts
from qagent_mlflow.precision.spec import Precision


@dataclass(frozen=True)
class OnlineQuantization:
    flags: Mapping[str, str] = field(default_factory=dict)
    # The type that the inputs of each layer are rounded to, if they are rounded as well as its weights.
    activations: str | None = None


_BY_METHOD = {
    "fp8": OnlineQuantization({"--quantization": "fp8_per_tensor"}, "fp8"),
    "mxfp4": OnlineQuantization({"--quantization": "mxfp4"}, "mxfp4 where the GPU has kernels for it"),
    "nvfp4": OnlineQuantization({"--quantization": "nvfp4_weight_only"}),
}
# Each of vLLM's two names for NVFP4 would leave either the experts or the other layers at 16 bits.
_NVFP4_WITH_EXPERTS = OnlineQuantization(
    {"--quantization": "nvfp4_per_token", "--quantization-config": '{"linear": "nvfp4_weight_only"}'},
    "nvfp4 in the experts",
)
# Values of --quantization that only choose the kernel for weights that are quantized already.
_KERNELS = ("compressed-tensors", "humming", "moe_wna16")


def online_quantization(
    checkpoint: Checkpoint, precision: Precision, extra: Mapping[str, str], gpus: int
) -> OnlineQuantization:
    """Return how vLLM is to quantize the model as it loads. Raises InputError if vllm.args disagree."""
    # gptqmodel saves RTN in GPTQ's format.
    family = "gptq" if precision.method == "rtn" else precision.method
    asked = extra.get("--quantization")
    kernels = _KERNELS if checkpoint.quantization or precision.needs_quantizing else ()
    if asked and family and (family == "float" or (family not in asked and asked not in kernels)):
        raise InputError(
            f"--quantization {asked} in vllm.args contradicts {precision.label}. "
            "Remove it, since each precision sets its own."
        )
    if "--quantization-config" in extra and family not in (None, *LOW_FLOAT_METHODS):
        raise InputError(f"--quantization-config in vllm.args contradicts {precision.label}. Remove it.")
    if family not in LOW_FLOAT_METHODS:
        return OnlineQuantization()
    if gpus == 0:
        raise InputError(f"{precision.label} needs a GPU, and there is none. Try gptq8 or rtn8.")
    if checkpoint.quantization:
        return OnlineQuantization()
    return _NVFP4_WITH_EXPERTS if family == "nvfp4" and has_experts(checkpoint) else _BY_METHOD[family]
