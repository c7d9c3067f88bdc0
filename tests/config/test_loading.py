import pytest
import yaml

from qagent_mlflow import InputError, load_config
from qagent_mlflow.cli.commands import qagent
from qagent_mlflow.io.redact import redact
from tests.support.commands import PROJECT


def config(tmp_path, text, encoding="utf-8", **overrides):
    (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "config.yaml", **overrides)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_people_write_it(tmp_path, encoding):
    text = "Tasks: a, b\n\nmax-errors: 3\nBackend: HF\nlimit:\nthinking: off\nvllm:\n  args: [--x, 1]\n"
    text = text.replace("\n", "\r\n")
    expected = load_config(
        tasks=["a", "b"], max_errors=3, backend="hf", thinking=False, vllm={"args": "--x 1"}
    )
    assert config(tmp_path, text, encoding) == expected


def test_values_are_read_as_they_are_written(tmp_path):
    found = config(tmp_path, "seed: 010\ncoding: {ids: [007, 1_2], difficulty: no}")
    assert (found.seed, found.coding.ids, found.coding.difficulty) == (10, ("007", "1_2"), ("no",))


def test_flags_override_single_keys_of_a_section(tmp_path):
    found = config(
        tmp_path, "quantize: {group_size: 32, calibration_tokens: 900}", quantize={"group_size": "64"}
    )
    assert (found.quantize.group_size, found.quantize.calibration_tokens) == (64, 900)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("precision: gptq4", "did you mean precisions"),
        ("group_size: 64", "did you mean quantize.group_size"),
        ("vllm: {tool_parsr: x}", "did you mean vllm.tool_parser"),
        ("trials: 0", "trials cannot be '0'"),
        ("limit: yes", "limit cannot be 'yes'"),
        ("vllm: {args: [--x, {a: b}]}", "vllm.args.1 cannot be"),
        ("seed: 1\nseed: 2", "Line 2 .* given twice"),
        ("model: [", "not valid YAML"),
        ("- a", "key: value"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        config(tmp_path, text)


def test_mlproject_passes_each_parameter_to_a_flag_of_its_name():
    entries = yaml.safe_load((PROJECT / "MLproject").read_text())["entry_points"]
    # A sweep starts this one itself, under the guard.
    del entries["arm"]
    for entry in entries.values():
        _, _, _, name, *flags = entry["command"].split()
        known = {flag for parameter in qagent.commands[name].params for flag in parameter.opts}
        sources = [f"{{{key}}}" for key in entry.get("parameters", ()) if key in ("baseline", "candidate")]
        options = list(entry.get("parameters", ()))[len(sources) :]
        assert flags == sources + [f"--{key.replace('_', '-')}={{{key}}}" for key in options]
        assert {flag.split("=")[0] for flag in flags[len(sources) :]} <= known


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Bearer hunter2",
        "{'api_key': 'hunter2'}",
        "--hf-token hunter2",
        "mysql://me:hunter2@db",
        "x hunter2-env",
    ],
)
def test_secrets_are_masked(text, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2-env")
    assert "hunter2" not in redact(text)
    assert redact("max_tokens=5 and the key points") == "max_tokens=5 and the key points"
