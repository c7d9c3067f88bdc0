import sys

import pytest

from qagent_mlflow.backends.hf.support import check_in_process
from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.checks import check_precision
from qagent_mlflow.precision.group_size import choose_group_size
from qagent_mlflow.precision.spec import parse_precision
from tests.precision.tiny import described


def compressed(*weights, **group):
    groups = {str(number): {"weights": scheme, **group} for number, scheme in enumerate(weights)}
    return {"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": groups}


INT4 = {"num_bits": 4, "type": "int", "group_size": 64}
INT8 = {"num_bits": 8, "type": "int"}
STORED = {
    "plain": None,
    "gptq4": {"quant_method": "gptq", "bits": 4, "group_size": 128},
    "gptq8": {"quant_method": "gptq", "bits": 8, "group_size": -1},
    "rtn4": {"quant_method": "gptq", "bits": 4, "group_size": 128, "meta": {"weight_only": {}}},
    "awq4": {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM"},
    "w4a16": compressed(INT4),
    "w8a16": compressed(INT8),
    "mixed": compressed(INT4, INT8),
    "fp8": {"quant_method": "fp8"},
    "compressed-fp8": compressed({"num_bits": 8, "type": "float"}),
    "fp4": compressed({"num_bits": 4, "type": "float"}),
    "bnb": {"quant_method": "bitsandbytes", "load_in_4bit": True},
}


def check(model, text, gpu=False, **options):
    return check_precision(model, parse_precision(text), QuantizeOptions(**options), gpu=gpu)


@pytest.mark.parametrize(
    ("label", "fitting"),
    [
        ("bf16", {"plain"}),
        ("gptq4", {"gptq4", "w4a16"}),
        ("gptq8", {"gptq8", "w8a16"}),
        ("awq4", {"awq4", "w4a16"}),
        ("rtn4", {"rtn4", "w4a16"}),
        ("gptq4-g128", {"gptq4"}),
        ("awq4-g32", set()),
        ("fp8", {"fp8", "compressed-fp8"}),
        ("mine", set(STORED)),
    ],
)
def test_a_label_fits_only_checkpoints_that_are_what_it_claims(tmp_path, label, fitting):
    for name, settings in STORED.items():
        folder = described(tmp_path / name, quantization_config=settings)
        if name in fitting:
            assert check(None, f"{label}={folder}", gpu=True).name == folder
        else:
            with pytest.raises(InputError, match=f"The label {label} contradicts"):
                check(None, f"{label}={folder}", gpu=True)


@pytest.mark.parametrize(
    ("config", "precision", "options", "message"),
    [
        ({"quantization_config": STORED["awq4"]}, "bf16", {}, "4-bit awq with group size 64.*such as awq4="),
        ({"quantization_config": STORED["awq4"]}, "gptq4", {}, "already quantized"),
        ({}, "fp8", {}, "needs a GPU"),
        ({}, "gptq4", {"group_size": 128}, "128 does not divide the 64 inputs.*64 or 32"),
        ({}, "rtn8-g128", {"group_size": 64}, "128 does not divide"),
        ({"intermediate_size": 96}, "awq4", {"group_size": 64}, "96 inputs.*group size of 32"),
        ({"head_dim": 48}, "gptq4", {"group_size": 64}, "96 inputs"),
        ({"moe_intermediate_size": 80}, "gptq4", {}, "None of 128, 64 and 32 fits"),
        ({}, "gptq4", {"group_size": 8}, "do not take the group size 8"),
        ({}, "gptq4", {"calibration_tokens": 5}, "Raise it to 128"),
        ({}, "gptq4", {"calibration": "/no/such/file"}, "calibration file /no/such/file does not exist"),
        ({"architectures": ["BertForMaskedLM"]}, "bf16", {}, "not a causal language model"),
    ],
)
def test_refuses(tmp_path, config, precision, options, message):
    with pytest.raises(InputError, match=message):
        check(described(tmp_path, **config), precision, **options)


def test_a_free_label_does_not_hide_that_fp8_needs_a_gpu(tmp_path):
    with pytest.raises(InputError, match="needs a GPU"):
        check(None, f"mine={described(tmp_path, quantization_config=STORED['fp8'])}")


def test_fp8_starts_from_the_model_itself(tmp_path):
    assert check(described(tmp_path), "fp8", gpu=True).name == str(tmp_path)


def test_a_bare_precision_needs_a_model():
    with pytest.raises(InputError, match="Give --model"):
        check(None, "gptq4")


def test_names_the_missing_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gptqmodel", None)
    with pytest.raises(InputError, match=r"pip install '\.\[quantize\]'"):
        check(described(tmp_path), "gptq4")


def test_counts_calibration_tokens_with_the_models_tokenizer(tiny_model, tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("x" * 298)
    check(str(tiny_model), "gptq4", calibration=path, calibration_tokens=300)
    check(str(tiny_model), "rtn4", calibration=path, calibration_tokens=301)
    with pytest.raises(InputError, match="has only 300 tokens"):
        check(str(tiny_model), "gptq4", calibration=path, calibration_tokens=301)


@pytest.mark.parametrize(("hidden", "expected"), [(4096, 128), (576, 64), (96, 32)])
def test_the_default_group_is_the_largest_that_fits(tmp_path, hidden, expected):
    assert choose_group_size(inspect_checkpoint(described(tmp_path, hidden_size=hidden)), None) == expected


@pytest.mark.parametrize(
    ("settings", "label", "message"),
    [
        (None, "fp8", "only on vLLM"),
        (STORED["compressed-fp8"], "mine", "floating-point"),
        (STORED["bnb"], "mine", "bitsandbytes"),
        (STORED["gptq4"] | {"bits": 3}, "mine", "3-bit"),
        (STORED["gptq4"] | {"checkpoint_format": "marlin"}, "mine", "'marlin'"),
        (STORED["gptq4"] | {"rotation": "hadamard"}, "mine", "rotation"),
        (STORED["awq4"] | {"version": "gemv"}, "mine", "'gemv'"),
        (compressed(INT8, input_activations=INT8), "mine", "activations"),
        (compressed(INT4) | {"kv_cache_scheme": INT8}, "mine", "kv_cache_scheme"),
    ],
)
def test_what_dense_weights_cannot_stand_for_is_left_to_vllm(tmp_path, settings, label, message):
    checkpoint = inspect_checkpoint(described(tmp_path, quantization_config=settings))
    with pytest.raises(InputError, match=f"{message}.*--backend vllm"):
        check_in_process(checkpoint, parse_precision(f"{label}={tmp_path}"))
