"""Follows the guides and the README as a reader would: it writes their files and runs their commands.

Scripted servers, a fake `vllm` and tiny made-up models stand in for the models that the pages name.
"""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from qagent_mlflow import load_run
from tests.support import clerks
from tests.support.commands import BIN, PROJECT, environment, shell_environment, store
from tests.support.episodes import TOOLS
from tests.support.gguf_models import TEMPLATE, needs_llamacpp, write_gguf
from tests.support.manual import blocks, command_lines, files_in, librarian
from tests.support.mlflow_server import MlflowServer
from tests.support.server import MODEL, ScriptedServer, says, turn_of
from tests.support.traffic import chat, clerk, pairs, write_log

README = PROJECT / "README.md"
GUIDES = PROJECT / "docs/guides"
QWEN = "Qwen/Qwen2.5-7B-Instruct"
PASS, FAIL = 0, 1


def follow(page, folder, stand_ins, exits, lines=slice(None), **variables):
    """Write the page's files and run its commands, with each key of `stand_ins` replaced by its value.

    `exits` has the exit code of each command, so a command that is added to the page cannot go untested.
    """
    files, commands = files_in(page), command_lines(page)[lines]
    assert all(old in "\n".join([*files.values(), *commands]) for old in stand_ins)

    def adapted(text):
        for old, new in stand_ins.items():
            text = text.replace(old, str(new))
        return text

    for name, text in files.items():
        (folder / name).write_text(adapted(text))
    given, printed = shell_environment(QAGENT_CACHE=str(folder / "cache"), **variables), []
    for command, code in zip(commands, exits, strict=True):
        done = subprocess.run(
            adapted(command), shell=True, cwd=folder, env=given, capture_output=True, text=True
        )
        assert done.returncode == code, f"{command}\n{done.stdout}{done.stderr}"
        printed.append(done.stdout + done.stderr)
    return printed


def verdicts(folder):
    """The verdicts of the latest sweep, by label."""
    client, prefix = store(folder), "qagent.verdict."
    for run in client.search_runs([client.get_experiment_by_name("qagent").experiment_id]):
        if found := {key: value for key, value in run.data.tags.items() if key.startswith(prefix)}:
            return {key.removeprefix(prefix): value for key, value in found.items()}
    return {}


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda script: stack.enter_context(ScriptedServer(script))


def mistaken(script):
    """The script, after a call of a tool that does not exist."""

    def with_mistake(body):
        if not turn_of(body):
            return says(None, ("lookup", {}))
        return script(body | {"messages": [*body["messages"][:2], *body["messages"][4:]]})

    return with_mistake


@pytest.fixture
def arms(serve):
    """An 8-bit model that only words things differently, and a 4-bit one that calls unknown tools."""
    scripts = {
        "bf16": clerks.clerk("bf16"),
        "gptq8": clerks.clerk("gptq8"),
        "gptq4": mistaken(clerks.clerk("gptq4")),
    }
    return {label: f"{label}={serve(script).url}" for label, script in scripts.items()}


def first_guide(folder, arms, exits=(0, 0), lines=slice(None), limit="auto"):
    weights = ", ".join(f"{label}=s3://weights/{label}" for label in arms)
    stand_ins = {
        f"model: {QWEN}": f"checkpoint: [{weights}]",
        "[bf16, gptq8, gptq4]": json.dumps(list(arms.values())),
        "qagent_retail": TOOLS,
        "limit: auto": f"limit: {limit}\ntraces: 0",
    }
    return follow(GUIDES / "check-a-model.md", folder, stand_ins, exits, lines)


def test_every_guide_is_followed_here():
    source = (PROJECT / "tests/test_guides.py").read_text()
    assert [page.name for page in GUIDES.iterdir() if f'GUIDES / "{page.name}"' not in source] == []


