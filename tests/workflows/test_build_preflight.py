import json
from types import SimpleNamespace

import psutil
import pytest

from qagent_mlflow import InputError, load_config
from qagent_mlflow.backends.vllm.backend import VllmBackend
from qagent_mlflow.backends.vllm.stored_formats import format_obstacle
from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.envs.shop.suite import ShopSuite
from qagent_mlflow.plan.arms import plan_sweep
from qagent_mlflow.plan.preflight import check_suites_and_arms
from qagent_mlflow.plan.resources import resource_results
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.quantize.build import host_bytes
from qagent_mlflow.precision.spec import parse_precision
from qagent_mlflow.precision.stored_format import read_quantization
from qagent_mlflow.workflows.sweep.dry_run import dry_run
from tests.precision.tiny import described
from tests.support.episodes import TOOLS
from tests.support.gguf_models import write_gguf
from tests.support.stored_formats import ACCEPTED, REFUSED


@pytest.mark.parametrize("reason", REFUSED)
def test_what_vllm_cannot_load_is_refused(tmp_path, reason):
    checkpoint = inspect_checkpoint(described(tmp_path, quantization_config=REFUSED[reason]))
    with pytest.raises(InputError, match=f"vLLM cannot load .*{reason}.* Make gptq4"):
        VllmBackend().check_checkpoint(None, checkpoint)


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_vllm_loads_is_not(name):
    assert format_obstacle(read_quantization(ACCEPTED[name])) is None


@pytest.mark.parametrize(
    ("total", "free", "status"), [(64, 60, "failed"), (256, 60, "warning"), (256, 200, "ok")]
)
def test_the_hosts_memory_must_hold_the_model_that_is_quantized(tmp_path, monkeypatch, total, free, status):
    qwen_32b = {
        "hidden_size": 5120,
        "intermediate_size": 27648,
        "num_hidden_layers": 64,
        "vocab_size": 152064,
    }
    arms = plan_sweep(
        load_config(model=described(tmp_path, **qwen_32b), precisions="gptq4", tasks=TOOLS)
    ).arms
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(total=total * 1e9, available=free * 1e9)
    )
    [result] = [each for each in resource_results(arms) if each.name == "memory for quantizing"]
    assert result.status == status


def test_the_hosts_memory_must_hold_awqs_activations_too(tmp_path, monkeypatch):
    monkeypatch.setattr("qagent_mlflow.precision.quantize.build.quantizing_device", lambda: "cuda")
    shapes = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
    source, options = inspect_checkpoint(described(tmp_path, **shapes)), QuantizeOptions()
    gptq, awq = (host_bytes(source, parse_precision(name), options) for name in ("gptq4", "awq4"))
    # Each of 75,776 tokens leaves the inputs of seven projections, in 16 bits and in two copies.
    assert awq - gptq == pytest.approx(75776 * (6 * 3584 + 18944) * 2 * 2, rel=0.01)


def test_calibrating_on_evaluated_tasks_is_refused(tiny_model, tmp_path):
    def check(seed, precisions="bf16,gptq4"):
        options = {
            "model": str(tiny_model),
            "tasks": TOOLS,
            "quantize": {"calibration": tmp_path / "own.jsonl"},
        }
        plan = plan_sweep(load_config(precisions=precisions, seed=seed, **options))
        check_suites_and_arms(plan, plan.arms)

    tasks = ShopSuite(load_config()).tasks(1, 8)
    texts = ["Other text. " * 100, *(task.prompt for task in tasks)]
    lines = (json.dumps({"messages": [{"role": "user", "content": text}]}) for text in texts)
    (tmp_path / "own.jsonl").write_text("\n".join(lines))
    check(seed=2)
    with pytest.raises(InputError, match=f"of the evaluated tasks of {TOOLS}"):
        check(seed=1)
    reads_little = {"label": "brief", "precision": "gptq8", "quantize": {"calibration_tokens": 128}}
    with pytest.raises(InputError, match="would make gptq4 look better"):
        check(seed=1, precisions=["bf16", "gptq4", reads_little])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precisions": "bf16,gptq4-g48"}, "48"),
        ({"quantize": {"eight_bit_blocks": ["99.mlp"]}}, "99.mlp"),
        ({"quantize": {"calibration_tokens": 5}}, "too few to calibrate on"),
        ({"precisions": "bf16,int4=http://127.0.0.1:9/v1", "register": "agent"}, "must know which weights"),
    ],
)
def test_a_dry_run_refuses_what_could_never_be_built_or_registered(tiny_model, options, message):
    with pytest.raises(InputError, match=message):
        dry_run(
            load_config(**{"model": str(tiny_model), "tasks": TOOLS, "precisions": "bf16,gptq4"} | options)
        )


@pytest.mark.parametrize("imatrix", [False, True])
def test_calibration_text_that_a_gguf_arm_would_not_use_gets_a_warning(tmp_path, caplog, imatrix):
    (text := tmp_path / "own.txt").write_text("Lamps give light.")
    options = {
        "model": str(write_gguf(tmp_path / "tiny-f16.gguf")),
        "precisions": "fp16,q4_k_m",
        "tasks": TOOLS,
    }
    dry_run(load_config(quantize={"calibration": text, "imatrix": imatrix}, **options))
    assert caplog.text.count("does not use the calibration text") == (not imatrix)
