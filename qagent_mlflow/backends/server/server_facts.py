"""Asks an endpoint what it reveals beyond OpenAI's API: its version, template, quantization and the like."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote

from qagent_mlflow.backends.server.client import Client
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.precision.kv_cache import cache_type_name

_LONGEST_TEXT = 500
# What Ollama gives a model that was imported with no TEMPLATE.
_NO_TEMPLATE = "{{ .Prompt }}"

# The names of Engine's fields, or of keys in its `revealed`, with their values as the server gave them.
Found = dict[str, Any]

logger = logging.getLogger(__name__)


async def server_facts(client: Client, card: Mapping[str, Any], model: str) -> dict[str, Any]:
    """Return the fields of the manifest's Engine that the endpoint reveals. `card` is from /v1/models."""
    if ask := _BY_OWNER.get(str(card.get("owned_by"))):
        found = await ask(client, model)
    else:
        # Ollama and TGI give the model's publisher as its owner, so only asking can recognise them.
        found = await _ollama(client, model) or await _tgi(client)
    facts: dict[str, Any] = {}
    if isinstance(length := found.pop("context_length", None), int) and length > 0:
        facts["context_length"] = length
    if isinstance(template := found.pop("template", None), str) and template:
        facts["chat_template_hash"] = content_hash(template)
    texts = {
        key: text[:_LONGEST_TEXT]
        for key, text in found.items()
        if isinstance(text, str) and text not in ("", "auto")
    }
    if cache := texts.pop("kv_cache_dtype", None):
        facts["kv_cache_dtype"] = cache_type_name(cache)
    facts |= {key: texts.pop(key) for key in ("name", "version") if key in texts}
    if "quantization" in texts:
        texts["quantization"] = texts["quantization"].lower()
    return facts | {"revealed": texts}


async def _llamacpp(client: Client, model: str) -> Found:
    # In router mode, the server needs to know which of its models is meant.
    props = await client.document(f"/props?model={quote(model, safe='')}")
    meta = _part((await client.model_cards()).get(model), "meta")
    size, count = meta.get("size"), meta.get("n_params")
    return {
        "version": props.get("build_info"),
        "template": props.get("chat_template_tool_use") or props.get("chat_template"),
        "context_length": _part(props, "default_generation_settings").get("n_ctx"),
        # Such as "Q4_K - Medium", which is Q4_K_M.
        "quantization": "_".join(_short_words(str(props.get("model_ftype") or ""))),
        "bits_per_weight": isinstance(size, int)
        and isinstance(count, int)
        and count
        and f"{8 * size / count:.2f}",
    }


def _short_words(file_type: str) -> list[str]:
    name, _, size = file_type.removeprefix("all ").partition(" - ")
    return [name, size[0]] if size in ("Small", "Medium", "Large") and name != "Q2_K" else [name]


async def _vllm(client: Client, model: str) -> Found:
    return {
        "version": (await client.document("/version")).get("version"),
        # vLLM has this page only with --enable-tokenizer-info-endpoint.
        "template": (await client.document("/tokenizer_info")).get("chat_template"),
        "kv_cache_dtype": (await client.metric_labels("vllm:cache_config_info")).get("cache_dtype"),
    }


async def _sglang(client: Client, model: str) -> Found:
    # The page has every argument of the server, its key among them, so only these are read.
    info = await client.document("/server_info") or await client.document("/get_server_info")
    keys = ("version", "kv_cache_dtype", "quantization", "reasoning_parser")
    return {key: info.get(key) for key in keys} | {"tool_parser": info.get("tool_call_parser")}


async def _ollama(client: Client, model: str) -> Found:
    if not (version := (await client.document("/api/version")).get("version")):
        return {}
    shown = await client.document("/api/show", {"model": model})
    listed = (await client.document("/api/ps")).get("models")
    names = (model, f"{model}:latest")
    running = map(_part, listed if isinstance(listed, list) else ())
    loaded = _part(next((each for each in running if each.get("name") in names), None))
    template = None if shown.get("renderer") else shown.get("template")
    if template == _NO_TEMPLATE and "RENDERER" not in str(shown.get("modelfile")):
        logger.warning("Ollama has no chat template for %s. Give its Modelfile a TEMPLATE.", model)
    # Ollama lists the parameters in a new order each time.
    parameters = sorted(" ".join(line.split()) for line in str(shown.get("parameters") or "").splitlines())
    return {
        "name": "ollama",
        "version": version,
        "template": template,
        "context_length": loaded.get("context_length"),
        "quantization": _part(shown, "details").get("quantization_level"),
        "digest": loaded.get("digest"),
        "model_parameters": "; ".join(parameters),
    }


async def _tgi(client: Client) -> Found:
    info = await client.document("/info")
    if info.get("router") != "text-generation-router":
        return {}
    return {
        "version": info.get("version"),
        "context_length": info.get("max_total_tokens"),
        "digest": info.get("model_sha"),
    }


def _part(document: Any, *keys: str) -> dict[str, Any]:
    """Return an object inside a server's answer, or an empty one if the answer has another shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


_BY_OWNER: dict[str, Callable[[Client, str], Awaitable[Found]]] = {
    "llamacpp": _llamacpp,
    "vllm": _vllm,
    "sglang": _sglang,
}
