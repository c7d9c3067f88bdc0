import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.spec import NAMES, Precision, distinct, parse_precision


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" BF16 ", Precision("bf16", "float", 16, "bfloat16")),
        ("fp16", Precision("fp16", "float", 16, "float16")),
        ("fp32", Precision("fp32", "float", 32, "float32")),
        ("fp8", Precision("fp8", "fp8", 8)),
        ("Gptq8", Precision("gptq8", "gptq", 8)),
        ("rtn4-g32", Precision("rtn4-g32", "rtn", 4)),
        ("AWQ4-g64 = Org/Model", Precision("awq4-g64", "awq", 4, source="Org/Model")),
        ("gptq-int4=org/model", Precision("gptq-int4", "gptq", 4, source="org/model")),
        ("awq=org/model", Precision("awq", "awq", source="org/model")),
        ("mine=org/model@v2", Precision("mine", source="org/model@v2")),
        ("awquarium=org/model", Precision("awquarium", source="org/model")),
        ("fp8=http://host:8000/v1?a=B", Precision("fp8", "fp8", 8, url="http://host:8000/v1?a=B")),
    ],
)
def test_parses_and_prints_back(text, expected):
    assert parse_precision(text) == expected
    assert parse_precision(str(expected)) == expected


def test_only_bare_integer_precisions_are_built():
    built = [
        str(p)
        for p in map(parse_precision, [*NAMES, "awq4-a=o/m", "awq4-b=http://h/v1"])
        if p.needs_quantizing
    ]
    assert built == ["gptq8", "gptq4", "awq4", "rtn8", "rtn4"]


def test_a_folder_stays_the_same_from_another_working_folder(tmp_path, monkeypatch):
    (tmp_path / "org" / "Model").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    text = str(parse_precision("mine=org/Model"))
    monkeypatch.chdir(tmp_path / "org")
    assert parse_precision(text).source == str(tmp_path / "org" / "Model")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gtpq4", "Did you mean gptq4.*bf16, fp16"),
        ("bfloat16", "Did you mean bf16"),
        ("awq8", "Unknown precision"),
        ("", "Unknown precision"),
        ("org/model", "mine=org/model"),
        ("../up=org/model", "label"),
        ("a..b=org/model", "label"),
        ("my model=org/model", "label"),
        ("=org/model", "label"),
        ("mine=", "Nothing follows"),
        ("mine=localhost:8000/v1", "http://"),
    ],
)
def test_refuses(text, message):
    with pytest.raises(InputError, match=message):
        parse_precision(text)


def test_refuses_a_label_used_twice():
    with pytest.raises(InputError, match="gptq4 is listed more than once"):
        distinct([parse_precision(text) for text in ("gptq4", "bf16", "GPTQ4=org/model")])


def test_a_password_in_a_bad_precision_is_not_repeated():
    with pytest.raises(InputError) as caught:
        parse_precision("https://me:hunter2@host/v1")
    assert "hunter2" not in str(caught.value)
