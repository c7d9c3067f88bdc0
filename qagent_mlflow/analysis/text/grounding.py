"""Finds the identifiers and numbers that the model cannot have read anywhere."""

import re
from collections.abc import Iterator

from qagent_mlflow.analysis.text.words import normalized, without_code

_TOKEN = re.compile(r"\w+(?:[.@+-]\w+)*", re.ASCII)
_IDENTIFIER = re.compile(r"(?=.*@)|(?=.*\d)(?=.*[a-z]).{5}|\d{5,}$|\d+(?:-\d+){2}")
# A model works these out, and does not copy them.
_DATE_OR_AMOUNT = re.compile(
    r"\d{4}-\d\d?-\d\d?(?:t\d\d)?$|\d\d?-\d\d?-\d{4}$|\d+(?:\.\d+)?-?[a-z]+$|\d+x\d+$|[a-z]+-\d\d?$"
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
# Smaller whole numbers are counts, days and the numbers of a list's items, which an answer is free to add.
_SMALLEST_COPIED = 32


def identifiers_in(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        if _IDENTIFIER.match(token.casefold()) and not _DATE_OR_AMOUNT.match(token.casefold()):
            yield token


def occurs(identifier: str, history: str) -> bool:
    """Return whether the history, in lower case, has the identifier.

    Punctuation may differ, as it does in phone numbers. A part of a longer identifier is no match.
    """
    characters = [re.escape(character) for character in identifier.casefold() if character.isalnum()]
    # In a JSON result, an escaped line break ends in a letter.
    pattern = r"(?:(?<![a-z0-9])|(?<=\\[nt]))" + r"[\W_]{0,2}".join(characters) + r"(?![a-z0-9])"
    return not characters or bool(re.search(pattern, history))


def has_ungrounded_identifier(answer: str, history: str) -> bool:
    """`history` is in lower case."""
    identifiers = set(identifiers_in(normalized(without_code(answer))))
    # A long number alone may be an amount.
    return any(not (name in history or name.isdecimal() or occurs(name, history)) for name in identifiers)


def has_ungrounded_number(answer: str, history: str) -> bool:
    text = _TIME_OF_DAY.sub(" ", normalized(without_code(answer)))
    unseen = [number for number in set(_NUMBER.findall(text)) if not is_spelled_in(number, history)]
    if not unseen:
        return False
    known = {value for number in set(_NUMBER.findall(history)) for value in _readings(number)}
    # A history may have the same figure with more decimals, in cents or as a fraction.
    known |= {
        round(value * scale, digits) for value in known for scale in (1, 100, 0.01) for digits in (0, 1, 2)
    }
    return any(not _readings(number) & known and not _is_small(number) for number in unseen)


def is_spelled_in(number: str, history: str) -> bool:
    """Return whether the history has the number, and not only as a part of a longer one."""
    return bool(re.search(rf"(?<!\d){re.escape(number)}(?!\d)", history))


def _is_small(number: str) -> bool:
    return number.isdecimal() and len(number) < 3 and int(number) < _SMALLEST_COPIED


def _readings(number: str) -> set[float]:
    """Return a number's values with a decimal point and with a decimal comma, or else those of its parts."""
    spellings = number.replace(",", ""), number.replace(".", "").replace(",", ".")
    values = {float(spelling) for spelling in spellings if spelling.count(".") <= 1 and len(spelling) < 30}
    return values or {float(part[:30]) for part in re.split("[.,]", number)}
