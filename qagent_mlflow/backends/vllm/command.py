"""The `vllm serve` command line for one precision. Nothing here starts a process or imports vLLM."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.agent.parsers import choice
from qagent_mlflow.backends.chat.template_date import template_date, with_fixed_date
from qagent_mlflow.backends.process.extra_arguments import masked_args
from qagent_mlflow.backends.process.managed_server import HOST
from qagent_mlflow.backends.vllm.arguments import count, read_extra
from qagent_mlflow.backends.vllm.tensor_parallel import tensor_parallel
from qagent_mlflow.config.options import DEFAULT_CONCURRENCY, VllmOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.io.text import read_text
from qagent_mlflow.io.writing import write_atomically
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.spec import Precision

# The value of vllm.reasoning_parser that leaves thinking in the text.
NO_PARSER = "none"
_DEFAULT_CONTEXT = 32_768
_DTYPES = {
    "bfloat16": "bfloat16",
    "float16": "float16",
    "half": "float16",
    "float32": "float32",
    "float": "float32",
}
# Values of --quantization that only choose the kernel for weights that are quantized already.
_KERNELS = ("compressed-tensors", "humming", "moe_wna16")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServePlan:
    model: str
    served_name: str
    arguments: tuple[str, ...]
    startup_timeout: float
    # For the manifest: what applies once the user's extra arguments have had their say.
    settings: dict[str, str | int | None]

    def command(self, port: int) -> list[str]:
        """Return what follows the program's name."""
        address = ["--host", HOST, "--port", str(port), "--served-model-name", self.served_name]
        return ["serve", self.model, *address, *self.arguments]


def serve_plan(
    checkpoint: Checkpoint,
    precision: Precision,
    options: VllmOptions,
    *,
    native_tools: bool,
    context_length: int | None,
    seed: int,
    gpus: int,
    baseline_dtype: str | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
) -> ServePlan:
    """Plan the command line. Raises InputError for whatever can be known to fail before the server starts.

    Give `baseline_dtype` so that a quantized arm computes in the same type as its baseline.
    """
    extra = read_extra(options.args)
    model_type = str(checkpoint.config.get("model_type", ""))
    template = served_template(checkpoint, options)
    tool = None
    if native_tools:
        tool = _chosen(extra, "--tool-call-parser", options.tool_parser, "tool_parser")
        tool = tool or choice.tool_parser(checkpoint.name, model_type, template)
    reasoning = _chosen(extra, "--reasoning-parser", options.reasoning_parser, "reasoning_parser")
    reasoning = reasoning or choice.reasoning_parser(model_type, template)
    if reasoning == NO_PARSER and "--reasoning-parser" not in extra:
        reasoning = None
    dtype = _compute_dtype(precision, extra, baseline_dtype)
    split = _split(checkpoint, options, extra, gpus)

    ours = {
        "--revision": checkpoint.revision,
        "--dtype": dtype,
        "--quantization": _online_quantization(checkpoint, precision, extra, gpus),
        "--tensor-parallel-size": split,
        "--max-model-len": context_length,
        # vLLM's default is 1,024 on a large GPU. A hybrid model needs a Mamba cache block for each of them.
        "--max-num-seqs": concurrency,
        "--seed": seed,
        # A checkpoint's own sampling defaults could differ between arms.
        "--generation-config": "vllm",
        "--tool-call-parser": tool,
        # Some parsers constrain decoding by default, which would hide malformed calls.
        "--tool-strict-level": "auto" if tool else None,
        "--reasoning-parser": reasoning,
    }
    if reasoning and choice.thinks_only_when_asked(template):
        ours["--default-chat-template-kwargs"] = '{"enable_thinking": false}'
    if model_type in choice.MISTRAL_TYPES:
        ours |= _mistral_format(checkpoint, template)
    arguments = ["--enable-prefix-caching", "--disable-uvicorn-access-log"]
    if tool:
        arguments.append("--enable-auto-tool-choice")
    for flag, value in ours.items():
        if value is not None and flag not in extra:
            arguments += [flag, str(value)]
    arguments += options.args
    if template and template_date(template):
        # It comes last, so that it also replaces a template that the user gave.
        arguments += ["--chat-template", str(_saved(with_fixed_date(template)))]
    settings = {
        "compute_dtype": dtype,
        "kv_cache_dtype": _kv_cache_dtype(checkpoint, extra, dtype),
        "tool_parser": tool,
        "reasoning_parser": reasoning,
        "tensor_parallel": split,
        "args": shlex.join(masked_args(options.args)),
    }
    if ours["--quantization"]:
        # vLLM's on-line fp8 rounds the inputs of each layer as well as its weights.
        settings["activation_dtype"] = "fp8"
    if variables := extra.get("--default-chat-template-kwargs"):
        settings["chat_template_kwargs"] = variables
    name = f"qagent-{precision.label}"
    return ServePlan(checkpoint.name, name, tuple(arguments), options.startup_timeout, settings)


