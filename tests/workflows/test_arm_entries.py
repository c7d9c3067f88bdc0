"""A config's precisions with settings of their own, and what a dry run shows and refuses."""

import json

import pytest
from click.testing import CliRunner

from qagent_mlflow import InputError, load_config, sweep
from qagent_mlflow.cli.commands import qagent
from qagent_mlflow.config.loading import write_config
from qagent_mlflow.plan.arm_file import read_arm_file, write_arm_file
from qagent_mlflow.plan.arms import plan_evaluation, plan_sweep
from qagent_mlflow.workflows.sweep.dry_run import dry_run
from tests.support.commands import using_store
from tests.support.episodes import TOOLS
from tests.support.gguf_models import write_gguf
from tests.support.server import shop_clerk

URL = "http://127.0.0.1:35193/v1"
STACKS = f"""
model: org/model
vllm: {{args: --enforce-eager, startup_timeout: 60}}
quantize: {{group_size: 64}}
precisions:
  - bf16
  - {{label: Cache8, precision: bf16, KV-cache: FP8, vllm: {{args: [--max-num-seqs, 8]}}}}
  - {{label: own-text, precision: gptq4, quantize: {{calibration: traffic.jsonl}}}}
  - {{label: edge, precision: q4_k_m, backend: llamacpp, model: tiny.gguf, llamacpp: {{args: -t 2}}}}
  - {{precision: nvfp4, kv_cache: fp8}}
  - {{label: file, checkpoint: tiny.gguf}}
  - {{label: small, base_url: "{URL}", model: "granite:q4", api_key_variable: GATEWAY_KEY}}
  - {{label: large, precision: "q8_0={URL}", model: "granite:q8", checkpoint: "s3://models/large"}}
"""


