import json

import pytest

from qagent_mlflow import InputError, load_config, sweep
from qagent_mlflow.backends.server.backend import endpoint_model
from qagent_mlflow.plan import gpu_groups, resources
from qagent_mlflow.plan.arms import plan_sweep
from qagent_mlflow.plan.probes import probe_result
from qagent_mlflow.plan.suites import Suites
from qagent_mlflow.precision import sizes
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.gpus import Gpu
from tests.support.commands import run
from tests.support.episodes import CODE, SMALL_MODEL, TOOLS
from tests.support.server import Raw, ScriptedServer, says, shop_clerk, sound_model, unused_url

CALL = '{"name": "read_barometer", "arguments": {"station": "Oslo"}}'


def arms(**options):
    return plan_sweep(load_config(tasks=TOOLS, **options)).arms


def writing(text):
    return lambda body: says(text) if "station" in body["messages"][-1]["content"] else sound_model(body)


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        (sound_model, "ok", "makes a native tool call"),
        (writing(f"<tool_call>\n{CALL}\n</tool_call>"), "failed", "--tool-call-parser hermes"),
        (writing(f"<tools>{CALL}</tools>"), "warning", "--call-tag tools"),
        (writing("I cannot."), "warning", "may simply be weak"),
        (lambda body: says("Paris.<|im_end|><|im_start|>"), "warning", "end-of-turn token"),
        (lambda body: says("!!!!!!", finish="length"), "warning", "uses no tool parser"),
        (
            lambda body: (
                Raw(400, "bad role") if body["messages"][-1]["role"] == "tool" else sound_model(body)
            ),
            "failed",
            "holds a tool's result",
        ),
    ],
)
def test_probes_tell_the_set_up_from_the_weights(server, script, status, words):
    server.examined = script
    [arm] = arms(precisions=[f"gptq4={server.url}"])
    found = probe_result(arm, endpoint_model(arm), Suites().of(arm.settings))
    assert (found.status, words in found.text) == (status, True), found


def test_a_sweep_refuses_a_wrong_parser_before_any_episode(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.examined = writing(f"<tool_call>{CALL}</tool_call>")
    with pytest.raises(InputError, match="--checks off"):
        sweep(load_config(precisions=[f"bf16={server.url}"], tasks=TOOLS))
    assert not server.requests


def test_sizes_are_estimated_from_the_config():
    checkpoint = inspect_checkpoint(SMALL_MODEL)
    assert sizes.parameter_count(checkpoint) == pytest.approx(134_515_008, rel=0.01)
    assert sizes.cache_bytes(checkpoint, 1000, None) == 1000 * 30 * 2 * 3 * 64 * 2


@pytest.mark.parametrize(
    ("megabytes", "statuses"), [(2000, ["ok", "ok"]), (450, ["warning", "ok"]), (200, ["failed", "warning"])]
)
def test_a_model_is_held_against_the_gpu(monkeypatch, megabytes, statuses):
    monkeypatch.setattr(resources, "gpus", lambda: [Gpu("made up", megabytes * 10**6, megabytes * 10**6)])
    found = resources.resource_results(arms(model=SMALL_MODEL, precisions="bf16,gptq4", backend="vllm"))
    assert [each.status for each in found][:2] == statuses


@pytest.mark.parametrize(
    ("visible", "megabytes", "options", "expected"),
    [
        ("4,5,6", 2000, {}, ["4", "5", "6"]),
        ("0,1,2,3,4,5,6,7", 2000, {}, ["0,1", "2,3", "4,5"]),
        ("0,1,2,3", 300, {}, ["0,1", "2,3"]),
        ("0,1,2,3", 2000, {"vllm": {"tensor_parallel": 3}}, [None]),
        ("0", 2000, {}, [None]),
    ],
)
def test_precisions_get_equal_groups_of_gpus(monkeypatch, visible, megabytes, options, expected):
    cards = [Gpu("made up", megabytes * 10**6, 0)] * len(visible.split(","))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(gpu_groups, "gpus", lambda: cards)
    with gpu_groups.open_placements(
        arms(model=SMALL_MODEL, precisions="bf16,gptq8,gptq4", backend="vllm", **options)
    ) as found:
        assert [each.get("CUDA_VISIBLE_DEVICES") for each in found] == expected


def test_the_doctor_reports_every_fault_at_once(server, tmp_path):
    flags = [
        "--precisions",
        f"bf16={server.url},gptq4={unused_url()}",
        "--tasks",
        f"{CODE},qagent_ojbench_cpp",
    ]
    down = {"MLFLOW_TRACKING_URI": unused_url().removesuffix("/v1"), "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    done = run("qagent", "doctor", *flags, "--data", "nowhere", "--json", cwd=tmp_path, expect=2, **down)
    found = {each["name"]: each["status"] for each in json.loads(done.stdout)["checks"]}
    assert [name for name in found if found[name] == "failed"] == [
        "tracking store",
        "qagent_ojbench_cpp",
        "gptq4",
    ]
    assert (found["sandbox"], found[CODE], found["bf16 answers"]) == ("ok", "ok", "ok")


def test_a_pilot_projects_the_hours_and_the_verdict(server, tmp_path):
    server.script = shop_clerk()
    with ScriptedServer(shop_clerk(mistakes=1)) as damaged:
        flags = ["--precisions", f"bf16={server.url},gptq4={damaged.url}", "--tasks", TOOLS, "--limit", 400]
        pilot = json.loads(run("qagent", "doctor", *flags, "--pilot", "--json", cwd=tmp_path).stdout)["pilot"]
    assert (len(server.requests), pilot["chances"]["gptq4"]["FAIL"]) == (8 * 3, 1)
    assert pilot["chances_if_equal"]["gptq4"]["FAIL"] < 0.1
    assert pilot["hours"]["gptq4"] > 0
