import pytest

from qagent_mlflow import InputError
from qagent_mlflow.backends.vllm.arguments import normalize_args


def test_files_are_found_from_any_folder_and_other_values_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("template", "parser.py", "auto"):
        (tmp_path / name).touch()
    others = ("--kv-cache-dtype", "auto", "--hf-overrides", '{"eos_token": "</s>"}')
    assert normalize_args(("--chat-template", "template", "--tool-parser-plugin=parser.py", *others)) == (
        *("--chat-template", f"{tmp_path}/template", f"--tool-parser-plugin={tmp_path}/parser.py"),
        *others,
    )


@pytest.mark.parametrize("name", ["backend_token", "restart_token", "launchpad_token"])
def test_a_name_that_only_ends_like_a_tokenizers_is_a_secret(name):
    with pytest.raises(InputError, match="holds a secret") as raised:
        normalize_args(("--model-loader-extra-config", f'{{"{name}": "hunter2"}}'))
    assert "hunter2" not in str(raised.value)
