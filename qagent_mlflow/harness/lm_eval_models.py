"""Finds the model inside lm-eval's own model classes.

Their `generate_until` is of no use to an agent: it drops tool calls, finish reasons and token counts,
and cuts a long context without a word.
"""

import ssl
from typing import Any

from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.backends.in_process.model import LocalModel
from qagent_mlflow.backends.server.endpoint import Endpoint, base_url, key_headers
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.config.options import DEFAULT_CONCURRENCY
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import Weights
from qagent_mlflow.precision.stored_format import read_quantization


def model_under_test(lm: Any) -> ModelUnderTest:
    # By name, since importing the classes would import torch and vLLM.
    classes = {base.__name__ for base in type(lm).__mro__}
    if "LocalChatCompletion" in classes:
        return _server(lm)
    if "HFLM" in classes and lm.backend == "causal":
        return _hf(lm)
    if "VLLM" in classes and lm.data_parallel_size == 1:
        return _vllm(lm)
    raise InputError(
        f"qagent tasks cannot run on this {type(lm).__name__}. Use --model hf (a causal model), "
        "vllm (without data parallelism) or local-chat-completions."
    )


def _server(lm: Any) -> ModelUnderTest:
    # Not `lm.header`, which puts OPENAI_API_KEY before QAGENT_API_KEY.
    headers = key_headers() | dict(lm._header or {})
    tls = (
        ssl.create_default_context(cafile=lm.ca_cert_path) if lm.ca_cert_path else bool(lm.verify_certificate)
    )
    endpoint = Endpoint(base_url(lm.base_url or ""), headers, tls)
    return ModelUnderTest(
        ServerModel(endpoint, lm.model), Weights(model=lm.model or endpoint.url), lm._concurrent
    )


def _hf(lm: Any) -> ModelUnderTest:
    from qagent_mlflow.backends.hf.decoder import HfDecoder

    model = LocalModel(
        HfDecoder(lm.model, lm.tokenizer),
        lm.tokenizer,
        lm.max_length,
        lm.chat_template_args,
        lm.config.model_type,
    )
    weights = Weights(
        model=_with_adapter(lm.config.name_or_path, lm.peft),
        revision=getattr(lm.config, "_commit_hash", None),
        quantization=_quantization(lm.config),
    )
    return ModelUnderTest(model, weights, _batch_size(lm))


def _vllm(lm: Any) -> ModelUnderTest:
    from qagent_mlflow.backends.vllm.decoder import VllmDecoder

    thinking = {} if lm.enable_thinking is None else {"enable_thinking": lm.enable_thinking}
    decoder = VllmDecoder(lm.model, lm.lora_request)
    config = lm.model.llm_engine.vllm_config.model_config
    variables = lm.chat_template_args | thinking
    model = LocalModel(decoder, lm.tokenizer, lm.max_length, variables, config.hf_config.model_type)
    # vLLM can also quantize as it loads, which the checkpoint's config does not show.
    online = read_quantization({"quant_method": config.quantization}) if config.quantization else None
    weights = Weights(
        model=_with_adapter(lm.model_args["model"], lm.lora_request and lm.lora_request.lora_path),
        revision=lm.model_args["revision"],
        quantization=_quantization(config.hf_config) or (online and online.summary()),
    )
    return ModelUnderTest(model, weights, _batch_size(lm))


def _with_adapter(model: str, adapter: str | None) -> str:
    return f"{model} with {adapter}" if adapter else model


def _quantization(config: Any) -> dict[str, Any] | None:
    settings = config.to_dict().get("quantization_config")
    found = read_quantization(settings) if settings else None
    return found.summary() if found else None


def _batch_size(lm: Any) -> int:
    return lm.batch_size if isinstance(lm.batch_size, int) else DEFAULT_CONCURRENCY
