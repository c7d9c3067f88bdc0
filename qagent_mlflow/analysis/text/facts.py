"""Compares the numbers, dates and identifiers in two texts, whatever their spelling."""

import re
from collections import Counter, defaultdict
from functools import partial

from qagent_mlflow.analysis.text.grounding import is_spelled_in
from qagent_mlflow.analysis.text.words import normalized

_FILLERS = frozenset(("a", "an", "the"))
_WORD = re.compile(r"[#$€£]?(?<!\w)-?\w+(?:[.,:/@+-]\w+)*[+#]*")
# Chinese, Japanese and Korean put no space around a number.
_UNSPACED_SCRIPT = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_THOUSANDS = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
# Left out is "one", which mostly means something else.
_NUMBERS = {
    word: str(number)
    for number, word in enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2)
}
# Words are compared in lower case, so capitals tell the months March and May from the verbs.
_MONTHS = "january february MARCH april MAY june july august september october november december".split()
_DAYS = "monday tuesday wednesday thursday friday saturday sunday today tomorrow yesterday".split()
_DATES = frozenset(_MONTHS + _DAYS)
_MONTHS_BESIDE_A_NUMBER = {"march": "MARCH", "sept": "september"} | {
    month[:3].lower(): month for month in _MONTHS
}
_MONTH = rf"(?:{'|'.join(month[:3].lower() for month in _MONTHS)})[a-z]*\.?"
_DAY = r"(\d\d?)(?:st|nd|rd|th|\.)?"
# Each spelling of a date, with the numbers of the groups that hold its day, month and year.
_DATE_FORMS = {
    re.compile(r"\b(\d{4})-(\d\d)-(\d\d)\b"): (3, 2, 1),
    re.compile(r"\b(\d\d?)\.(\d\d?)\.(\d{4})\b"): (1, 2, 3),
    re.compile(rf"\b({_MONTH}) {_DAY},? (\d{{4}})\b"): (2, 1, 3),
    re.compile(rf"\b{_DAY} (?:of )?({_MONTH}),? (\d{{4}})\b"): (1, 2, 3),
}
_TIME = re.compile(r"\b(?P<hour>\d\d?)(?:(?::(?P<minutes>\d\d))?\s*(?P<half>[ap])\.?m\b|:(?P<exact>\d\d)\b)")


def changes_a_fact(recorded: str, text: str, history: str | None = None) -> bool:
    """Return whether a number, a date or an identifier took the place of another.

    Two summaries may each mention facts that the other leaves out. So a fact counts as replaced only if the
    words around the facts are mostly the same, or if a `history` is given and lacks the new one.
    """
    expected, given = plain_words(recorded), plain_words(text)
    if len(expected) == len(given) and all(
        first == second or (is_fact(first) and is_fact(second))
        for first, second in zip(expected, given, strict=True)
    ):
        return expected != given
    first, second = (Counter(word for word in words if not is_fact(word)) for words in (expected, given))
    is_alike = (first & second).total() >= 0.8 * max(first.total(), second.total())
    here, there = _facts_by_place(expected), _facts_by_place(given)
    if is_alike and any(_replaces(here[place], there[place]) for place in here.keys() & there.keys()):
        return True
    before, after = ({word for word in words if is_fact(word)} for words in (expected, given))
    if not _replaces(before, after):
        return False
    if is_alike or history is None:
        return is_alike
    shown = " ".join(plain_words(history))
    return not all(is_spelled_in(fact, shown) for fact in after - before)


def plain_words(text: str) -> list[str]:
    spaced = _UNSPACED_SCRIPT.sub(r" \g<0> ", normalized(text))
    for form, groups in _DATE_FORMS.items():
        spaced = form.sub(partial(_plain_date, groups), spaced)
    words = [word.lstrip("#$€£") for word in _WORD.findall(_TIME.sub(_on_24_hours, spaced))]
    for at, word in enumerate(words):
        if word in _MONTHS_BESIDE_A_NUMBER and any(
            neighbour[:1].isdigit() for neighbour in words[max(at - 1, 0) : at + 2]
        ):
            words[at] = _MONTHS_BESIDE_A_NUMBER[word]
    return [_plain_number(word) for word in words if word not in _FILLERS] or text.casefold().split()


def _plain_date(groups: tuple[int, int, int], date: re.Match[str]) -> str:
    day, month, year = date.group(*groups)
    if month.isdecimal() and 1 <= int(month) <= len(_MONTHS):
        month = _MONTHS[int(month) - 1].lower()
    return f"{month[:3]} {int(day)} {year}"


def _on_24_hours(time: re.Match[str]) -> str:
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "p" else 0)
    return f"{hour}:{time['minutes'] or time['exact'] or '00'}"


def _plain_number(word: str) -> str:
    word = word.replace(",", "") if _THOUSANDS.fullmatch(word) else _NUMBERS.get(word, word)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", word)


def is_fact(word: str) -> bool:
    return word in _DATES or "@" in word or any(character.isdigit() for character in word)


def _replaces(before: set[str], after: set[str]) -> bool:
    return not (before <= after or after <= before)


def _facts_by_place(words: list[str]) -> dict[tuple[str, str], set[str]]:
    """Group the facts by the words on both sides of them."""
    around = ["", *("#" if is_fact(word) else word for word in words), ""]
    found = defaultdict(set)
    for at, word in enumerate(words):
        if is_fact(word):
            found[around[at], around[at + 2]].add(word)
    return found
