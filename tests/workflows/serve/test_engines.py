"""Versions that start a real engine, on a model that is made in the test."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import mlflow
import psutil
import pytest

from qagent_mlflow import InputError, RunError, evaluate, load_config
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import Engine, Weights
from qagent_mlflow.precision.checkpoint import fingerprint, inspect_checkpoint
from qagent_mlflow.precision.gguf import programs
from qagent_mlflow.registry.files import download_version
from qagent_mlflow.tracking import registry
from qagent_mlflow.workflows.serve.command import deployment
from qagent_mlflow.workflows.serve.engine import ServeOptions
from tests.support.episodes import TOOLS, episode, manifest_of
from tests.support.gguf_models import ANSWER, TEMPLATE, needs_llamacpp, write_gguf
from tests.support.versions import new_store

ONE_TURN = {"tasks": TOOLS, "limit": 1, "max_turns": 1, "traces": 0, "checks": False}
HELLO = {"messages": [{"role": "user", "content": "Hello."}]}


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path):
        yield tmp_path


def after(command, flag):
    return command[command.index(flag) + 1]


def engines():
    return [each for each in psutil.Process().children(recursive=True) if each.name() == "llama-server"]


@needs_llamacpp
def test_a_finished_run_is_not_reused_once_its_template_or_engine_has_changed(store, monkeypatch):
    (template := store / "own.jinja").write_text(TEMPLATE)
    options = ONE_TURN | {"output": store / "out"}
    model = str(write_gguf(store / "tiny-f16.gguf"))
    config = load_config(model=model, llamacpp={"args": f"--chat-template-file {template}"}, **options)
    assert evaluate(config, "fp16").run_id == evaluate(config, "fp16").run_id
    template.write_text(TEMPLATE + "\n")
    with pytest.raises(InputError, match=r"other settings: engine\.chat_template_hash"):
        evaluate(config, "fp16")
    template.write_text(TEMPLATE)
    monkeypatch.setattr(programs, "version", lambda: "99999 (newer)")
    with pytest.raises(InputError, match=r"other settings: engine\.version"):
        evaluate(config, "fp16")


@needs_llamacpp
def test_a_gguf_version_loads_and_downloads_after_its_files_are_gone(store):
    source = write_gguf(store / "files/tiny-f16.gguf")
    template = store / "files/own.jinja"
    template.write_text(TEMPLATE + "\n")
    options = ONE_TURN | {"context_length": 4096}
    config = load_config(
        model=str(source), llamacpp={"args": f"--chat-template-file {template}"}, register="tiny", **options
    )
    result = evaluate(config, "q8_0-kvq4_0")
    shutil.rmtree(store / "files")
    shutil.rmtree(store / "cache")

    model = mlflow.pyfunc.load_model(result.version)
    assert model.predict(HELLO)["choices"][0]["message"]["content"] == ANSWER
    [engine] = engines()
    assert after(engine.cmdline(), "--cache-type-k") == "q4_0"
    model.get_raw_model().close()
    assert not engines()

    digest = download_version(result.version, store / "got")
    [file] = (store / "got").iterdir()
    assert (
        digest == hashlib.sha256(file.read_bytes()).hexdigest() == result.run.manifest.weights.checkpoint_hash
    )
    command = deployment(result.version, 8123, ServeOptions(checkpoint=str(store / "got"))).command
    assert (command[0], after(command, "--model"), after(command, "--port")) == (
        "llama-server",
        str(file),
        "8123",
    )
    assert Path(after(command, "--chat-template-file")).read_text() == TEMPLATE + "\n"

    stored = Path(registry.find_version(result.version).source.removeprefix("file://"))
    wheel, *pins = (stored / "requirements.txt").read_text().split()
    wheel = next(each for each in (wheel, *pins) if each.endswith(".whl"))
    assert "qagent_mlflow/workflows/serve/pyfunc.py" in zipfile.ZipFile(stored / wheel).namelist()
    with (stored / "checkpoint" / file.name).open("ab") as changed:
        changed.write(bytes(32))
    with pytest.raises(RunError, match=r"not the weights with which .* was evaluated"):
        mlflow.pyfunc.load_model(result.version)


def first_release_version(weights, engine, config):
    """Register as the release at 60ab6c6 did: the source is the bare checkpoint, and the run has the rest."""
    manifest = manifest_of([episode()], weights, engine=engine)
    with mlflow.start_run() as run:
        mlflow.log_text(manifest.model_dump_json(), "manifest.json")
        mlflow.log_text(json.dumps(config), "config.yaml")
        mlflow.log_artifacts(weights.checkpoint, "checkpoint")
    tags = {"qagent.precision": weights.precision, "qagent.checkpoint_hash": weights.checkpoint_hash}
    tags["qagent.serving"] = engine.model_dump_json(exclude_none=True)
    registry.ensure_model("old")
    return registry.create_version(
        "old", f"{run.info.artifact_uri}/checkpoint", run.info.run_id, tags, ""
    ).uri


def test_a_version_of_the_first_release_downloads_and_gives_vllms_command_without_a_gpu(store, tiny_model):
    digest = fingerprint(inspect_checkpoint(str(tiny_model))).sha256
    weights = Weights(
        model=str(tiny_model), precision="fp8", checkpoint=str(tiny_model), checkpoint_hash=digest
    )
    engine = Engine(
        backend="vllm", tool_format="prompted", context_length=128, settings={"tensor_parallel": 2}
    )
    config = {"precisions": ["bf16", "fp8"], "vllm": {"args": ["--enforce-eager"]}, "tasks": ["gone.py"]}
    uri = first_release_version(weights, engine, config)
    assert download_version(uri, store / "got") == digest
    plan = deployment(uri, 8000, ServeOptions())
    command = plan.command
    assert command[:2] == ["vllm", "serve"]
    assert fingerprint(inspect_checkpoint(command[2])).sha256 == digest
    flags = ("--quantization", "--max-model-len", "--tensor-parallel-size", "--host")
    assert [after(command, flag) for flag in flags] == ["fp8_per_tensor", "128", "2", "127.0.0.1"]
    assert "--enforce-eager" in command
    assert any("`qagent serve` does that for you" in note for note in plan.notes)


def test_no_command_is_printed_for_the_same_weights_with_another_template(store, tiny_model):
    copy = shutil.copytree(tiny_model, store / "copy")
    source = inspect_checkpoint(str(tiny_model))
    weights = Weights(
        model=source.name,
        precision="bf16",
        checkpoint=source.name,
        checkpoint_hash=fingerprint(source).sha256,
    )
    engine = Engine(
        backend="vllm", tool_format="prompted", chat_template_hash=content_hash(source.chat_template)
    )
    uri = first_release_version(weights, engine, {})
    assert deployment(uri, 8000, ServeOptions(checkpoint=str(copy))).command
    (copy / "chat_template.jinja").write_text(source.chat_template + "Be brief.")
    with pytest.raises(RunError, match="was evaluated with the chat template"):
        deployment(uri, 8000, ServeOptions(checkpoint=str(copy)))
