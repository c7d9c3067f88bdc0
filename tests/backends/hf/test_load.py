import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from qagent_mlflow.backends.hf.load import compute_dtype, load_model
from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.spec import parse_precision
from tests.precision import makers
from tests.precision.tiny import save_model

LAYER = "model.layers.0.mlp.down_proj"


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    source = save_model(folder / "source", "float32", num_hidden_layers=1)
    run = subprocess.run([sys.executable, makers.__file__, source, folder], cwd=folder, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()[-2000:]
    return folder


def load(folder, label="mine"):
    return load_model(inspect_checkpoint(str(folder)), parse_precision(f"{label}={folder}"))


def edited(folder, copy, changes):
    shutil.copytree(folder, copy)
    tensors = load_file(folder / "model.safetensors") | changes
    save_file({name: t for name, t in tensors.items() if t is not None}, copy / "model.safetensors")
    return copy


@pytest.mark.parametrize(
    ("label", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16), ("fp32", torch.float32)]
)
def test_a_float_precision_rounds_the_weights_and_computes_in_float32(tmp_path, label, dtype):
    loaded = load(save_model(tmp_path, "float32"), label)
    assert (loaded.compute_dtype, loaded.device, loaded.model.training) == ("float32", "cpu", False)
    for name, stored in load_file(tmp_path / "model.safetensors").items():
        torch.testing.assert_close(loaded.model.get_parameter(name), stored.to(dtype).float(), rtol=0, atol=0)


@pytest.mark.parametrize("name", makers.VARIANTS)
@pytest.mark.slow
def test_unpacked_weights_equal_gptqmodels_own(made, name):
    model = load(made / name).model
    theirs = torch.load(made / f"{name}.pt")
    assert len(theirs) == (6 if name == "gptq4-mixed" else 7)
    for key, weight in theirs.items():
        # gptqmodel rounds each product to 16 bits.
        assert torch.equal(model.get_parameter(key).to(weight.dtype), weight), key
    assert type(model.get_submodule(LAYER)) is torch.nn.Linear
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


@pytest.mark.parametrize(("name", "algorithm"), [("gptq4", "gptq"), ("rtn4", "rtn"), ("awq4", "awq")])
@pytest.mark.slow
def test_gptqmodels_configs_tell_the_algorithm(made, name, algorithm):
    assert inspect_checkpoint(str(made / name)).quantization.algorithm == algorithm


@pytest.mark.parametrize(
    ("layout", "weights"),
    [
        ("pack-quantized", {"num_bits": 4, "strategy": "group", "group_size": 32}),
        ("pack-quantized", {"num_bits": 4, "strategy": "group", "group_size": 32, "symmetric": False}),
        ("pack-quantized", {"num_bits": 8, "strategy": "channel", "symmetric": False}),
        ("pack-quantized", {"num_bits": 8, "strategy": "tensor"}),
        ("int-quantized", {"num_bits": 8, "strategy": "channel", "symmetric": False}),
    ],
)
def test_unpacked_weights_equal_compressed_tensors_own(tiny_model, tmp_path, layout, weights):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationConfig, QuantizationScheme
    from compressed_tensors.quantization.utils import calculate_qparams

    scheme = QuantizationScheme(targets=["Linear"], weights=weights)
    weight = load_file(tiny_model / "model.safetensors")[f"{LAYER}.weight"].float()
    groups = weight.reshape(
        *{"group": (64, -1, 32), "channel": (64, 1, -1), "tensor": (1, -1)}[weights["strategy"]]
    )
    scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), scheme.weights)
    compressor = BaseCompressor.get_value_from_registry(layout)
    packed = compressor.compress({"weight": weight, "weight_scale": scale, "weight_zero_point": zero}, scheme)
    changes = {f"{LAYER}.weight": None} | {f"{LAYER}.{name}": tensor for name, tensor in packed.items()}
    folder = edited(tiny_model, tmp_path / "model", changes)
    settings = QuantizationConfig(config_groups={"all": scheme}, format=layout).model_dump(mode="json")
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": settings}
    (folder / "config.json").write_text(json.dumps(config))

    ours = load(folder).model.get_parameter(f"{LAYER}.weight")
    assert torch.equal(ours, compressor.decompress(packed, scheme)["weight"])
    assert not torch.equal(ours, weight)


@pytest.mark.parametrize("name", ["source", "gptq4"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.norm.weight": None}, "model.norm.weight is missing"),
        ({"lm_head.weight": None}, "lm_head.weight is missing"),
        ({f"{LAYER}.bias": torch.ones(64)}, f"{LAYER}.bias is unexpected"),
        ({"model.norm.weight": torch.ones(3)}, "model.norm.weight is of the wrong shape"),
    ],
)
@pytest.mark.slow
def test_weights_that_do_not_match_are_an_error(made, tmp_path, name, changes, message):
    with pytest.raises(InputError, match=message):
        load(edited(made / name, tmp_path / "model", changes))


@pytest.mark.slow
def test_a_packed_layer_with_a_part_missing_is_an_error(made, tmp_path):
    with pytest.raises(InputError, match=f"{LAYER}.scales"):
        load(edited(made / "gptq4", tmp_path / "model", {f"{LAYER}.scales": None}))


@pytest.mark.slow
def test_takes_an_early_gptq_checkpoint(made, tmp_path):
    folder = edited(
        made / "gptq4", tmp_path / "model", {f"{LAYER}.bias": torch.zeros(64), f"{LAYER}.g_idx": None}
    )
    (folder / "model.safetensors").rename(folder / "gptq_model-4bit-32g.safetensors")
    shutil.copyfile(made / "source" / "config.json", folder / "config.json")
    (folder / "quantize_config.json").write_text('{"bits": 4, "group_size": 32}')
    assert torch.equal(*(load(f).model.get_parameter(f"{LAYER}.weight") for f in (folder, made / "gptq4")))


def test_a_cut_off_file_is_bad_input(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "model.safetensors").write_bytes((tiny_model / "model.safetensors").read_bytes()[:-100])
    with pytest.raises(InputError, match="download it again"):
        load(folder)


def test_a_missing_tokenizer_is_bad_input(tiny_model, tmp_path):
    with pytest.raises(InputError, match="has no tokenizer"):
        load(shutil.copytree(tiny_model, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer.json")))


@pytest.mark.parametrize(
    ("label", "baseline", "expected"),
    [
        ("fp16", "bfloat16", "float16"),
        ("gptq4", None, "bfloat16"),
        ("awq4", "float16", "float16"),
        ("awq4", "float32", "bfloat16"),
    ],
)
def test_on_a_gpu_a_quantized_arm_follows_its_baseline(label, baseline, expected):
    assert compute_dtype(parse_precision(label), "cuda", baseline) == expected


def test_a_cpu_computes_in_bfloat16_if_asked(tiny_model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loaded = load_model(inspect_checkpoint(str(tiny_model)), parse_precision("bf16"), cpu_dtype="bfloat16")
    assert (loaded.compute_dtype, loaded.model.dtype) == ("bfloat16", torch.bfloat16)
