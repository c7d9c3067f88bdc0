"""Calibration text for GPTQ and AWQ: reading it, and turning it into rows of tokens."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.text import read_text
from qagent_mlflow.traffic.calibration import log_samples, sample_text
from qagent_mlflow.traffic.formats import format_of, transcripts
from qagent_mlflow.traffic.records import raw_records
from qagent_mlflow.traffic.skips import Unusable
from qagent_mlflow.traffic.values import decoded

# {"text": ...} or {"messages": [...], "tools": [...]}
Sample = dict[str, Any]

BUILT_IN = Path(__file__).with_name("calibration.jsonl")
FEWEST_TOKENS = 128
# The size of the GPTQ paper's set. More costs time and memory, so it has to be asked for.
MOST_TOKENS_BY_DEFAULT = 128 * 2048

_LONGEST_ROW = 512
_WHAT = "calibration file"
# In characters. It is far more text than calibration uses.
_MOST_HELD = 2**26
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SHAPE = 'Each sample must be {"text": "..."} or {"messages": [{"role": "user", "content": "..."}]}.'


def read_samples(path: Path | None) -> list[Sample]:
    """Return the user's file, or the built-in set. Plain text is one sample, and a log is sampled."""
    path = user_path(path or BUILT_IN)
    is_folder_or_pipe = path.exists() and not path.is_file()
    found = None if is_folder_or_pipe else _ready_samples(path)
    if found is None:
        return log_samples(path)
    samples = [sample for sample in found if sample.get("messages") or sample["text"].strip()]
    if not samples:
        raise InputError(
            f"The calibration file {path} has no text. Add some, or leave out --calibration to use qagent's "
            "default text."
        )
    return samples


def token_rows(
    samples: Sequence[Sample], tokenizer: Any, wanted: int | None, context_length: int | None
) -> list[list[int]]:
    """Return the first `wanted` tokens, in rows of one length: gptqmodel drops rows that are too short."""
    limit = wanted or MOST_TOKENS_BY_DEFAULT
    tokens: list[int] = []
    for number, sample in enumerate(samples, 1):
        if len(tokens) >= limit:
            break
        tokens += sample_tokens(sample, number, tokenizer, limit)
    if len(tokens) < FEWEST_TOKENS:
        raise InputError(
            f"The calibration text has {len(tokens)} tokens, and at least {FEWEST_TOKENS} are needed. Give "
            "a longer file, or leave out --calibration to use qagent's default text."
        )
    if wanted and len(tokens) < wanted:
        raise InputError(
            f"calibration_tokens is {wanted}, but the calibration text has only {len(tokens)} tokens. "
            "Lower it, or give a longer calibration file."
        )
    total = min(len(tokens), limit)
    rows = math.ceil(total / min(_LONGEST_ROW, context_length or _LONGEST_ROW))
    length = total // rows
    return [tokens[row * length : (row + 1) * length] for row in range(rows)]


def _ready_samples(path: Path) -> list[Sample] | None:
    """Return the file's samples in its order, or its text as one sample. Return None if it is a log."""
    samples: list[Sample] = []
    problem: InputError | None = None
    held, has_samples = 0, not set(_JSON_SUFFIXES).isdisjoint(map(str.lower, path.suffixes))
    for where, record in _records(path):
        if _is_logged(record):
            return None
        has_samples |= isinstance(record, dict) and ("text" in record or "messages" in record)
        try:
            samples.append(_sample(record, where))
        except InputError as error:
            # A log may have broken records, so this is an error only if no record shows it to be one.
            problem = problem or error
            continue
        held += len(sample_text(samples[-1]))
        if held > _MOST_HELD:
            if "messages" in samples[-1]:
                return None
            break
    if not has_samples:
        return [{"text": read_text(path, _WHAT).strip()}]
    if problem:
        raise problem
    return samples


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each record with its place. One that cannot be read comes as its error."""
    try:
        for raw in raw_records(path, _WHAT):
            where = f"{raw.place.capitalize()} of {path}"
            try:
                yield from ((where, record) for record, _ in raw.values())
            except Unusable as reason:
                yield where, InputError(f"{where} {reason}. Correct it, or remove it.")
    except InputError as error:
        yield "", error


def _is_logged(record: Any) -> bool:
    """Return whether a record is of a log, and has more than the plain messages that a sample has."""
    log_format = format_of(record)
    if log_format is None or record.get("text"):
        return False
    if log_format is not transcripts or not isinstance(record.get("messages"), list):
        return True
    contents = [message.get("content") for message in record["messages"] if isinstance(message, dict)]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    return bool(record.get("system") or record.get("functions")) or not all(map(_is_text_part, parts))


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and "text" in part


def _sample(record: object, where: str) -> Sample:
    if isinstance(record, InputError):
        raise record
    try:
        json.dumps(record, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InputError(f"{where} is not UTF-8 text. Save the file as UTF-8.") from None
    if isinstance(record, dict):
        messages = record.get("messages")
        if messages and isinstance(messages, list):
            return {
                "messages": [_message(item, where) for item in messages],
                # Data sets on the hub often keep their tools as JSON text.
                "tools": decoded(record.get("tools")) or None,
            }
        if isinstance(record.get("text"), str) and not messages:
            return {"text": record["text"]}
    raise InputError(f"{where} is not a calibration sample. {_SHAPE}")


def _message(message: object, where: str) -> dict[str, Any]:
    """Convert a message from OpenAI's form to the one that chat templates expect."""
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f"{where} has a message with no role. {_SHAPE}")
    content, calls = message.get("content"), message.get("tool_calls")
    if isinstance(content, list) and all(map(_is_text_part, content)):
        content = "\n".join(str(part["text"]) for part in content)
    if content is None and (calls or "content" in message):
        content = ""
    if not isinstance(content, str) or not isinstance(calls or [], list):
        raise InputError(f"{where} has a message whose content is not text or tool calls. {_SHAPE}")
    # Templates test whether a key is there, so a null from a table's export must go.
    plain = {key: value for key, value in message.items() if value not in (None, [])}
    plain |= {"role": message["role"].strip().lower(), "content": content}
    return plain | {"tool_calls": [_call(call) for call in calls]} if calls else plain


def _call(call: Any) -> Any:
    try:
        return call | {
            "function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
        }
    except (KeyError, TypeError, json.JSONDecodeError):
        return call


def sample_tokens(sample: Sample, number: int, tokenizer: Any, limit: int) -> list[int]:
    templated = "messages" in sample and bool(tokenizer.chat_template)
    if templated:
        try:
            text = tokenizer.apply_chat_template(sample["messages"], tools=sample["tools"], tokenize=False)
        # A template is a program, and can fail in any way.
        except Exception as error:
            raise InputError(
                f"The model's chat template refuses calibration sample {number}: {error}. "
                "Change its messages, or give it as text."
            ) from None
    elif "messages" in sample:
        text = (
            "\n".join(f"{message['role']}: {message['content']}" for message in sample["messages"]) + "\n\n"
        )
    else:
        text = sample["text"] + "\n\n"
    # A whole corpus in one file would take gigabytes to tokenize, and no token averages 32 characters.
    return list(tokenizer.encode(text[: 32 * limit], add_special_tokens=not templated, verbose=False))
