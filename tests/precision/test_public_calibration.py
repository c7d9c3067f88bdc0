"""The default calibration on a GPU. Local files in the data sets' formats stand in for the hub's."""

import json

import huggingface_hub
import pyarrow.parquet
import pytest

from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.calibration import choice
from qagent_mlflow.precision.calibration.choice import choose_calibration, enough_tokens, shortage
from qagent_mlflow.precision.calibration.public import CONVERSATIONS, DOCUMENTS, public_samples
from qagent_mlflow.precision.calibration.samples import read_samples, token_rows
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from tests.precision.tiny import TEMPLATE, byte_tokenizer, described

WITH_TOOLS = "{% for t in tools or [] %}[{{ t.function.name }}]{% endfor %}" + TEMPLATE


def conversation(number, call='{"name": "weather", "arguments": {"city": "Oslo"}}'):
    turns = {
        "system": "Call these: <tools>weather</tools>",
        "human": f"Question {number}",
        "gpt": f"<tool_call>\n{call}\n</tool_call>\n",
        "tool": '<tool_response>\n{"sky": "grey"}\n</tool_response>\n',
    }
    return {
        "conversations": [{"from": role, "value": text} for role, text in [*turns.items(), ("gpt", "Grey.")]],
        "tools": json.dumps([{"type": "function", "function": {"name": "weather"}}]),
    }


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    texts = [f"Document {number}. " * 40 for number in range(400)]
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "documents")
    damaged = [conversation(0, "{'name': 'weather'}"), conversation(0) | {"tools": "null"}] * 100
    (tmp_path / "conversations").write_text(json.dumps([*damaged, *map(conversation, range(400))]))
    files, asked = {DOCUMENTS.path: "documents", CONVERSATIONS.path: "conversations"}, []

    def download(repository, path, repo_type, revision):
        asked.append(revision)
        return tmp_path / files[path]

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


def source(folder, **config):
    byte_tokenizer().save_pretrained(folder)
    return inspect_checkpoint(described(folder, **config))


def test_a_quarter_is_tool_calls_in_the_models_own_template(downloads):
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = WITH_TOOLS
    samples = public_samples(tokenizer, 20_000)
    assert samples == public_samples(tokenizer, 20_000)
    assert {len(revision) for revision in downloads} == {40}
    text = "".join(map(tokenizer.decode, token_rows(samples, tokenizer, 20_000, None)))
    assert '<assistant>weather(Oslo)</s><tool>{"sky": "grey"}</s><assistant>Grey.</s>' in text
    assert "<tool_call>" not in text
    assert sum(len(each.get("text", "")) for each in samples) == pytest.approx(15_000, rel=0.05)


def test_a_template_without_tools_gets_prompted_calls(downloads):
    first = public_samples(byte_tokenizer(), 1000)[0]
    assert [message["role"] for message in first["messages"]] == ["user", "assistant"] * 2
    assert "<tool_call>" in first["messages"][1]["content"]


def test_a_gpu_gets_four_tokens_for_each_input_and_a_cpu_the_built_in_set(downloads, tmp_path, monkeypatch):
    wide = source(tmp_path / "wide", intermediate_size=18944)
    monkeypatch.setattr(choice, "quantizing_device", lambda: "cpu")
    on_cpu = choose_calibration(wide, QuantizeOptions())
    assert (on_cpu.samples, downloads) == (read_samples(None), [])
    assert "Give at least 75,776 tokens" in shortage(wide, on_cpu)

    monkeypatch.setattr(choice, "quantizing_device", lambda: "cuda")
    on_gpu = choose_calibration(wide, QuantizeOptions())
    assert sum(map(len, token_rows(on_gpu.samples, byte_tokenizer(), on_gpu.tokens, None))) == 4 * 18944
    assert shortage(wide, on_gpu) is None
    assert enough_tokens(source(tmp_path / "wider", intermediate_size=100_000)) == 262_144


def test_a_failed_download_names_the_other_way(monkeypatch):
    def refuse(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"pile-10k: no route.*--calibration FILE"):
        public_samples(byte_tokenizer(), 1000)
