"""Finds how a call's arguments differ from the recorded ones. Only a known harmless difference is excused."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from qagent_mlflow.envs.replay.code_values import is_another_command
from qagent_mlflow.envs.replay.grounding import is_invented_id
from qagent_mlflow.envs.replay.schemas import has_fixed_values, keyword, resolved
from qagent_mlflow.envs.replay.text_values import (
    Role,
    is_garbled,
    last_word,
    role_of,
    role_of_value,
    same_text,
)

# The path of a value: its tool, and the keys that lead to it. A list's items have the list's path.
ArgumentPath = tuple[str, ...]
T = TypeVar("T")

_STATED_DEFAULT = re.compile(r"""(?i)\bdefaults?(?: value)?(?: is| to|:| =)? +["'`]?([\w./-]*\w)""")
# A list keeps its order, unless its name ends in one of these words or its schema says that it is a set.
_SET_NAMES = frozenset(
    """assignees attendees bcc categories cc emails guests ids invitees items keywords labels members
    participants passengers permissions recipients reviewers roles scopes tags to users""".split()
)
_DESCRIBED_AS_A_SET = re.compile(r"(?i)\bany order\b|\bunordered\b|\border (?:does not|doesn't) matter\b")


class Change(Enum):
    # Prose in other words. It is no disagreement.
    REWORDED = auto()
    # Another shell command, or code with other quotes, which may be as good as the recorded one.
    COMMAND = auto()
    VALUE = auto()


@dataclass(frozen=True)
class Difference:
    path: ArgumentPath
    change: Change = Change.VALUE

    @property
    def counts(self) -> bool:
        return self.change is not Change.REWORDED


@dataclass(frozen=True)
class Marks:
    """The user's patterns, such as `title`, `send_email.body` or `search_*.query`."""

    exact: Sequence[str] = ()
    free_text: Sequence[str] = ()


def is_marked(path: ArgumentPath, patterns: Sequence[str]) -> bool:
    """Return whether a pattern names the end of the path."""
    endings = [".".join(path[start:]) for start in range(len(path))] if len(path) > 1 else []
    return any(fnmatchcase(ending, pattern) for pattern in patterns for ending in endings)


