"""Decides whether two strings in an argument are known to say the same. When in doubt, they do not."""

import re
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto

from qagent_mlflow.analysis.text.facts import changes_a_fact, is_fact, plain_words
from qagent_mlflow.analysis.text.flaws import Context, flaws_of_prose
from qagent_mlflow.analysis.text.mangling import is_mangled
from qagent_mlflow.analysis.text.rewording import is_cut_short, is_unrelated
from qagent_mlflow.analysis.text.words import count_words
from qagent_mlflow.envs.replay.code_values import is_sql, same_code, same_command

_PROSE_NAMES = frozenset(
    """answer caption comment comments description details explanation feedback headline instructions
    justification keywords memo message msg note notes prompt q question rationale reason reasoning remark
    remarks reply response subject summary thought thoughts title topic""".split()
)
# These hold prose, unless the call is about a file.
_PROSE_OR_FILE_NAMES = frozenset("body content contents query text".split())
_FILE_NAMES = frozenset("path file filename filepath".split())
_IDENTIFIER_NAMES = _FILE_NAMES | frozenset("id ids uuid sku number token password url key".split())
_COMMAND_NAMES = frozenset("cmd command commands".split())
_CODE_NAMES = frozenset(
    """args argv code diff edit expr expression patch pattern program regex script snippet sql str
    string""".split()
)
_LOOKS_LIKE_CODE = re.compile(
    r"""(?mx)
      \A \s* (?: \{ \s* " | \[ \s* [{"] | \#! | <[\w?!] )
    | ^ [ \t]* (?: def \s \w+ \( | class \s \w+ [:(] | import \s [\w.]+ $ | \#include )
    | ^ (?: \t | [ ]{2,} ) [^\s\d*\u2022-] | [{};] [ \t]* $
    """
)
_DESCRIBED_AS_PROSE = re.compile(r"(?i)\bfree[- ]?(?:text|form)\b")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
# These carry meaning in a short text with a number, such as a filter or a schedule.
_SIGNS = re.compile(r"[<>*%$€£=]|!=|(?<![\w.])\.(?=\d)|(?P<number>\d(?:[\d.,]*\d)?)")
# Such as "St." in an address. A last word's full stop may only end the sentence, or a text that was cut off.
_ABBREVIATION = re.compile(r"\b([^\W\d]{1,4})\.(?=,? \S)")
# A short text with one of these is no name of a city or a person.
_NOT_IN_A_NAME = re.compile(r"[\n\\/_|{}\[\]`~^;]|--")
# A string of this many words and no such character is prose, whatever its argument is called.
_PROSE_WORDS = 8


class Role(Enum):
    IDENTIFIER = auto()
    COMMAND = auto()
    # Also a file's content, and an edit to it.
    CODE = auto()
    PROSE = auto()
    # Such as a city or a person.
    NAME = auto()


def last_word(argument: str) -> str:
    """Return the last word of a name such as order_id or emailBody."""
    words = _NAME_WORD.findall(argument)
    return words[-1].lower() if words else ""


def names_a_file(argument: str) -> bool:
    return any(word.lower() in _FILE_NAMES for word in _NAME_WORD.findall(argument))


def role_of(argument: str, description: object = "", *, is_about_a_file: bool = False) -> Role:
    """Tell what an argument holds from the last word of its name."""
    word = last_word(argument)
    if _DESCRIBED_AS_PROSE.search(str(description)) or word in _PROSE_NAMES:
        return Role.PROSE
    if word in _IDENTIFIER_NAMES:
        return Role.IDENTIFIER
    if word in _COMMAND_NAMES:
        return Role.COMMAND
    if word in _CODE_NAMES or is_about_a_file:
        return Role.CODE
    return Role.PROSE if word in _PROSE_OR_FILE_NAMES else Role.NAME


def role_of_value(recorded: str, role: Role) -> Role:
    """Correct the role by what the recorded value looks like."""
    if role not in (Role.PROSE, Role.NAME):
        return role
    if is_sql(recorded) or _LOOKS_LIKE_CODE.search(recorded):
        return Role.CODE
    if role is Role.NAME and _NOT_IN_A_NAME.search(recorded):
        return Role.IDENTIFIER
    return Role.PROSE if count_words(recorded) >= _PROSE_WORDS else role


def same_text(recorded: str, replied: str, role: Role, history: str) -> bool:
    """`history` is all that the model was shown, in lower case."""
    if recorded == replied or _same_time(recorded, replied):
        return True
    match role:
        case Role.IDENTIFIER:
            return False
        case Role.COMMAND:
            return same_command(recorded, replied)
        case Role.CODE:
            return same_code(recorded, replied)
        case Role.PROSE:
            return _is_reworded(recorded, replied, history)
        case Role.NAME:
            return _same_name(recorded, replied)


def is_garbled(recorded: str, replied: str, history: str) -> bool:
    return any(flaws_of_prose(replied, Context(f"{history}\n{recorded}")))


def _is_reworded(recorded: str, replied: str, history: str) -> bool:
    if not (recorded.strip() and replied.strip()) or is_garbled(recorded, replied, history):
        return False
    if (
        is_unrelated(recorded, replied)
        or is_cut_short(recorded, replied)
        or is_mangled(recorded, replied, history)
    ):
        return False
    return not changes_a_fact(recorded, replied, history)


def _same_name(recorded: str, replied: str) -> bool:
    expected, given = plain_words(recorded), plain_words(replied)
    # The case of a lone word with digits, such as a booking's code, is part of it.
    is_code = len(expected) == 1 and is_fact(expected[0]) and "@" not in expected[0]
    if not expected or is_code or _NOT_IN_A_NAME.search(replied) or is_garbled(recorded, replied, ""):
        return False
    abbreviations = set(_ABBREVIATION.findall(f"{recorded}\n{replied}".casefold()))
    return (
        len(expected) == len(given)
        and all(
            _same_word(first, second, abbreviations) for first, second in zip(expected, given, strict=True)
        )
        and _signs(recorded) == _signs(replied)
    )


def _same_word(first: str, second: str, abbreviations: set[str]) -> bool:
    shorter, longer = sorted((first, second), key=len)
    return shorter == longer or (shorter in abbreviations and longer.startswith(shorter))


def _signs(text: str) -> list[str]:
    """Return the signs of a text that has both signs and numbers, with a 0 for each number."""
    found = ["0" if sign["number"] else sign[0] for sign in _SIGNS.finditer(text)]
    return found if "0" in found and len(set(found)) > 1 else []


def _same_time(first: str, second: str) -> bool:
    with suppress(ValueError):
        return "-" in first and datetime.fromisoformat(first) == datetime.fromisoformat(second)
    return False
