"""Keeps the keys in others' files out of episodes.

`redact` alone would turn `password = input()` into another program, and so change its verdict. Here it
only points out which long tokens are secrets.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from qagent_mlflow.io.redact import mask, redact

_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,}")
_KNOWN_FORM = re.compile(r"sk-[\w-]{20,}|hf_[A-Za-z0-9]{30,}")
_KEY_FIELD = re.compile(
    r"((api|access|subscription).?key|token|secret|password|authorization)$", re.IGNORECASE
)
# Not a placeholder such as EMPTY, nor a tokenizer's eos_token.
_KEY_VALUE = re.compile(r"[^\s<>]{8,}")
# A file of long thoughts has hundreds of megabytes, so `redact` sees only this much around a token.
_CONTEXT = 256


def without_keys(texts: Sequence[str], row: object) -> list[str]:
    """Mask the API keys that appear in the texts, and those that the row's other fields hold."""
    keys = {*keys_in_fields(row), *(key for text in texts for key in _in_text(text))}
    return [mask(text, keys) for text in texts]


def scrubbed(value: Any, keys: Collection[str]) -> Any:
    """Return a JSON value that can be stored, without these keys or those that its texts show."""
    texts: list[str] = []
    _map_texts(value, texts.append)
    whole = "\n".join(texts)
    # Transcripts are full of long ids, and nearly all of them hold no key, so one look comes first.
    shown = _in_text(whole) if redact(whole) != whole or _KNOWN_FORM.search(whole) else ()
    secrets = {*keys, *shown}
    return _map_texts(value, lambda text: storable(mask(text, secrets)))


def storable(text: str) -> str:
    """Replace half a surrogate pair, which a reply that was cut off inside an emoji ends in."""
    return text.encode(errors="replace").decode()


def storable_json(value: Any) -> Any:
    return _map_texts(value, storable)


def _map_texts(value: object, change: Callable[[str], object]) -> object:
    if isinstance(value, dict):
        return {change(name): _map_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _in_text(text: str) -> Iterator[str]:
    for match in _TOKEN.finditer(text):
        token = match[0]
        around = text[max(0, match.start() - _CONTEXT) : match.end() + _CONTEXT]
        # Programs have long names and long numbers, but seldom a mix of the two.
        mixed = re.search(r"\d", token) and re.search(r"[A-Za-z]", token)
        if _KNOWN_FORM.fullmatch(token) or (mixed and redact(around).count(token) < around.count(token)):
            yield token


def keys_in_fields(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from keys_in_fields(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str) and _KEY_FIELD.search(name):
                if _KEY_VALUE.fullmatch(key := item.removeprefix("Bearer ").strip()):
                    yield key
            else:
                yield from keys_in_fields(item)
