"""Decides whether two strings in an argument say the same, apart from their wording."""

import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto

_FREE_TEXT_NAMES = frozenset(
    """answer body caption comment comments content description details explanation feedback headline
    instructions justification keywords memo message msg note notes prompt q query question rationale reason
    reasoning remark remarks reply response subject summary text thought thoughts title topic""".split()
)
_IDENTIFIER_NAMES = frozenset("id ids uuid sku number token password path file filename url key".split())
_CODE_NAMES = frozenset(
    "args argv cmd code command diff expr expression patch pattern program regex script sql str".split()
)
_LOOKS_LIKE_CODE = re.compile(
    r"""(?smx)
      \A \s* (?: SELECT | WITH \s \w+ \s AS | INSERT \s INTO | DELETE \s FROM | UPDATE \s \S+ \s SET ) \s
    | \A \s* (?: select | insert \s into | delete \s from | update \s \S+ \s set ) \s .* [=<>(*;]
    | \A \s* (?: \{ \s* " | \[ \s* [{"] | \#! )
    | ^ [ \t]* (?: def \s \w+ \( | class \s \w+ [:(] | import \s [\w.]+ $ | \#include )
    """
)
_DESCRIBED_AS_FREE_TEXT = re.compile(r"(?i)\bfree[- ]?(?:text|form)\b")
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
_HALF_OF_DAY = re.compile(r"(?<=\d)\s*([ap])\.?m\b")
# These carry meaning in a short text with a number, such as a filter or a schedule.
_SIGNS = re.compile(r"[<>*%$€£=]|!=|(?<![\w.])\.(?=\d)|(?P<number>\d(?:[\d.,]*\d)?)")
# A string of this many words is prose, whatever its argument is called.
_PROSE_WORDS = 8


class Role(Enum):
    IDENTIFIER = auto()
    CODE = auto()
    FREE_TEXT = auto()
    # Such as a city or a person.
    NAME = auto()


def role_of(argument: str, description: object = "") -> Role:
    """Tell what an argument holds from the last word of its name, as in order_id or emailBody."""
    if _DESCRIBED_AS_FREE_TEXT.search(str(description)):
        return Role.FREE_TEXT
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", argument)
    last = words[-1].lower() if words else ""
    if last in _IDENTIFIER_NAMES:
        return Role.IDENTIFIER
    return Role.CODE if last in _CODE_NAMES else Role.FREE_TEXT if last in _FREE_TEXT_NAMES else Role.NAME


def same_text(recorded: str, replied: str, role: Role, history: str) -> bool:
    """`history` is all that the model was shown, in lower case."""
    if recorded == replied or _same_time(recorded, replied):
        return True
    if role is Role.IDENTIFIER:
        return False
    if role is Role.CODE or _LOOKS_LIKE_CODE.search(recorded):
        return _code_tokens(recorded) == _code_tokens(replied)
    ours, theirs = _words(recorded), _words(replied)
    if not (ours and theirs):
        return False
    if role is Role.FREE_TEXT or min(len(ours), len(theirs)) >= _PROSE_WORDS:
        return not _changes_a_fact(ours, theirs, history)
    # The case of a lone word with digits, such as a booking's code, is part of it.
    is_code = len(ours) == 1 and _is_fact(ours[0]) and "@" not in ours[0]
    return ours == theirs and not is_code and _signs(recorded) == _signs(replied)


def _changes_a_fact(ours: list[str], theirs: list[str], history: str) -> bool:
    """Return whether a number, a date or an identifier took the place of another.

    Two summaries may each mention facts that the other leaves out. So a fact counts as replaced only if the
    new one is nowhere in the history, or the words around the facts are mostly the same.
    """
    if len(ours) == len(theirs) and all(
        a == b or (_is_fact(a) and _is_fact(b)) for a, b in zip(ours, theirs, strict=True)
    ):
        return ours != theirs
    first, second = (Counter(word for word in words if not _is_fact(word)) for words in (ours, theirs))
    is_alike = (first & second).total() >= 0.8 * max(first.total(), second.total())
    here, there = _facts_by_place(ours), _facts_by_place(theirs)
    if is_alike and any(_replaces(here[place], there[place]) for place in here.keys() & there.keys()):
        return True
    before, after = ({word for word in words if _is_fact(word)} for words in (ours, theirs))
    if not _replaces(before, after):
        return False
    if is_alike:
        return True
    shown = " ".join(_words(history))
    return not all(re.search(rf"(?<!\d){re.escape(fact)}(?!\d)", shown) for fact in after - before)


def _replaces(before: set[str], after: set[str]) -> bool:
    return not (before <= after or after <= before)


def _facts_by_place(words: list[str]) -> dict[tuple[str, str], set[str]]:
    """Group the facts by the words on both sides of them."""
    around = ["", *("#" if _is_fact(word) else word for word in words), ""]
    found = defaultdict(set)
    for at, word in enumerate(words):
        if _is_fact(word):
            found[around[at], around[at + 2]].add(word)
    return found


def _signs(text: str) -> list[str]:
    """Return the signs of a text that has both signs and numbers, with a 0 for each number."""
    found = ["0" if each["number"] else each[0] for each in _SIGNS.finditer(text)]
    return found if "0" in found and len(set(found)) > 1 else []


def _words(text: str) -> list[str]:
    spaced = _UNSPACED_SCRIPT.sub(r" \g<0> ", unicodedata.normalize("NFKC", text).casefold())
    words = [word.lstrip("#$€£") for word in _WORD.findall(_HALF_OF_DAY.sub(r"\1m", spaced))]
    for at, word in enumerate(words):
        if word in _MONTHS_BESIDE_A_NUMBER and any(
            each[:1].isdigit() for each in words[max(at - 1, 0) : at + 2]
        ):
            words[at] = _MONTHS_BESIDE_A_NUMBER[word]
    return [_plain_number(word) for word in words if word not in _FILLERS] or text.casefold().split()


def _plain_number(word: str) -> str:
    word = word.replace(",", "") if _THOUSANDS.fullmatch(word) else _NUMBERS.get(word, word)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", word)


def _is_fact(word: str) -> bool:
    return word in _DATES or "@" in word or any(character.isdigit() for character in word)


def _code_tokens(code: str) -> list[str]:
    return re.findall(r"\w+|\S", code.replace("'", '"').rstrip("; \n"))


def _same_time(first: str, second: str) -> bool:
    with suppress(ValueError):
        return "-" in first and datetime.fromisoformat(first) == datetime.fromisoformat(second)
    return False
