"""Finds a loop in a text: a character, a word or a sentence that is written over and over."""

import re
from itertools import compress, count
from operator import eq

from qagent_mlflow.analysis.text.words import UNSPACED

# Rules, tables and indentation repeat these on purpose.
_LAYOUT = r"\s\-=_*#.~|+:\u2010-\u2015\u2026\u2500-\u259f"
# The lookahead only saves time: most words are too short to hold a loop.
_CHARACTER_LOOP = re.compile(
    rf"(?=\S{{8}})([^{_LAYOUT}\d]{{1,6}}?)\1{{7,}}|(\d)\2{{23,}}|(\s)\3{{199,}}|(\.)\4{{39,}}"
)
_TOKEN = re.compile(rf"[{UNSPACED}]|[^{_LAYOUT}{UNSPACED},;!?]+")
# A loop repeats this many words, and has its phrase three times. Twice is enough for a phrase that is long,
# or that is most of the text.
_FEWEST_REPEATED, _LONG_PHRASE = 6, 40
_FEWEST_STUTTERS = 3


def loop_in(text: str) -> str | None:
    """Return the start of the first loop."""
    if found := _CHARACTER_LOOP.search(text):
        return found[0][:40]
    words = _TOKEN.findall(text)
    end = _end_of_repeat(words) or _end_of_stutter(words)
    if end is None:
        return None
    tokens = list(_TOKEN.finditer(text))
    return text[tokens[max(end - 2 * _FEWEST_REPEATED, 0)].start() : tokens[end].end()]


def _end_of_repeat(words: list[str]) -> int | None:
    """Follow the distance at which the last three words occurred before, for as long as the text repeats."""
    trigrams = list(zip(words, words[1:], words[2:], strict=False))
    if len(trigrams) - len(set(trigrams)) < _FEWEST_REPEATED - 2:
        return None
    last_seen: dict[tuple[str, ...], int] = {}
    period = repeated = 0
    long_phrase = min(_LONG_PHRASE, 0.4 * len(words))
    for position, trigram in enumerate(trigrams, 2):
        if period and words[position] == words[position - period]:
            repeated += 1
        else:
            period, repeated = position - last_seen.get(trigram, position), 3
        last_seen[trigram] = position
        repeats = 1 if period >= long_phrase else 2
        if period and repeated >= max(repeats * period, _FEWEST_REPEATED):
            return position
    return None


def _end_of_stutter(words: list[str]) -> int | None:
    """Find a text in which many words come twice in a row, as when a stream's chunks are doubled."""
    doubled = list(compress(count(1), map(eq, words, words[1:])))
    return doubled[-1] if len(doubled) >= max(_FEWEST_STUTTERS, len(words) / 5) else None
