"""Finds the identifiers in a call that the model cannot have read anywhere."""

import re
from collections.abc import Iterator
from typing import Any

from qagent_mlflow.envs.replay.text_values import Role, role_of

_TOKEN = re.compile(r"\w+(?:[.@+-]\w+)*", re.ASCII)
_IDENTIFIER = re.compile(r"(?=.*@)|(?=.*\d)(?=.*[a-z]).{5}|\d{5,}$|\d+(?:-\d+){2}")
# A model works these out, and does not copy them.
_DATE_OR_AMOUNT = re.compile(
    r"\d{4}-\d\d?-\d\d?(?:t\d\d)?$|\d\d?-\d\d?-\d{4}$|\d+(?:\.\d+)?-?[a-z]+$|\d+x\d+$|[a-z]+-\d\d?$"
)
_ID_NAME = re.compile(r"(?:^|[_-])(?i:ids?|uuid|sku)$|[a-z](?:Ids?|IDs?)$")
_LONGEST_IDENTIFIER = 100


def ungrounded_ids(arguments: Any, history: str) -> list[str]:
    """`history` is all that the model was shown, in lower case."""
    found = dict.fromkeys(each for each in _identifiers("", arguments) if len(each) <= _LONGEST_IDENTIFIER)
    return [each for each in found if not _occurs(each.casefold(), history)]


def _identifiers(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _identifiers(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _identifiers(name, item)
    elif _ID_NAME.search(name) and type(value) in (str, int):
        yield str(value)
    # A program's own names and numbers are the model's to choose.
    elif isinstance(value, str) and role_of(name) is not Role.CODE:
        for token in _TOKEN.findall(value):
            if _IDENTIFIER.match(token.casefold()) and not _DATE_OR_AMOUNT.match(token.casefold()):
                yield token


def _occurs(identifier: str, history: str) -> bool:
    """Punctuation may differ, as it does in phone numbers. A part of a longer identifier is no match."""
    characters = [re.escape(each) for each in identifier if each.isalnum()]
    # In a JSON result, an escaped line break ends in a letter.
    pattern = r"(?:(?<![a-z0-9])|(?<=\\[nt]))" + r"[\W_]{0,2}".join(characters) + r"(?![a-z0-9])"
    return not characters or bool(re.search(pattern, history))