def test_check_a_model(tmp_path, arms):
    # test_after_a_verdict plays it with the guide's own limit, which takes longer.
    doctor, _ = first_guide(tmp_path, arms, limit=50)
    assert "hours" in doctor
    assert verdicts(tmp_path) == {"gptq8": "PASS", "gptq4": "FAIL"}
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.slow
def test_after_a_verdict(tmp_path, arms):
    first_guide(tmp_path, arms, [0], slice(1, None))
    ladder = f"--baseline out/bf16 --precisions {arms['gptq8']},{arms['gptq4']}"
    stand_ins = {"--baseline out/bf16": ladder}
    follow(GUIDES / "after-a-verdict.md", tmp_path, stand_ins, [FAIL, 0, 0, PASS, 0])
    assert {"rerun", "gptq4+repair"} <= {each.name for each in (tmp_path / "out").iterdir()}
    assert verdicts(tmp_path) == {"gptq8": "PASS", "gptq4": "FAIL"}


@pytest.mark.slow
def test_gate_in_ci(tmp_path, arms, serve):
    """Each release runs in an empty folder. The two share only a real MLflow server."""
    page, first, second = GUIDES / "gate-in-ci.md", tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    first_guide(first, arms, [], slice(0))
    release = serve(clerks.clerk("awq4"))
    stand_ins = {"ORG/NEW-AWQ": f"{release.url} --checkpoint s3://weights/awq4"}
    with MlflowServer(tmp_path / "server") as tracking:
        follow(page, first, {}, [0, PASS], slice(2), **tracking.variables)
        assert all((first / name).stat().st_size for name in ("gate.xml", "gate.md", "report.html"))
        shutil.rmtree(first)
        *_, history, deployment = follow(
            page, second, stand_ins, [0, PASS, 0, 0], slice(2, None), **tracking.variables
        )
    aliases = store(tracking.folder).get_registered_model("agent").aliases
    assert {alias: int(number) for alias, number in aliases.items()} == {"reference": 1, "champion": 4}
    assert ("awq4" in history, "s3://weights/awq4" in deployment) == (True, True)


@pytest.mark.slow
def test_own_tools(tmp_path, serve):
    precisions = f"--precisions bf16={serve(librarian).url},gptq4={serve(librarian).url}"
    stand_ins = {f"--model {QWEN} --precisions bf16,gptq4": precisions}
    follow(GUIDES / "own-tools.md", tmp_path, stand_ins, [0])
    assert load_run(tmp_path / "out/bf16").summary["library"].success == 1
    assert verdicts(tmp_path) == {"gptq4": "INCONCLUSIVE"}


def records_like_the_example(page, count):
    [record] = blocks(page, "json")
    assert record.count("\n") == 1
    return [json.loads(record.replace("W10042", f"W{number:05}")) for number in range(count)]


@pytest.mark.slow
def test_own_traffic(tmp_path, serve):
    """The candidate only rewords a note, so it fails because the guide marks that argument as exact."""

    def reworded(name, arguments):
        return name, arguments | ({"note": "The lamp is broken"} if name == "refund" else {})

    write_log(tmp_path / "logs.jsonl", [each for number in range(50) for each in pairs(chat(number))])
    precisions = json.dumps([f"bf16={serve(clerk()).url}", f"gptq4={serve(clerk(reworded)).url}"])
    stand_ins = {f"model: {QWEN}": "traces: 0", "[bf16, gptq4]": precisions}
    plan, _, _ = follow(GUIDES / "own-traffic.md", tmp_path, stand_ins, [0, 0, 0])
    assert "50 conversations" in plan
    assert load_run(tmp_path / "pilot/gptq4").summary["qagent_replay"].success == 1
    assert verdicts(tmp_path) == {"gptq4": "FAIL"}


def test_the_traffic_guides_record_is_read(tmp_path):
    page = GUIDES / "own-traffic.md"
    write_log(tmp_path / "logs.jsonl", records_like_the_example(page, 3))
    [plan] = follow(page, tmp_path, {}, [0], slice(1))
    assert "3 conversations" in plan


