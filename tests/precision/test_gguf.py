"""Reading GGUF files, and making them with the real llama-quantize and llama-imatrix."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from qagent_mlflow import InputError, RunError, load_config, quantize
from qagent_mlflow.precision.checkpoint import download, fingerprint, inspect_checkpoint
from qagent_mlflow.precision.checks import starting_checkpoint
from qagent_mlflow.precision.gguf.calibration_text import calibration_text
from qagent_mlflow.precision.gguf.names import GGUF_TYPES, NEED_IMATRIX
from qagent_mlflow.precision.gguf_build import gguf_recipe
from qagent_mlflow.precision.spec import parse_precision
from tests.precision.tiny import described
from tests.support.gguf_models import TEMPLATE, needs_llamacpp, write_gguf

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def model(tmp_path):
    return write_gguf(tmp_path / "models" / "tiny-f16.gguf")


def made(model, precision, **options):
    return inspect_checkpoint(str(quantize(load_config(model=str(model), quantize=options), precision)))


def test_a_file_is_described_by_its_own_metadata_and_hashed_as_sha256sum_does(model):
    write_gguf(model.with_name("another.gguf"), width=32)
    found = inspect_checkpoint(str(model))
    assert (found.chat_template, found.context_length, found.stored_dtype) == (TEMPLATE, 8192, "float16")
    assert (found.quantization, found.repository().weight_files()) == (None, [model.name])
    assert found.gguf.cached_values_per_token == 2 * 64
    assert fingerprint(found).sha256 == hashlib.sha256(model.read_bytes()).hexdigest()


def test_a_folder_stands_for_its_only_model_and_otherwise_names_one(model):
    assert inspect_checkpoint(str(model.parent)).name == str(model)
    write_gguf(model.with_name("another.gguf"))
    with pytest.raises(InputError, match=r"Name one of them, such as .*another.gguf"):
        inspect_checkpoint(str(model.parent))


def test_a_split_model_is_whole_whichever_file_names_it(model, tmp_path):
    write_gguf(tmp_path / "split" / "tiny.gguf", shard_tensors=5)
    first, second, third = sorted((tmp_path / "split").iterdir())
    found = inspect_checkpoint(str(second))
    assert (found.name, found.gguf.parameters) == (str(first), inspect_checkpoint(str(model)).gguf.parameters)
    assert fingerprint(found).size_bytes == sum(each.stat().st_size for each in (first, second, third))
    third.unlink()
    with pytest.raises(InputError, match=r"00003-of-00003.gguf does not exist"):
        inspect_checkpoint(str(first))


def test_a_file_on_the_hub_is_downloaded_and_pinned_to_its_commit(tmp_path, monkeypatch):
    file = write_gguf(tmp_path / "snapshots" / "c0ffee" / "F16" / "tiny.gguf")
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *names, revision: asked.append((*names, revision)) or file
    )
    found = inspect_checkpoint(parse_precision("mine=org/tiny-GGUF/F16/tiny.gguf@v1").source)
    assert asked == [("org/tiny-GGUF", "F16/tiny.gguf", "v1")]
    assert (found.name, found.revision, download(found)) == (
        "org/tiny-GGUF/F16/tiny.gguf",
        "c0ffee",
        file.parent,
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"version https://git-lfs.github.com/spec/v1\n",
        lambda data: data[:200],
        lambda data: data[:-3000],
    ],
)
def test_a_file_that_is_not_whole_is_refused(model, damage):
    model.write_bytes(damage(model.read_bytes()))
    with pytest.raises(InputError, match="not a whole GGUF file"):
        inspect_checkpoint(str(model))


def test_an_adapter_or_a_missing_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="of the kind 'adapter'"):
        inspect_checkpoint(str(write_gguf(tmp_path / "lora.gguf", general__type="adapter")))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"absent.gguf does not exist"):
        inspect_checkpoint("models/absent.gguf")


@pytest.mark.parametrize("name", GGUF_TYPES)
def test_each_type_is_a_precision_that_names_itself(name):
    precision = parse_precision(f"{name.upper()}-kvq4_0")
    assert (precision.spec.gguf_type, precision.kv_cache, precision.is_made_from_model) == (
        name,
        "q4_0",
        True,
    )


def test_a_hugging_face_model_may_still_have_a_gguf_types_label(tmp_path):
    assert starting_checkpoint(None, parse_precision(f"q4_0={described(tmp_path)}"), None).gguf is None


def test_conversations_are_written_in_the_models_template():
    call = {"function": {"name": "find", "arguments": {"city": "Zürich"}}}
    samples = [{"text": "Plain."}, {"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}]
    assert calibration_text(samples, TEMPLATE) == (
        'Plain.\n\n<|im_start|>assistant\n<tool_call>\n{"name": "find", "arguments": {"city": "Zürich"}}\n'
        "</tool_call><|im_end|>\n"
    )
    with pytest.raises(InputError, match="refuses the calibration text"):
        calibration_text(samples, "{{ messages.__class__.__mro__[1].__subclasses__() }}")


@needs_llamacpp
class TestMaking:
    def test_a_types_name_is_not_its_size(self, model, tmp_path):
        narrow = made(model, "q4_k_m").quantization.summary()
        wide = made(write_gguf(tmp_path / "wide.gguf", width=256), "q4_k").quantization.summary()
        assert narrow["type"] == wide["type"] == "q4_k_m"
        assert "q4_k" not in narrow["weights_by_type"]
        assert next(iter(wide["weights_by_type"])) == "q4_k"
        assert 4.5 < wide["bits_per_weight"] < 5.5 < narrow["bits_per_weight"]

    def test_a_file_is_made_once_and_again_for_another_source(self, model, capsys):
        first = made(model, "q8_0")
        assert made(model, "q8_0").name == first.name
        assert capsys.readouterr().err.count("Quantizing") == 1
        assert made(write_gguf(model, context=512), "q8_0").name != first.name

    def test_types_share_an_importance_matrix_that_changes_their_weights(self, tmp_path, cache):
        source, text = write_gguf(tmp_path / "wide.gguf", width=256), tmp_path / "text.jsonl"
        text.write_text(json.dumps({"messages": [{"role": "user", "content": "Rivers move. " * 40}]}))
        options = {"imatrix": True, "calibration": text, "calibration_tokens": 128}
        plain, weighted = made(source, "q4_k_m"), made(source, "q4_k_m", **options)
        assert [each.quantization.summary()["imatrix"] for each in (plain, weighted)] == [False, True]
        assert gguf_recipe(weighted)["calibration_token_limit"] == 128
        assert fingerprint(plain).sha256 != fingerprint(weighted).sha256
        assert made(source, NEED_IMATRIX[0], **options).gguf.type == NEED_IMATRIX[0]
        assert len(list(cache.glob("checkpoints/*/imatrix.gguf"))) == 1

    def test_a_program_that_fails_is_quoted_and_leaves_nothing_in_the_cache(self, model, tmp_path, cache):
        (tmp_path / "short.txt").write_text("Too short.")
        with pytest.raises(RunError, match=r"need at least \d+ tokens"):
            made(model, "q4_0", imatrix=True, calibration=tmp_path / "short.txt")
        assert not [path for path in cache.glob("checkpoints/*") if path.is_dir()]

    def test_a_label_or_a_precision_that_the_file_contradicts_is_refused(self, model):
        file = made(model, "q8_0").name
        assert starting_checkpoint(file, parse_precision("q8_0-kvq4_0"), None).name == file
        for text in (f"q4_0={file}", f"fp16={file}", f"gptq8={file}", f"q8_0={model}"):
            with pytest.raises(InputError, match="contradicts"):
                starting_checkpoint(None, parse_precision(text), None)
        with pytest.raises(InputError, match=r"already quantized \(GGUF q8_0\)"):
            starting_checkpoint(file, parse_precision("q4_0"), None)

    def test_a_file_that_calls_itself_f16_is_known_by_its_tensors(self, model, tmp_path):
        import gguf

        file = shutil.copy(made(model, "q8_0").name, tmp_path / "claims-f16.gguf")
        field = gguf.GGUFReader(file, "r+").get_field("general.file_type")
        field.parts[field.data[0]][0] = gguf.LlamaFileType.MOSTLY_F16
        assert str(inspect_checkpoint(str(file)).quantization) == "GGUF q8_0"

    def test_the_converter_gets_the_models_data_files_and_none_of_its_code(self, model, tmp_path):
        source = Path(described(tmp_path / "hub-model", dtype="float16"))
        (source / "tokenization_own.py").write_text("raise SystemExit")
        (tmp_path / "convert_hf_to_gguf.py").write_text(
            "import os, shutil, sys\n"
            "assert sorted(os.listdir(sys.argv[1])) == ['config.json', 'model.safetensors']\n"
            "assert sys.argv[2:4] == ['--outtype', 'f16']\n"
            f"shutil.copy({str(model)!r}, sys.argv[-1])"
        )
        config = load_config(model=str(source), llamacpp={"converter": tmp_path})
        assert quantize(config, "q8_0").name == "hub-model-q8_0.gguf"
        with pytest.raises(InputError, match="pass --converter"):
            quantize(load_config(model=str(source)), "q8_0")
