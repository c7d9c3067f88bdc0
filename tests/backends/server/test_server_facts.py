"""What an endpoint reveals. The pages here follow each server's source; llama.cpp and Ollama are also run."""

import pytest

from qagent_mlflow import InputError, load_config
from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.backends.server.backend import endpoint_model
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.plan.arms import plan_evaluation
from tests.support.episodes import TOOLS
from tests.support.server import MODEL

CACHE_METRIC = (
    '# TYPE vllm:cache_config_info gauge\nvllm:cache_config_info{{block_size="16",cache_dtype="{}"}} 1.0\n'
)


def arm_of(server, owner, pages, label="served"):
    server.models, server.pages = [{"id": MODEL, "owned_by": owner}], pages
    return plan_evaluation(load_config(tasks=TOOLS), f"{label}={server.url}").arms[0]


def engine_of(arm):
    async def connect():
        async with endpoint_model(arm).connect(arm.settings) as engine:
            return engine

    return run_blocking(connect())


@pytest.mark.parametrize(("cache", "expected"), [("fp8", "fp8"), ("auto", None)])
def test_vllm(server, cache, expected):
    server.metrics = lambda: CACHE_METRIC.format(cache)
    engine = engine_of(
        arm_of(server, "vllm", {"/version": {"version": "0.35.0"}, "/tokenizer_info": {"chat_template": "T"}})
    )
    assert (engine.version, engine.kv_cache_dtype, engine.chat_template_hash) == (
        "0.35.0",
        expected,
        content_hash("T"),
    )


def test_sglang_lists_its_key_and_only_its_stack_is_kept(server):
    info = {"version": "0.5.9", "quantization": "fp8", "tool_call_parser": "qwen", "api_key": "hunter2"}
    engine = engine_of(arm_of(server, "sglang", {"/server_info": {}, "/get_server_info": info}))
    assert (engine.version, engine.revealed) == ("0.5.9", {"quantization": "fp8", "tool_parser": "qwen"})
    assert "hunter2" not in engine.model_dump_json()


def test_tgi(server):
    info = {"router": "text-generation-router", "version": "3.3.6", "max_total_tokens": 4096}
    engine = engine_of(arm_of(server, "org/model", {"/info": info}))
    assert (engine.version, engine.context_length) == ("3.3.6", 4096)


@pytest.mark.parametrize("owner", ["llamacpp", "vllm", "sglang", "library"])
@pytest.mark.parametrize("value", [None, 7, [], {"a": [1]}, [3]])
def test_a_page_of_another_shape_reveals_nothing(server, owner, value):
    keys = "version build_info chat_template default_generation_settings models details"
    paths = "/props /version /tokenizer_info /server_info /api/version /api/ps /info"
    engine = engine_of(
        arm_of(server, owner, dict.fromkeys(paths.split(), dict.fromkeys(keys.split(), value)))
    )
    assert (engine.version, engine.chat_template_hash, engine.context_length) == (None, None, None)


@pytest.mark.parametrize(
    ("served", "fitting", "wrong"),
    [("Q4_K - Medium", ["q4_k_m", "mine"], ["q8_0", "fp16"]), ("F16", ["fp16", "bf16"], ["q4_0", "gptq4"])],
)
def test_a_label_that_the_endpoint_contradicts_is_refused(server, served, fitting, wrong):
    pages = {"/props": {"model_ftype": served}}
    for label in fitting:
        (arm := arm_of(server, "llamacpp", pages, label)).backend.check(arm)
    for label in wrong:
        with pytest.raises(InputError, match=f"The label {label} contradicts"):
            (arm := arm_of(server, "llamacpp", pages, label)).backend.check(arm)


def test_a_finished_run_is_kept_if_it_did_not_ask_and_not_if_the_answer_has_changed(server):
    arm = arm_of(server, "llamacpp", {})
    silent = engine_of(arm)
    server.pages = {"/props": {"build_info": "b1", "chat_template": "T"}}
    told = engine_of(arm)
    assert arm.backend.is_unchanged(arm, silent)
    server.pages["/props"]["chat_template"] = "Another"
    assert not arm.backend.is_unchanged(arm, told)
