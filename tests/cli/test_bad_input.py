"""Bad input exits 2 with its cause, before any run, folder or checkpoint is made."""

import json
import logging
import signal
import sys

import pytest

from qagent_mlflow.cli import main
from tests.support.episodes import CODE, SMALL_MODEL, TOOLS
from tests.support.server import unused_url

SWEEP = f"sweep --model {SMALL_MODEL} --tasks {TOOLS}"


@pytest.fixture
def refusal(tmp_path, monkeypatch, capfd):
    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("qagent_mlflow.backends.server.endpoint.FIRST_BACKOFF_SECONDS", 0.001)
    # `main` sets these up for a process of its own.
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging.getLogger("qagent_mlflow"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("qagent_mlflow"), "propagate", True)

    def refuse(command):
        monkeypatch.setattr(sys, "argv", ["qagent", *command.split()])
        with pytest.raises(SystemExit) as raised:
            main()
        output = capfd.readouterr()
        assert (raised.value.code, output.out, list(work.iterdir())) == (2, "", []), output.err
        assert "Traceback" not in output.err
        return output.err

    return refuse


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{SWEEP}x --precisions bf16", f"Did you mean {TOOLS}?"),
        (f"{SWEEP} --precisions bf16,gptq5", "Unknown precision 'gptq5'"),
        (f"{SWEEP} --precisions bf16,gptq4 --group-size 128", "128"),
        (f"{SWEEP} --precisions bf16,fp8", "needs a GPU"),
        (f"{SWEEP} --precisions bf16,gptq4={SMALL_MODEL}", "contradicts"),
        (f"{SWEEP} --precisions bf16,gptq4 --calibration nowhere.txt", "does not exist"),
        (f"{SWEEP} --precisions bf16 --tool-format native", "cannot show tools"),
        (f"{SWEEP} --precisions bf16 --backend server", "needs a URL"),
        (f"{SWEEP} --precisions bf16 --limit 0", "limit cannot be '0'"),
        (f"{SWEEP} --precisions bf16 --max-tokens 9000", "no room"),
        (f"{SWEEP} --precisions bf16,gptq4 --base-url DEAD", "same endpoint"),
        (f"{SWEEP} --precisions bf16,gptq4=DEAD", "gave no completion"),
        (f"{SWEEP} --precisions a=DEAD --vllm-args=--api-key=hunter2", "--api-key"),
        (f"{SWEEP} --precisions a=DEAD --vllm-args=--loader.secret_key=hunter2", "holds a secret"),
        (f"evaluate --tasks {TOOLS} --precision a=DEAD --config CONFIG", "holds a login"),
        ("summarize ~nobody-has-this-name/run", "no such home folder"),
        (f"compare {'a' * 300} b", "name too long"),
        (f"{SWEEP} --precisions bf16 --data .", "None of these suites reads --data"),
        (f"{SWEEP} --precisions bf16 --repair user_side", "no repair for 'user_side'"),
        (f"{SWEEP} --precisions bf16 --repair auto", "at least one candidate"),
        (f"evaluate --model {SMALL_MODEL} --tasks {TOOLS} --repair auto", "only in a sweep"),
        (SWEEP, "Pass --precisions"),
        (f"sweep --model ./nowhere --precisions bf16 --tasks {TOOLS}", "nowhere"),
        (f"sweep --precisions bf16 --tasks {TOOLS}", "needs a model"),
        (f"evaluate --model m --tasks {TOOLS} --base-url DEAD", "gave no completion"),
        (f"evaluate --model {SMALL_MODEL}", "Pass --tasks"),
        ("evaluate --config nowhere.yaml", "does not exist"),
        (f"quantize --model {SMALL_MODEL} --precision bf16", "needs no quantizing"),
        ("summarize nowhere", "not a file, a folder, an MLflow run id"),
        (f"summarize {'0' * 32}", "no MLflow store"),
    ],
)
def test_bad_input(refusal, command, cause, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("precisions: ['b=http://me:hunter2@127.0.0.1:9/v1']")
    message = refusal(command.replace("DEAD", unused_url()).replace("CONFIG", str(config)))
    assert cause in message
    assert "hunter2" not in message


def test_evaluate_leaves_a_sweeps_folder_alone(refusal, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "config.yaml").write_text("precisions: [bf16]")
    command = f"evaluate --tasks {TOOLS} --base-url {unused_url()} --output {tmp_path}"
    assert "holds a sweep" in refusal(command)


def test_an_unknown_config_key(refusal, tmp_path):
    (tmp_path / "study.yaml").write_text("max_error: 3\n")
    assert "did you mean max_errors" in refusal(f"sweep --config {tmp_path / 'study.yaml'}")


def test_an_eight_bit_checkpoint_labelled_as_four(refusal, tmp_path):
    settings = {"quant_method": "gptq", "bits": 8, "group_size": 64}
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": settings}))
    (tmp_path / "model.safetensors").write_bytes(b"\0" * 200)
    assert "8-bit gptq" in refusal(f"{SWEEP} --precisions bf16,gptq4={tmp_path}")


def test_no_code_runs_where_no_sandbox_works(refusal, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "Cannot run code safely" in refusal(f"evaluate --model m --tasks {CODE} --base-url {unused_url()}")
