"""The default calibration text on a GPU: documents and tool-calling conversations from public data sets.

The documents are NeelNanda/pile-10k, a sample of EleutherAI's Pile, which AutoRound also uses. The
conversations are Nous Research's Hermes Function-Calling V1 (Apache 2.0).
"""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import one_line
from qagent_mlflow.precision.calibration.samples import Sample, sample_tokens


@dataclass(frozen=True)
class DataFile:
    repository: str
    revision: str
    path: str


DOCUMENTS = DataFile(
    "NeelNanda/pile-10k",
    "127bfedcd5047750df5ccf3a12979a47bfa0bafa",
    "data/train-00000-of-00001-4746b8785c874cc7.parquet",
)
CONVERSATIONS = DataFile(
    "NousResearch/hermes-function-calling-v1", "dae3e1d28cfbcf4b915c04ea1e072030529b4bda", "func-calling.json"
)

_CONVERSATIONS_SHARE = 0.25
# A few long books would otherwise fill the set.
_LONGEST_DOCUMENT = 4000
_ROLES = {"system": "system", "human": "user", "gpt": "assistant", "tool": "tool"}
_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_RESULT = re.compile(r"<tool_response>(.*?)</tool_response>", re.DOTALL)


def public_samples(tokenizer: Any, wanted: int) -> list[Sample]:
    """Return at least `wanted` tokens of samples, always the same, with the two kinds mixed evenly."""
    import pyarrow.parquet

    texts = pyarrow.parquet.read_table(_download(DOCUMENTS), columns=["text"])["text"].to_pylist()
    rows = json.loads(_download(CONVERSATIONS).read_bytes())
    random.Random(0).shuffle(texts)
    random.Random(0).shuffle(rows)
    documents = ({"text": text[:_LONGEST_DOCUMENT]} for text in texts)
    conversations = _conversations(rows, tokenizer)
    samples: list[Sample] = []
    total = in_conversations = 0
    while total < wanted:
        is_due = in_conversations <= _CONVERSATIONS_SHARE * total
        if not (sample := (is_due and next(conversations, None)) or next(documents, None)):
            break
        samples.append(sample)
        count = len(sample_tokens(sample, len(samples), tokenizer, wanted))
        total += count
        if "messages" in sample:
            in_conversations += count
    return samples


def _download(file: DataFile) -> Path:
    try:
        found = huggingface_hub.hf_hub_download(
            file.repository, file.path, repo_type="dataset", revision=file.revision
        )
    # The hub's client lets its HTTP library's errors through, and that library differs between versions.
    except Exception as error:
        raise InputError(
            f"Cannot download the calibration data set {file.repository}: {one_line(error)}. Check the "
            "network and HF_ENDPOINT, or give your own text with --calibration FILE."
        ) from None
    return Path(found)


def _conversations(rows: list[dict[str, Any]], tokenizer: Any) -> Iterator[Sample]:
    """Yield each conversation with native calls, or with prompted ones if the template shows no tools."""
    for row in rows:
        try:
            native, prompted = _with_native_calls(row), _with_prompted_calls(row)
            name = native["tools"][0]["function"]["name"]
        # The data set has rows whose calls or tools are not JSON, or lack a name.
        except (ValueError, LookupError, TypeError):
            continue
        opening = native | {"messages": [{"role": "user", "content": "Hello"}]}
        if name in _rendered(opening, tokenizer) and _rendered(native, tokenizer):
            yield native
        elif _rendered(prompted, tokenizer):
            yield prompted


def _rendered(sample: Sample, tokenizer: Any) -> str:
    try:
        return str(tokenizer.decode(sample_tokens(sample, 0, tokenizer, _LONGEST_DOCUMENT)))
    except InputError:
        return ""


def _with_native_calls(row: dict[str, Any]) -> Sample:
    messages: list[dict[str, Any]] = []
    unanswered: list[str] = []
    for turn in row["conversations"]:
        role, text = _ROLES[turn["from"]], turn["value"]
        if role == "tool":
            for result in _RESULT.findall(text):
                messages.append({"role": role, "content": result.strip(), "tool_call_id": unanswered.pop(0)})
        elif role == "assistant" and (calls := [json.loads(call) for call in _CALL.findall(text)]):
            # Mistral's templates want ids of nine letters and digits.
            unanswered = [f"call{len(messages):03}{number:02}" for number in range(len(calls))]
            native = [
                {
                    "id": key,
                    "type": "function",
                    "function": {"name": call["name"], "arguments": call["arguments"]},
                }
                for key, call in zip(unanswered, calls, strict=True)
            ]
            messages.append({"role": role, "content": _CALL.sub("", text).strip(), "tool_calls": native})
        # The system prompt only lists the tools in Hermes's own form.
        elif role != "system":
            messages.append({"role": role, "content": text})
    return {"messages": messages, "tools": json.loads(row["tools"])}


def _with_prompted_calls(row: dict[str, Any]) -> Sample:
    """Keep the data set's own tags, in turns that alternate between the user and the assistant."""
    messages: list[dict[str, Any]] = []
    for turn in row["conversations"]:
        role = "assistant" if turn["from"] == "gpt" else "user"
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += f"\n\n{turn['value']}"
        else:
            messages.append({"role": role, "content": turn["value"]})
    return {"messages": messages, "tools": None}
