"""Plans for made-up checkpoints."""

from qagent_mlflow.backends.vllm.command import serve_plan
from qagent_mlflow.config.options import VllmOptions
from qagent_mlflow.precision.checkpoint import Checkpoint
from qagent_mlflow.precision.spec import parse_precision
from qagent_mlflow.precision.stored_format import read_quantization
from tests.backends.vllm.families import FAMILIES


def checkpoint(family="Qwen2.5", *, template=None, revision=None, **config):
    config = {"model_type": FAMILIES[family].model_type, "num_attention_heads": 32, **config}
    settings = config.get("quantization_config")
    quantization = read_quantization(settings) if settings else None
    return Checkpoint(
        "org/model", revision, config, template or FAMILIES[family].template, 4096, quantization
    )


def plan(model=None, precision="bf16", *, native=True, gpus=1, context=None, baseline=None, **options):
    concurrency = options.pop("concurrency", None)
    return serve_plan(
        model or checkpoint(),
        parse_precision(precision),
        VllmOptions(**options),
        native_tools=native,
        context_length=context,
        seed=7,
        gpus=gpus,
        baseline_dtype=baseline,
        concurrency=concurrency,
        kv_cache=parse_precision(precision).kv_cache,
    )