@dataclass(frozen=True)
class ArgumentComparison:
    # The tool's JSON Schema, which may be empty or invalid.
    parameters: Mapping[str, Any]
    marks: Marks
    # All that the model was shown, in lower case.
    history: str

    # Whether the recorded call writes, edits or searches a file, so that its text must be exact.
    is_about_a_file: bool = False
    # Whether the recorded call's result shows that its identifiers were real.
    has_worked: bool = False

    def differences(self, tool: str, recorded: Any, replied: Any) -> list[Difference]:
        return list(self._differences((tool,), self.parameters, recorded, replied))

    def _differences(
        self, path: ArgumentPath, schema: Any, recorded: Any, replied: Any, *, is_paired: bool = False
    ) -> Iterator[Difference]:
        schema = resolved(schema, self.parameters)
        if is_marked(path, self.marks.exact):
            if not _equal(recorded, replied):
                yield Difference(path)
        elif is_marked(path, self.marks.free_text):
            if recorded != replied:
                yield Difference(path, Change.REWORDED)
        elif isinstance(recorded, dict) and isinstance(replied, dict):
            yield from self._in_objects(path, schema, recorded, replied)
        elif isinstance(recorded, list) and isinstance(replied, list) and len(recorded) == len(replied):
            yield from self._in_lists(path, schema, recorded, replied, is_paired=is_paired)
        elif not _equal(recorded, replied) and not self._are_both_invented(path[-1], recorded, replied):
            if isinstance(recorded, str) and isinstance(replied, str) and not has_fixed_values(schema):
                yield from self._in_texts(path, schema, recorded, replied)
            else:
                yield Difference(path)

    def _in_texts(
        self, path: ArgumentPath, schema: Mapping[str, Any], recorded: str, replied: str
    ) -> Iterator[Difference]:
        role = role_of(path[-1], schema.get("description"), is_about_a_file=self.is_about_a_file)
        role = role_of_value(recorded, role)
        if same_text(recorded, replied, role, self.history):
            if role is Role.PROSE:
                yield Difference(path, Change.REWORDED)
        elif role is Role.COMMAND and is_another_command(recorded, replied):
            is_damaged = is_garbled(recorded, replied, self.history)
            yield Difference(path, Change.VALUE if is_damaged else Change.COMMAND)
        elif role is Role.CODE and recorded.replace('"', "'") == replied.replace('"', "'"):
            # In some languages the two quotes are the same, and in others they are not.
            yield Difference(path, Change.COMMAND)
        else:
            yield Difference(path)

    def _in_objects(
        self, path: ArgumentPath, schema: Mapping[str, Any], recorded: dict[str, Any], replied: dict[str, Any]
    ) -> Iterator[Difference]:
        properties, required = keyword(schema, "properties", dict), keyword(schema, "required", list)
        lists = [(last_word(key), len(value)) for key, value in recorded.items() if isinstance(value, list)]
        for key in recorded | replied:
            first, second = recorded.get(key), replied.get(key)
            inner = resolved(properties.get(key), self.parameters)
            if (first is None) != (second is None) and key not in required:
                given = second if first is None else first
                if self._changes_nothing((*path, key), inner, given):
                    continue
            # Two lists of a kind and a length, such as an exchange's old and new ids, pair up by position.
            is_paired = isinstance(first, list) and lists.count((last_word(key), len(first))) > 1
            yield from self._differences((*path, key), inner, first, second, is_paired=is_paired)

    def _in_lists(
        self,
        path: ArgumentPath,
        schema: Mapping[str, Any],
        recorded: list[Any],
        replied: list[Any],
        *,
        is_paired: bool,
    ) -> Iterator[Difference]:
        def differences(first: Any, second: Any) -> list[Difference]:
            return list(self._differences(path, schema.get("items"), first, second))

        if _is_set(path[-1], schema) and not is_paired:
            replied = in_matching_order(recorded, replied, differences)
        for first, second in zip(recorded, replied, strict=True):
            yield from differences(first, second)

    def _changes_nothing(self, path: ArgumentPath, schema: Mapping[str, Any], value: Any) -> bool:
        """Return whether giving this optional argument is the same as leaving it out."""
        if is_marked(path, self.marks.exact):
            return False
        if schema.get("default") is not None:
            return not any(self._differences(path, schema, schema["default"], value))
        if isinstance(value, dict):
            return not any(self._in_objects(path, schema, {}, value))
        if stated := _STATED_DEFAULT.search(str(schema.get("description"))):
            spellings = {str(value).lower(), f"{value:g}" if isinstance(value, float) else ""}
            if stated[1].lower() in spellings:
                return True
            if re.fullmatch(r"(?i)true|false|[\d.-]+", stated[1]):
                return False
        return value is False or value in ("", [])

    def _are_both_invented(self, name: str, recorded: Any, replied: Any) -> bool:
        """Where the recording made an identifier up, making up another is no new error."""
        if self.has_worked or str(recorded).casefold() == str(replied).casefold():
            return False
        return all(is_invented_id(name, value, self.history) for value in (recorded, replied))


def in_matching_order(
    recorded: Sequence[T], replied: Sequence[T], differences: Callable[[T, T], Sequence[Difference]]
) -> list[T]:
    """Reorder `replied` so that each item stands where its equal is recorded. The others keep their order."""
    left = dict(enumerate(replied))
    matches = {}
    for position, item in enumerate(recorded):
        for place, other in left.items():
            if not any(difference.counts for difference in differences(item, other)):
                matches[position] = left.pop(place)
                break
    others = iter(left.values())
    return [matches[position] if position in matches else next(others) for position in range(len(recorded))]


def _is_set(name: str, schema: Mapping[str, Any]) -> bool:
    is_described = bool(_DESCRIBED_AS_A_SET.search(str(schema.get("description"))))
    return last_word(name) in _SET_NAMES or schema.get("uniqueItems") is True or is_described


def _equal(first: Any, second: Any) -> bool:
    """5 equals 5.0, but 1 is not true, also inside a list or an object."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_equal, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