def default_context_length(checkpoint: Checkpoint, max_tokens: int | None) -> int | None:
    """Return the context to serve when the user names none. It is the same for every precision.

    vLLM's own default is the model's whole length, and it refuses to start if that does not fit beside the
    weights. A 16-bit baseline could then fail where its 4-bit candidates start.
    """
    wanted = max(_DEFAULT_CONTEXT, 2 * (max_tokens or 0))
    return wanted if (checkpoint.context_length or 0) > wanted else None


def _saved(template: str) -> Path:
    path = cache_dir() / "templates" / f"{content_hash(template)[:16]}.jinja"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, template)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Set QAGENT_CACHE to another folder."
        ) from None
    return path


def served_template(checkpoint: Checkpoint, options: VllmOptions) -> str | None:
    given = read_extra(options.args).get("--chat-template")
    if given is None:
        return checkpoint.chat_template
    return given if "{" in given else read_text(Path(given), "chat template")


def _chosen(extra: Mapping[str, str], flag: str, option: object, key: str) -> str | None:
    if option is None:
        return extra.get(flag)
    if extra.get(flag, str(option)) != str(option):
        raise InputError(f"vllm.{key} is {option}, but vllm.args has {flag} {extra[flag]}. Remove one.")
    return str(option)


def _compute_dtype(precision: Precision, extra: Mapping[str, str], baseline: str | None) -> str:
    """Return the value for --dtype.

    It is never `auto`, as 4-bit copies of bfloat16 models often say float16.
    """
    asked = _DTYPES.get(extra.get("--dtype", ""))
    if "--dtype" in extra and asked is None:
        raise InputError(
            f"--dtype {extra['--dtype']} in vllm.args could differ between precisions. "
            "Give bfloat16, float16 or float32, or leave it out."
        )
    if precision.method == "float":
        dtype = _DTYPES[str(precision.dtype)]
        if asked not in (None, dtype):
            raise InputError(f"--dtype {asked} in vllm.args contradicts {precision.label}. Remove it.")
        return dtype
    if asked == "float32" and precision.method:
        raise InputError(f"vLLM cannot run {precision.label} in float32. Remove --dtype from vllm.args.")
    return asked or ("float16" if baseline == "float16" else "bfloat16")


def _online_quantization(
    checkpoint: Checkpoint, precision: Precision, extra: Mapping[str, str], gpus: int
) -> str | None:
    # gptqmodel saves RTN in GPTQ's format.
    family = "gptq" if precision.method == "rtn" else precision.method
    asked = extra.get("--quantization")
    kernels = _KERNELS if checkpoint.quantization or precision.needs_quantizing else ()
    if asked and family and (family == "float" or (family not in asked and asked not in kernels)):
        raise InputError(
            f"--quantization {asked} in vllm.args contradicts {precision.label}. "
            "Remove it: vllm.args apply to every precision, and each precision sets its own."
        )
    if "--quantization-config" in extra and family not in (None, "fp8"):
        raise InputError(f"--quantization-config in vllm.args contradicts {precision.label}. Remove it.")
    if family != "fp8":
        return None
    if gpus == 0:
        raise InputError(f"{precision.label} needs a GPU, and there is none. Try gptq8 or rtn8.")
    return None if checkpoint.quantization else "fp8_per_tensor"


def _split(checkpoint: Checkpoint, options: VllmOptions, extra: Mapping[str, str], gpus: int) -> int:
    _chosen(extra, "--tensor-parallel-size", options.tensor_parallel, "tensor_parallel")
    wanted = count(extra, "--tensor-parallel-size") or options.tensor_parallel
    copies = (count(extra, "--pipeline-parallel-size") or 1) * (count(extra, "--data-parallel-size") or 1)
    if copies > max(gpus, 1):
        raise InputError(
            f"The pipeline and data parallelism in vllm.args need {copies} GPUs, and there are {gpus}. "
            "Lower them."
        )
    return tensor_parallel(checkpoint, wanted, max(gpus // copies, 1))


def _mistral_format(checkpoint: Checkpoint, template: str | None) -> dict[str, str]:
    """Return the flags that make a Mistral model and its quantized copies use the same tokenizer.

    Mistral's repositories hold two formats, and a quantized copy holds only Hugging Face's. Left
    alone, vLLM would prompt the two arms differently, and constrain only the baseline's calls.
    """
    if template is not None:
        return dict.fromkeys(("--tokenizer-mode", "--config-format", "--load-format"), "hf")
    logger.warning(
        "%s has no chat template, so vLLM uses Mistral's tokenizer, whose grammar can rule out malformed "
        "calls. To count them, put a --chat-template in vllm.args.",
        checkpoint.name,
    )
    # vLLM picks this by itself only beside consolidated weights, which a quantized copy does not have.
    return {"--tokenizer-mode": "mistral"}


def _kv_cache_dtype(checkpoint: Checkpoint, extra: Mapping[str, str], compute_dtype: str) -> str:
    if (asked := extra.get("--kv-cache-dtype", "auto")) != "auto":
        return asked
    # `auto` follows the checkpoint where that quantizes the cache too.
    scheme = (checkpoint.config.get("quantization_config") or {}).get("kv_cache_scheme")
    if isinstance(scheme, Mapping):
        return f"{'fp' if scheme.get('type') == 'float' else 'int'}{scheme.get('num_bits')}"
    return compute_dtype
