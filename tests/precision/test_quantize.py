import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file
from transformers import GraniteMoeHybridConfig, GraniteMoeHybridForCausalLM

from qagent_mlflow.backends.hf.load import load_model
from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.precision.quantize import build as quantize
from qagent_mlflow.precision.quantize.build import prepare_checkpoint, recipe
from qagent_mlflow.precision.quantize.build_check import stored_check
from qagent_mlflow.precision.spec import parse_precision
from qagent_mlflow.precision.stored_format import Quantization
from tests.precision.tiny import byte_tokenizer, described, write_files

pytestmark = pytest.mark.usefixtures("cache")


def prepare(model, text, **options):
    return prepare_checkpoint(str(model), parse_precision(text), QuantizeOptions(**options))


@pytest.fixture
def builds(monkeypatch):
    """Stands in for gptqmodel, and lists the jobs that it was given."""
    jobs = []

    def run_job(job, title, scratch, log):
        jobs.append(job)
        settings = {"quant_method": "gptq", "bits": job.recipe["bits"]}
        described(Path(job.output), quantization_config=settings)
        time.sleep(0.05)
        return {}

    monkeypatch.setattr(quantize, "run_job", run_job)
    monkeypatch.setattr(quantize, "measure_build", lambda *_: None)
    return jobs


def worker_meets(tmp_path, monkeypatch, program):
    """Has the real worker run `program` where it would import torch."""
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", {"torch.py": program}))


def test_real_gptq(tiny_model, tmp_path, monkeypatch, capfd):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    checkpoint = prepare(tiny_model, "gptq4", calibration_tokens=256)
    folder = Path(checkpoint.name)

    shown = capfd.readouterr()
    assert shown.out == ""
    assert "2/2 layers" in shown.err
    assert "INFO" not in shown.err
    assert list(Path.cwd().iterdir()) == []
    assert {path.name.removeprefix(folder.name) for path in folder.parent.iterdir()} <= {
        "",
        ".log",
        ".check.log",
        ".lock",
    }
    check = stored_check(checkpoint)
    assert 0 < check.divergence < 2 * check.rounding_divergence

    assert checkpoint.quantization == Quantization("gptq", 4, 64)
    settings = checkpoint.config["quantization_config"]
    assert (settings["sym"], settings["desc_act"], settings["checkpoint_format"]) == (True, False, "gptq")
    assert checkpoint.config == json.loads((tiny_model / "config.json").read_text()) | {
        "quantization_config": settings
    }
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"):
        assert (folder / name).read_bytes() == (tiny_model / name).read_bytes()
    assert recipe(checkpoint)["calibration_tokens"] == 256
    assert not any(str(tmp_path.parent) in path.read_text() for path in folder.glob("*.json"))

    original = load_file(tiny_model / "model.safetensors")
    assert load_file(folder / "model.safetensors")["model.embed_tokens.weight"].dtype == torch.bfloat16
    model = load_model(checkpoint, parse_precision("gptq4")).model.cpu()
    assert model.generation_config.eos_token_id == [1, 7]
    for name, weight in original.items():
        error = (model.get_parameter(name).float() - weight.float()).norm() / weight.float().norm()
        assert 0.03 < error < 0.3 if "proj" in name else error == 0, name


@pytest.mark.parametrize("text", ["bf16", "fp8", "mine={}"])
def test_other_precisions_run_the_source_itself(tmp_path, builds, text):
    model = described(tmp_path / "model")
    checkpoint = prepare(model, text.format(model))
    assert (checkpoint.name, recipe(checkpoint), builds) == (model, None, [])


def test_all_that_defines_a_checkpoint_is_in_its_key(tiny_model, tmp_path, builds, monkeypatch):
    def changed(name, files):
        return write_files(shutil.copytree(tiny_model, tmp_path / name / tiny_model.name), files)

    text = write_files(tmp_path, {"text.txt": "a" * 200}) / "text.txt"
    first = prepare(tiny_model, "gptq4")
    assert prepare(changed("copy", {}), "gptq4-g64") == first
    assert prepare(tiny_model, "rtn4") == prepare(
        tiny_model, "rtn4", calibration=text, calibration_tokens=128
    )
    assert len(builds) == 2

    prepare(tiny_model, "gptq8")
    prepare(tiny_model, "awq4")
    prepare(tiny_model, "gptq4", group_size=32)
    prepare(tiny_model, "gptq4", calibration_tokens=128)
    prepare(tiny_model, "gptq4", calibration=text)
    text.write_text("b" * 200)
    prepare(tiny_model, "gptq4", calibration=text)
    prepare(changed("weights", {"model.safetensors": "other"}), "gptq4")
    prepare(changed("template", {"chat_template.jinja": "other"}), "gptq4")
    monkeypatch.setattr(quantize, "version", lambda name: "99")
    prepare(tiny_model, "gptq4")
    prepare(tiny_model, "gptq4", eight_bit_blocks="1.mlp,0.mlp")
    prepare(tiny_model, "gptq4", eight_bit_blocks="0.mlp,1.mlp")
    assert len(builds) == 12


