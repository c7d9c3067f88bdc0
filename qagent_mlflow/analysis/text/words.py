"""Splits a text into words in any script, and measures how many of them another text has."""

import re
import unicodedata
from collections.abc import Iterator

from pydantic import JsonValue

# Chinese, Japanese, Thai and their neighbours put no spaces between words, and Korean joins particles on.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Python's \w leaves out the vowel signs of India's scripts.
_LETTER = r"(?:[^\W\d_]|[\u0900-\u0963\u0970-\u0dff])"
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_SPACED_WORD = re.compile(f"(?<![\\w@]){_LETTER}{{3,}}(?![\\w@])")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
# Words are compared by their first letters, so that "refunded" matches "refund".
_STEM = 5
_COMMON = frozenset(
    """about also and any are been but can could did does for from had has have her him his how into its just
    like more not now our out she some such than that the their them then there these they this those was
    were what when which who will with would you your""".split()
)


def normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def strings_in(value: JsonValue) -> Iterator[str]:
    """Yield every string in a JSON value, at any depth, apart from the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def without_code(text: str) -> str:
    return _CODE_BLOCK.sub(" ", text)


def count_words(text: str) -> float:
    """In a script with no spaces, a word has about two letters."""
    return len(_UNSPACED_RUN.sub(" ", text).split()) + sum(map(len, _UNSPACED_RUN.findall(text))) / 2


def terms(text: str) -> set[str]:
    """Return the stems of a normalized text's words. In a script with no spaces, each two letters are one."""
    found = set[str]()
    for run in _UNSPACED_RUN.findall(text):
        found.update(run[start : start + 2] for start in range(len(run) - 1))
    for word in _SPACED_WORD.findall(_UNSPACED_RUN.sub(" ", text)):
        found.add(word[:_STEM])
    return found


def topic_terms(text: str) -> set[str]:
    """Return the terms without those that any English text has."""
    return terms(text) - _COMMON


def share_found(wanted: set[str], text: str) -> float:
    return sum(term in text for term in wanted) / len(wanted) if wanted else 0.0
