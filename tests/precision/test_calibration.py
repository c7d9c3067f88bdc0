import gzip
import json
import re

import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.calibration.samples import BUILT_IN, read_samples, token_rows
from qagent_mlflow.precision.checks import BUILT_IN_TOKENS_AT_LEAST
from tests.precision.tiny import byte_tokenizer

RECORDS = [{"text": "café\u2028noir"}, {"messages": [{"role": "user", "content": "Hello"}]}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.fixture(scope="module")
def tokenizer():
    return byte_tokenizer()


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_samples(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("set.jsonl", LINES),
        ("set.txt", "\n" + LINES),
        ("set.JSONL", LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("set.jsonl", LINES.replace("\n", "\n\ufeff")),
        ("set.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("set.json", json.dumps(RECORDS, indent=2)),
        ("set", json.dumps(RECORDS)),
        ("set.jsonl", '{"text": " "}\n' + LINES),
        ("set.jsonl", '{"text": ""}\n' + LINES),
        ("set.jsonl", LINES.replace('"user"', '"User "')),
    ],
    ids=[
        "plain",
        "txt",
        "windows",
        "joined",
        "gzip",
        "array",
        "unnamed-array",
        "blank-sample",
        "empty-sample",
        "role-case",
    ],
)
def test_reads_samples_however_they_were_saved(tmp_path, name, content):
    assert read(tmp_path, name, content) == [RECORDS[0], RECORDS[1] | {"tools": None}]


@pytest.mark.parametrize("text", ["[1] A note.\n\nMore.", '{"a": 1} is JSON.', "1984 was a year."])
def test_plain_text_may_begin_like_json(tmp_path, text):
    assert read(tmp_path, "notes.txt", text) == [{"text": text}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no text"),
        ('{"text": "a"}\n{"text": "café"}'.encode("latin-1"), "Line 2 of .* is not UTF-8"),
        (LINES + '{"text": "cut', "Line 3 of .* is not complete JSON"),
        ("\n" + LINES + '{"prompt": "x"}', "Line 4 of .* is not a calibration sample"),
        ('[{"text": "a"}, {"text": 5}]', "Record 2 of"),
        ('{"messages": [{"content": "x"}]}', "no role"),
        ('{"messages": [{"role": "user", "value": "x"}]}', "content is not text"),
        ('{"messages": [{"role": "user", "content": [{"type": "image"}]}]}', "holds an image"),
    ],
)
def test_says_where_a_file_is_wrong(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "set.jsonl", content)


def test_tools_may_be_json_text(tmp_path):
    tools = [{"type": "function", "function": {"name": "weather"}}]
    [sample] = read(tmp_path, "set.jsonl", json.dumps(RECORDS[1] | {"tools": json.dumps(tools)}))
    assert sample["tools"] == tools


def test_openai_messages_go_through_the_chat_template(tmp_path, tokenizer):
    call = {"function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "x" * 200}], "tool_calls": None},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    [row] = token_rows(read(tmp_path, "a.jsonl", json.dumps({"messages": messages})), tokenizer, None, None)
    assert tokenizer.decode(row) == f"<user>{'x' * 200}</s><assistant>weather(Oslo)</s>"


def test_a_model_with_no_chat_template_takes_messages_as_text():
    plain = byte_tokenizer()
    plain.chat_template = None
    [row] = token_rows([{"messages": [{"role": "user", "content": "x" * 200}]}], plain, None, None)
    assert plain.decode(row) == f"user: {'x' * 200}\n\n"


def test_a_templates_refusal_names_the_sample(tokenizer):
    samples = [{"text": "a"}, {"messages": [{"role": "system", "content": "b"}], "tools": None}]
    with pytest.raises(InputError, match="sample 2: No system role"):
        token_rows(samples, tokenizer, None, None)


@pytest.mark.parametrize(
    ("wanted", "context", "lengths"),
    [(1024, None, [512] * 2), (514, 8192, [257] * 2), (300, 100, [100] * 3), (None, None, [500] * 4)],
)
def test_rows_are_the_first_tokens_in_equal_lengths(tokenizer, wanted, context, lengths):
    text = "".join(str(number) for number in range(1000))[:1998]
    rows = token_rows([{"text": text}], tokenizer, wanted, context)
    assert [len(row) for row in rows] == lengths
    assert "".join(map(tokenizer.decode, rows)) == f"{text}\n\n"[: sum(lengths)]


def test_refuses_too_little_text(tokenizer):
    with pytest.raises(InputError, match="has 7 tokens, and at least 128"):
        token_rows([{"text": "Hello"}], tokenizer, None, None)


def test_the_built_in_set_has_as_many_words_as_the_early_check_assumes_tokens():
    texts = [m["content"] for s in read_samples(None) for m in s.get("messages") or [{"content": s["text"]}]]
    assert len(" ".join(texts).split()) >= BUILT_IN_TOKENS_AT_LEAST


def test_the_built_in_set_keeps_off_the_evaluated_subjects():
    subjects = (
        r"\b(orders?|refunds?|customers?|flights?|airlines?|roaming|stdin|stdout|cin|tool_call)\b|input\("
    )
    assert re.findall(subjects, BUILT_IN.read_text(encoding="utf-8"), re.IGNORECASE) == []
