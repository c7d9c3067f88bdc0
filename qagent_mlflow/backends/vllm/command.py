"""The `vllm serve` command line for one precision. Nothing here starts a process or imports vLLM."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from qagent_mlflow.agent.parsers import choice
from qagent_mlflow.backends.chat.template_date import TEMPLATE_DATE, template_date, with_fixed_date
from qagent_mlflow.backends.chat.template_files import read_template, saved_template
from qagent_mlflow.backends.process.extra_arguments import masked_args
from qagent_mlflow.backends.process.managed_server import HOST
from qagent_mlflow.backends.vllm.arguments import count, read_extra
from qagent_mlflow.backends.vllm.capacity import default_sequences
from qagent_mlflow.backends.vllm.online_quantization import online_quantization
from qagent_mlflow.backends.vllm.tensor_parallel import tensor_parallel
from qagent_mlflow.config.options import DEFAULT_CONCURRENCY, VllmOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.kv_cache import cache_type_name
from qagent_mlflow.precision.spec import Precision

# The value of vllm.reasoning_parser that leaves thinking in the text.
NO_PARSER = "none"
# vLLM writes today's date into this model's prompts, unless a variable sets another.
_HARMONY_TYPE = "gpt_oss"
_DTYPES = {
    "bfloat16": "bfloat16",
    "float16": "float16",
    "half": "float16",
    "float32": "float32",
    "float": "float32",
}
# The types of KV cache that vLLM has for any model. Others can be given as --kv-cache-dtype in vllm.args.
CACHE_TYPES = tuple(
    "float16 bfloat16 fp8 fp8_e4m3 fp8_e5m2 fp8_per_token_head int8_per_token_head int4_per_token_head nvfp4 "
    "turboquant_k8v4 turboquant_4bit_nc turboquant_k3v4_nc turboquant_3bit_nc".split()
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServePlan:
    model: str
    served_name: str
    arguments: tuple[str, ...]
    startup_timeout: float
    # For the manifest: what applies once the user's extra arguments have had their say.
    settings: dict[str, str | int | None]
    # The value of --max-num-seqs.
    most_sequences: int = DEFAULT_CONCURRENCY
    # The date that the prompts hold in place of today's, if they hold one.
    template_date: str | None = None
    environment: dict[str, str] = field(default_factory=dict)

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
    concurrency: int | None = None,
    kv_cache: str | None = None,
) -> ServePlan:
    """Plan the command line. Raises InputError for whatever can be known to fail before the server starts.

    Give `baseline_dtype` so that a quantized arm computes in the same type as its baseline.
    """
    extra = read_extra(options.args)
    model_type = str(checkpoint.config.get("model_type", ""))
    template = served_template(checkpoint, options)
    # A template that vLLM does not use still shows the form of the model's replies.
    marks = template or checkpoint.chat_template
    tool = None
    if native_tools:
        tool = _chosen(extra, "--tool-call-parser", options.tool_parser, "tool_parser")
        tool = tool or choice.tool_parser(checkpoint.name, model_type, marks)
    reasoning = _chosen(extra, "--reasoning-parser", options.reasoning_parser, "reasoning_parser")
    reasoning = reasoning or choice.reasoning_parser(model_type, marks)
    if reasoning == NO_PARSER and "--reasoning-parser" not in extra:
        reasoning = None
    dtype = _compute_dtype(precision, extra, baseline_dtype)
    split = _split(checkpoint, options, extra, gpus)
    cache = cache_type(kv_cache, extra)
    online = online_quantization(checkpoint, precision, extra, gpus)
    sequences = count(extra, "--max-num-seqs") or concurrency or default_sequences(checkpoint)

    ours = {
        "--revision": checkpoint.revision,
        # Otherwise vLLM prefers a copy in Mistral's format, which is not the one that qagent hashes.
        "--config-format": "hf",
        "--load-format": "hf",
        "--dtype": dtype,
        **online.flags,
        "--kv-cache-dtype": cache,
        "--tensor-parallel-size": split,
        "--max-model-len": context_length,
        "--max-num-seqs": sequences,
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
        ours["--tokenizer-mode"] = _mistral_tokenizer(checkpoint, template)
    arguments = ["--enable-prefix-caching", "--disable-uvicorn-access-log"]
    if tool:
        arguments.append("--enable-auto-tool-choice")
    for flag, value in ours.items():
        if value is not None and flag not in extra:
            arguments += [flag, str(value)]
    arguments += options.args
    if template and (template_date(template) or extra.get("--chat-template", template) != template):
        # It comes last, so that it also replaces a template that the user gave.
        arguments += ["--chat-template", str(saved_template(with_fixed_date(template)))]
    settings = {
        "compute_dtype": dtype,
        "kv_cache_dtype": cache or _stored_cache_type(checkpoint) or dtype,
        "tool_parser": tool,
        "reasoning_parser": reasoning,
        "tensor_parallel": split,
        "args": shlex.join(masked_args(options.args)),
    }
    if online.activations:
        settings["activation_dtype"] = online.activations
    if variables := extra.get("--default-chat-template-kwargs"):
        settings["chat_template_kwargs"] = variables
    date, environment = template_date(template), {}
    if model_type == _HARMONY_TYPE:
        date = environment["VLLM_SYSTEM_START_DATE"] = TEMPLATE_DATE.date().isoformat()
    return ServePlan(
        model=checkpoint.name,
        served_name=f"qagent-{precision.label}",
        arguments=tuple(arguments),
        startup_timeout=options.startup_timeout,
        settings=settings,
        most_sequences=sequences,
        template_date=date,
        environment=environment,
    )


def served_template(checkpoint: Checkpoint, options: VllmOptions) -> str | None:
    """Return the chat template that vLLM uses, or None if its own code writes the prompts."""
    extra = read_extra(options.args)
    given = extra.get("--chat-template")
    model_type, mode = checkpoint.config.get("model_type"), extra.get("--tokenizer-mode", "auto")
    if model_type == _HARMONY_TYPE or mode == "mistral" or (model_type in choice.BUILT_IN and mode == "auto"):
        if given:
            raise InputError(
                f"vLLM writes the prompts of {checkpoint.name} with code of its own, and would ignore "
                "--chat-template. Remove it from vllm.args."
            )
        return None
    if given is None:
        return checkpoint.chat_template
    return given if "{" in given else read_template(given)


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


def _split(checkpoint: Checkpoint, options: VllmOptions, extra: Mapping[str, str], gpus: int) -> int:
    _chosen(extra, "--tensor-parallel-size", options.tensor_parallel, "tensor_parallel")
    wanted = count(extra, "--tensor-parallel-size") or options.tensor_parallel
    copies = (count(extra, "--pipeline-parallel-size") or 1) * (count(extra, "--data-parallel-size") or 1)
    if copies > max(gpus, 1):
        raise InputError(
            f"The pipeline and data parallelism in vllm.args need {copies} GPUs, but this machine has "
            f"{gpus}. Lower --pipeline-parallel-size or --data-parallel-size."
        )
    return tensor_parallel(checkpoint, wanted, max(gpus // copies, 1))


def _mistral_tokenizer(checkpoint: Checkpoint, template: str | None) -> str:
    """Return the mode that makes a Mistral model and its quantized copies use the same tokenizer.

    Mistral's repositories hold two formats, and a quantized copy holds only Hugging Face's. Left
    alone, vLLM would prompt the two arms differently, and constrain only the baseline's calls.
    """
    if template is not None:
        return "hf"
    logger.warning(
        "For %s, vLLM uses Mistral's tokenizer and no chat template. Its grammar can rule out malformed "
        "calls. To count them, put --tokenizer-mode hf and a --chat-template in vllm.args.",
        checkpoint.name,
    )
    # vLLM picks this by itself only beside consolidated weights, which a quantized copy does not have.
    return "mistral"


def cache_type(asked: str | None, extra: Mapping[str, str]) -> str | None:
    """Return the value for --kv-cache-dtype, or None to leave the choice to vLLM."""
    given = extra.get("--kv-cache-dtype", "auto")
    if asked is None:
        return None if given == "auto" else given
    if (name := cache_type_name(asked)) not in CACHE_TYPES:
        raise InputError(
            f"vLLM has no KV cache of the type {asked}. Choose one of {', '.join(CACHE_TYPES)}, or another "
            "back end."
        )
    if extra.get("--kv-cache-dtype", name) != name:
        raise InputError(f"The KV cache is {asked}, but vllm.args has --kv-cache-dtype {given}. Remove one.")
    return name


def _stored_cache_type(checkpoint: Checkpoint) -> str | None:
    """Return the type that vLLM chooses by itself for a checkpoint that quantizes its KV cache too."""
    stored = checkpoint.config.get("quantization_config") or {}
    settings = checkpoint.quantization.settings if checkpoint.quantization else stored
    if isinstance(scheme := settings.get("kv_cache_scheme"), Mapping):
        return f"{'fp' if scheme.get('type') == 'float' else 'int'}{scheme.get('num_bits')}"
    return str(settings.get("kv_cache_quant_algo") or "").lower() or None