@pytest.fixture
def config(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    write_gguf(tmp_path / "tiny.gguf")
    (tmp_path / "traffic.jsonl").write_text('{"text": "Some text."}')

    def load(text, **flags):
        (tmp_path / "sweep.yaml").write_text(f"tasks: {TOOLS}\n{text}")
        return load_config(tmp_path / "sweep.yaml", **flags)

    return load


def test_each_arm_has_its_own_settings_over_the_shared_ones(config, tmp_path):
    arms = {arm.label: arm for arm in plan_sweep(config(STACKS)).arms}
    assert list(arms)[1:] == ["cache8", "own-text", "edge", "nvfp4-kvfp8", "file", "small", "large"]
    cache8, own, edge = (arms[label].settings for label in ("cache8", "own-text", "edge"))
    assert (cache8.kv_cache, cache8.vllm.args, cache8.vllm.startup_timeout) == (
        "fp8",
        ("--max-num-seqs", "8"),
        60,
    )
    assert (own.quantize.calibration, own.quantize.group_size) == (tmp_path / "traffic.jsonl", 64)
    assert (edge.model, edge.kv_cache, arms["bf16"].settings.model) == (
        str(tmp_path / "tiny.gguf"),
        None,
        "org/model",
    )
    assert [arms[label].backend.name for label in ("cache8", "file", "small")] == [
        "vllm",
        "llamacpp",
        "server",
    ]
    assert (arms["cache8"].precision.spec.dtype, arms["own-text"].precision.needs_quantizing) == (
        "bfloat16",
        True,
    )
    assert (arms["large"].precision.spec.gguf_type, arms["large"].declared_checkpoint) == (
        "q8_0",
        "s3://models/large",
    )


def test_a_child_in_another_folder_plans_the_same_arm_from_its_stored_config(config, tmp_path, monkeypatch):
    plan = plan_sweep(config(STACKS))
    monkeypatch.chdir(tmp_path.parent)
    for arm in plan.arms:
        write_arm_file(tmp_path / "arm.json", plan, arm, tmp_path / "out", is_paced=False)
        write_config(tmp_path / "child.yaml", read_arm_file(tmp_path / "arm.json")[0].config)
        [again] = plan_evaluation(load_config(tmp_path / "child.yaml"), str(arm.precision)).arms
        assert (again.precision, again.settings, again.backend.name) == (
            arm.precision,
            arm.settings,
            arm.backend.name,
        )
        assert again.declared_checkpoint == arm.declared_checkpoint


def test_a_dry_run_prints_each_stack_and_opens_no_connection(config, monkeypatch, tmp_path):
    config(STACKS)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("A dry run opened a connection."))
    text = (
        CliRunner()
        .invoke(qagent, ["sweep", "--config", "sweep.yaml", "--dry-run"], catch_exceptions=False)
        .stdout
    )
    assert (
        "  cache8:\n    weights: bf16 of org/model\n    back end: vllm\n    KV cache: fp8\n"
        "    engine arguments: --max-num-seqs 8\n"
    ) in text
    assert f"gptq4 quantized from org/model\n    calibration: {tmp_path}/traffic.jsonl" in text
    assert "model: granite:q4\n    key variable: GATEWAY_KEY" in text
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{label: a}", "does not say which weights"),
        ("{kv_cache: fp8}", "neither a label nor a precision"),
        ("{label: bf16, precision: bf16}", "listed more than once"),
        ("{label: gptq4, precision: bf16}", "contradicts its precision"),
        ("{label: q4_0, precision: q4_k_m}", "contradicts its precision"),
        ("{label: ../a, precision: bf16}", "cannot be a precision's label"),
        ("{label: a, precision: [bf16]}", "must be a single value"),
        (
            "{label: a, precision: bf16, kv_cach: fp8}",
            r"precision a: unknown key 'kv_cach' \(did you mean kv_cache",
        ),
        ("{label: a, precision: bf16, seed: 3}", "sets its own seed, which must be the same for every arm"),
        ("{label: a, precision: bf16-kvfp8, kv_cache: nvfp4}", "but its name, .*, asks for"),
        ("{label: a, precision: bf16, kv_cache: fp7}", "vLLM has no KV cache of the type fp7"),
        ("{label: a, precision: bf16-kvfp8, vllm: {args: --kv-cache-dtype nvfp4}}", "Remove one"),
        (
            "{label: a, precision: bf16-kvfp8, backend: hf}",
            "hf back end cannot change the type of the KV cache",
        ),
        ("{label: a, precision: mxfp4, backend: hf}", "needs a GPU and vLLM"),
        ("{label: a, precision: q8_0, backend: vllm}", "vllm back end cannot run a, which is GGUF"),
        ("{label: a, precision: gptq4, model: tiny.gguf}", "llama.cpp cannot run gptq4"),
        ("{label: a, precision: q8_0-kvfp8, model: tiny.gguf}", "llama.cpp has no KV cache of the type fp8"),
        ("{label: a, precision: iq2_xs, model: tiny.gguf}", "Pass --imatrix"),
        ("{label: a, precision: q8_0, model: tiny.gguf, context_length: 9999}", "has a context of only 8192"),
        ("{label: a, precision: q8_0, llamacpp: {converter: absent.py}}", "absent.py does not exist"),
        ("{label: a, precision: gptq4, quantize: {calibration: absent.txt}}", "absent.txt"),
        ("{label: a, precision: bf16, llamacpp: {args: --api-key hunter2}}", "may not hold --api-key"),
        (f"{{label: a, base_url: '{URL}', kv_cache: fp8}}", "an endpoint, which sets its own kv_cache"),
        (f"{{label: a, base_url: '{URL}', api_key_variable: sk-hunter2}}", "name of an environment variable"),
        ("q8_0", "pass --converter"),
        ("q8_0=tiny.gguf", "contradicts"),
        ("mine=absent.gguf", "does not exist"),
        ("bf16-kvsmall", "not a KV-cache type"),
    ],
)
def test_a_dry_run_refuses(config, entry, message):
    with pytest.raises(InputError, match=message) as refusal:
        dry_run(config(f"model: org/model\nprecisions:\n  - bf16\n  - {entry}"))
    assert "hunter2" not in str(refusal.value)


def test_gguf_is_refused_on_ray_before_anything_starts(config):
    with pytest.raises(InputError, match="--executor ray cannot run q8_0"):
        plan_sweep(config("model: tiny.gguf\nprecisions: q8_0", executor="ray"))


def test_one_sweep_compares_two_models_of_one_endpoint_each_with_its_own_key(config, server, tmp_path):
    server.models, server.script = [{"id": "tag:a"}, {"id": "tag:b"}], shop_clerk()
    keys = {"QAGENT_API_KEY": "the-shared-key", "FIRST": "the-first-secret", "SECOND": "the-second-secret"}
    entries = [
        {"label": tag, "model": f"tag:{tag}", "api_key_variable": key}
        for tag, key in zip("ab", ["FIRST", "SECOND"], strict=True)
    ]
    chosen = config(f"base_url: {server.url}\nprecisions: {json.dumps(entries)}", limit=2, traces=0)
    with using_store({"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}, tmp_path):
        with pytest.raises(InputError, match="a takes its key from FIRST, which is not set"):
            sweep(chosen)
        with pytest.MonkeyPatch.context() as patch:
            for name, key in keys.items():
                patch.setenv(name, key)
            result = sweep(chosen)
    assert [run.manifest.weights.model for run in result.runs.values()] == ["tag:a", "tag:b"]
    assert server.keys == {"Bearer the-first-secret", "Bearer the-second-secret"}
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"-secret" in file.read_bytes()]
