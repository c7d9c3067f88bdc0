"""Finds the identifiers in a call that the model cannot have read anywhere."""

import re
from collections.abc import Iterator
from typing import Any

from qagent_mlflow.analysis.text.grounding import identifiers_in, occurs
from qagent_mlflow.envs.replay.text_values import Role, names_a_file, role_of

_ID_NAME = re.compile(r"(?:^|[_-])(?i:ids?|uuid|sku)$|[a-z](?:Ids?|IDs?)$")
_LONGEST_IDENTIFIER = 100


def ungrounded_ids(arguments: Any, history: str) -> list[str]:
    """`history` is all that the model was shown, in lower case."""
    found = dict.fromkeys(value for value in _identifiers("", arguments) if len(value) <= _LONGEST_IDENTIFIER)
    return [value for value in found if not occurs(value, history)]


def is_invented_id(name: str, value: Any, history: str) -> bool:
    """Return whether the whole value is an identifier that the history lacks."""
    return not names_a_file(name) and ungrounded_ids({name: value}, history) == [str(value)]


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
    elif isinstance(value, str) and role_of(name) not in (Role.CODE, Role.COMMAND):
        yield from identifiers_in(value)