def test_concurrent_requests_build_once(tiny_model, builds):
    with ThreadPoolExecutor(4) as pool:
        names = set(pool.map(lambda _: prepare(tiny_model, "rtn4").name, range(4)))
    assert (len(names), len(builds)) == (1, 1)


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", quantize.RECIPE_FILE])
def test_a_damaged_checkpoint_is_made_again(tiny_model, builds, file):
    path = Path(prepare(tiny_model, "rtn4").name, file)
    whole = path.read_bytes()
    path.write_bytes(whole[:3])
    prepare(tiny_model, "rtn4")
    assert path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_named(tiny_model, cache):
    cache.write_text("a file")
    with pytest.raises(InputError, match="Set QAGENT_CACHE"):
        prepare(tiny_model, "rtn4")


def test_a_failure_gives_the_cause_and_a_log_without_secrets(tiny_model, tmp_path, monkeypatch, cache):
    monkeypatch.setenv("HF_TOKEN", "hf_very_secret_value")
    worker_meets(tmp_path, monkeypatch, "import os\nraise ValueError('bad ' + os.environ['HF_TOKEN'])")
    with pytest.raises(RunError, match=r"ValueError: bad \[redacted\]\. The full log is") as caught:
        prepare(tiny_model, "rtn4")
    log = Path(str(caught.value).partition("The full log is ")[2]).read_text()
    assert "Traceback" in log
    assert "hf_very_secret_value" not in log
    assert not any(path.is_dir() for path in (cache / "checkpoints").iterdir())


def test_a_killed_worker_is_explained(tiny_model, tmp_path, monkeypatch):
    worker_meets(tmp_path, monkeypatch, "import os\nos.kill(os.getpid(), 9)")
    with pytest.raises(RunError, match="lack of memory"):
        prepare(tiny_model, "rtn4")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_worker_dies_with_its_parent_and_its_remains_are_not_trusted(
    tiny_model, tmp_path, cache, builds, stop
):
    started = tmp_path / "started"
    os.mkfifo(started)
    half_done = f"""
import os, pathlib, time
os.mkdir("checkpoint")
pathlib.Path("checkpoint/model.safetensors").write_text("half")
pathlib.Path({str(started)!r}).write_text(str(os.getpid()))
time.sleep(300)
"""
    program = """
import signal, sys
from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.precision import spec
from qagent_mlflow.precision.quantize import build as quantize
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.insert(0, sys.argv[2])
try:
    quantize.prepare_checkpoint(sys.argv[1], spec.parse_precision("rtn4"), QuantizeOptions())
except Exception as error:
    open(sys.argv[3], "w").write(repr(error))
"""
    site = write_files(tmp_path / "site", {"torch.py": half_done})
    with subprocess.Popen([sys.executable, "-c", program, tiny_model, site, started]) as parent:
        worker = psutil.Process(int(started.read_text()))
        parent.send_signal(stop)
    for _ in range(600):
        if not alive(worker):
            break
        time.sleep(0.1)
    assert not alive(worker)

    folder = Path(prepare(tiny_model, "rtn4").name)
    assert len(builds) == 1
    assert [path for path in (cache / "checkpoints").iterdir() if path.is_dir()] == [folder]


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rtn8", "gptq8"])
def test_granite_without_mamba_layers_is_quantized(tmp_path, method, monkeypatch):
    monkeypatch.setattr(quantize, "measure_build", lambda *_: None)
    shapes = {"hidden_size": 64, "intermediate_size": 128, "shared_intermediate_size": 128, "vocab_size": 258}
    config = GraniteMoeHybridConfig(
        **shapes,
        num_hidden_layers=2,
        num_attention_heads=2,
        layer_types=["attention"] * 2,
        num_local_experts=0,
        mamba_n_heads=2,
        position_embedding_type="rope",
    )
    torch.manual_seed(0)
    source = GraniteMoeHybridForCausalLM(config).eval()
    source.save_pretrained(tmp_path / "granite")
    byte_tokenizer().save_pretrained(tmp_path / "granite")
    quantized = load_model(prepare(tmp_path / "granite", method), parse_precision(method)).model
    tokens = torch.arange(2, 40)[None]
    before, after = source(tokens).logits, quantized(tokens).logits
    assert 0 < (after - before).norm() / before.norm() < 0.02


@pytest.mark.parametrize(("tokens", "warned"), [(511, True), (512, False)])
def test_under_four_tokens_for_each_input_give_a_warning(tiny_model, builds, caplog, tokens, warned):
    prepare(tiny_model, "gptq4", calibration_tokens=tokens)
    assert ("widest layer has 128 inputs" in caplog.text) is warned