@pytest.mark.slow
def test_the_readme_gives_a_verdict_on_a_log_against_endpoints(tmp_path, serve):
    def finds_the_order(words):
        return lambda body: says(words, ("find_order", {"order_id": body["messages"][-1]["content"][-7:-1]}))

    write_log(tmp_path / "logs.jsonl", records_like_the_example(GUIDES / "own-traffic.md", 50))
    hosts = {"http://host-a:8000/v1": "Let me look.", "http://host-b:8000/v1": "One moment."}
    stand_ins = {host: serve(finds_the_order(words)).url for host, words in hosts.items()}
    follow(README, tmp_path, stand_ins, [0], slice(-2, -1))
    assert verdicts(tmp_path) == {"int4": "PASS"}


@pytest.fixture
def small_model(tmp_path):
    from tests.precision.tiny import save_model

    folder = save_model(tmp_path / "tiny", "bfloat16", max_position_embeddings=32768)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.mark.slow
def test_the_readme_quantizes_a_model_and_plays_a_suite(tmp_path, small_model):
    stand_ins = {QWEN: f"{small_model} --max-tokens 4 --checks off", "--limit auto": "--limit 2"}
    follow(README, tmp_path, stand_ins, [0], slice(-3, -2))
    assert verdicts(tmp_path) == {"gptq4": "INCONCLUSIVE"}


def caches(folder):
    runs = (load_run(each.parent) for each in folder.glob("qagent-runs/*/*/manifest.json"))
    return {run.manifest.weights.precision: run.manifest.engine.kv_cache_dtype for run in runs}


@pytest.mark.slow
@pytest.mark.skipif(bool(shutil.which("vllm", path=BIN)), reason="a real vLLM would be found before the fake")
def test_compare_kv_caches_on_vllm(tmp_path, small_model):
    program = tmp_path / "bin/vllm"
    program.parent.mkdir()
    program.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{PROJECT}/tests/backends/vllm/fake_vllm.py" "$@"\n'
    )
    program.chmod(0o755)
    fake = {"FAKE_VLLM_STATE": str(tmp_path), "PATH": f"{program.parent}:{environment()['PATH']}"}
    # Without a GPU, only the arm with the quantized cache would choose vLLM. The fake calls no tools.
    stand_ins = {QWEN: f"{small_model} --max-tasks 2 --backend vllm --checks off"}
    follow(GUIDES / "compare-stacks.md", tmp_path, stand_ins, [0], slice(1), **fake)
    assert caches(tmp_path) == {"bf16": "bfloat16", "bf16-kvfp8": "fp8"}


@pytest.mark.slow
@needs_llamacpp
def test_compare_kv_caches_on_llamacpp(tmp_path):
    write_gguf(tmp_path / "model-f16.gguf")
    stand_ins = {"--tasks": "--max-tasks 2 --llamacpp-args='--threads 1' --tasks"}
    follow(GUIDES / "compare-stacks.md", tmp_path, stand_ins, [0], slice(1, 2))
    assert caches(tmp_path) == {"fp16": "float16", "q8_0": "float16", "q8_0-kvq4_0": "q4_0"}


@pytest.mark.slow
def test_compare_engines(tmp_path, serve):
    """The second engine has a shorter context, so it passes only under the guide's policy."""
    first, second = serve(clerks.clerk("vllm")), serve(clerks.clerk("ollama"))
    second.models = [{"id": MODEL, "max_model_len": 8192}]
    stand_ins = {
        "http://localhost:8000/v1": first.url,
        "http://localhost:11434/v1": second.url,
        QWEN: MODEL,
        "qwen2.5:7b-instruct-fp16": MODEL,
        "qagent_retail": TOOLS,
    }
    follow(GUIDES / "compare-stacks.md", tmp_path, stand_ins, [0, 0, PASS], slice(2, None))
    assert verdicts(tmp_path) == {"ollama": "INCONCLUSIVE"}
