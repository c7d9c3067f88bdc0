import hashlib
import os
import shutil
import subprocess
import sys

import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision import digests
from qagent_mlflow.precision.checkpoint import fingerprint, inspect_checkpoint
from qagent_mlflow.precision.stored_format import Quantization
from tests.precision.tiny import CONFIG, described, write_files

pytestmark = pytest.mark.usefixtures("cache")

NAMED = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]
INDEX = {"weight_map": {"a": "model-1-of-2.safetensors", "b": "model-2-of-2.safetensors"}}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"tokenizer_config.json": {"chat_template": "old"}}, "old"),
        ({"tokenizer_config.json": {"chat_template": "old"}, "chat_template.jinja": "new"}, "new"),
        ({"tokenizer_config.json": {}, "chat_template.json": {"chat_template": "processor"}}, "processor"),
        ({"tokenizer_config.json": {"chat_template": NAMED}}, "tools"),
        ({"tokenizer_config.json": {"chat_template": NAMED[:1]}}, "plain"),
        ({"chat_template.jinja": "plain", "additional_chat_templates/tool_use.jinja": "tools"}, "tools"),
    ],
)
def test_finds_the_chat_template(tmp_path, files, expected):
    assert inspect_checkpoint(described(write_files(tmp_path, files))).chat_template == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, 256),
        ({"max_position_embeddings": None}, None),
        ({"text_config": {"max_position_embeddings": 99}}, 99),
        ({"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}}, 1024),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8.0}}, 256),
    ],
)
def test_finds_the_context_length(tmp_path, config, expected):
    assert inspect_checkpoint(described(tmp_path, **config)).context_length == expected


def test_reads_quantization_settings_kept_beside_the_config(tmp_path):
    write_files(tmp_path, {"quant_config.json": {"w_bit": 4, "q_group_size": 128}})
    assert inspect_checkpoint(described(tmp_path)).quantization == Quantization("awq", 4, 128)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "does not exist"),
        ({"model.safetensors": ""}, "has no config.json"),
        ({"config.json": CONFIG}, "has no weights"),
        ({"config.json": CONFIG, "model-1-of-2.safetensors": ""}, "has no weights"),
        ({"config.json": "{", "model.safetensors": ""}, "not valid JSON"),
        ({"config.json": [], "model.safetensors": ""}, "not a JSON object"),
        ({"adapter_config.json": {}}, "Merge it"),
        ({"model-q4.gguf": ""}, "not a whole GGUF file"),
        (
            {"config.json": CONFIG, "model.safetensors.index.json": INDEX, "model-1-of-2.safetensors": ""},
            "lacks 1 of its 2 weight files, such as model-2-of-2",
        ),
    ],
)
def test_says_what_a_folder_lacks(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        inspect_checkpoint(str(write_files(tmp_path / "model", files)))


def test_the_fingerprint_follows_weights_and_config_and_nothing_else(tmp_path):
    def of(folder):
        return fingerprint(inspect_checkpoint(str(folder)))

    original = of(described(tmp_path / "a"))
    assert original.size_bytes == len("weights")
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert of(write_files(copy, {"README.md": "notes", "consolidated.safetensors": "again"})) == original
    assert of(write_files(copy, {"model.safetensors": "weighty"})).sha256 != original.sha256
    assert of(described(tmp_path / "c", rope_theta=5)).sha256 != original.sha256


def test_a_large_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    reads, read = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: reads.append(1) or read(*arguments))
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1)
    path = tmp_path / "weights"
    path.write_bytes(b"a" * 2**20)
    assert digests.file_digest(path) == digests.file_digest(path) == hashlib.sha256(b"a" * 2**20).hexdigest()
    assert len(reads) == 1

    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"b" * 2**20)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.file_digest(path) == hashlib.sha256(b"b" * 2**20).hexdigest()


def test_planning_imports_neither_torch_nor_transformers(tmp_path):
    program = """
import sys
from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.backends.hf import backend
from qagent_mlflow.precision import checks, gpus, spec
from qagent_mlflow.precision.quantize import build
options = QuantizeOptions(calibration_tokens=2048)
checks.check_precision(sys.argv[1], spec.parse_precision("gptq4"), options, gpu=gpus.gpu_count() > 0)
print(sorted({"torch", "transformers", "gptqmodel"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program, described(tmp_path)], text=True) == "[]\n"
