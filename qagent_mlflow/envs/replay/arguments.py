"""Finds the arguments in which a call differs from the recorded call, leaving out wording and defaults."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from qagent_mlflow.envs.replay.text_values import Role, role_of, same_text

# The path of a value: its tool, and the keys that lead to it. A list's items have the list's path.
ArgumentPath = tuple[str, ...]

# What an optional argument usually defaults to, where its schema does not say.
_USUAL_DEFAULTS: tuple[object, ...] = (0, 1, "", [], {})
_STATED_DEFAULT = re.compile(r"""(?i)\bdefaults?(?: value)?(?: is| to|:| =)? +["'`]?([\w./-]*\w)""")
_EXACT_KEYWORDS = ("enum", "const", "pattern")
_LONGEST_REFERENCE_CHAIN = 8
_DEEPEST_UNION = 3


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

    def changed(self, tool: str, recorded: Any, replied: Any) -> list[str]:
        paths = self._differences((tool,), self.parameters, recorded, replied)
        return list(dict.fromkeys(".".join(path) for path in paths))

    def _differences(
        self, path: ArgumentPath, schema: Any, ours: Any, theirs: Any, *, ordered: bool = False
    ) -> Iterator[ArgumentPath]:
        schema = self._resolved(schema)
        if is_marked(path, self.marks.exact):
            is_same = _equal(ours, theirs)
        elif is_marked(path, self.marks.free_text):
            is_same = True
        elif isinstance(ours, dict) and isinstance(theirs, dict):
            yield from self._in_objects(path, schema, ours, theirs)
            return
        elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
            yield from self._in_lists(path, schema.get("items"), ours, theirs, ordered=ordered)
            return
        elif isinstance(ours, str) and isinstance(theirs, str) and not _has_fixed_values(schema):
            is_same = same_text(ours, theirs, role_of(path[-1], schema.get("description")), self.history)
        else:
            is_same = _equal(ours, theirs)
        if not is_same:
            yield path

    def _in_objects(
        self, path: ArgumentPath, schema: Mapping[str, Any], ours: dict[str, Any], theirs: dict[str, Any]
    ) -> Iterator[ArgumentPath]:
        properties, required = _of_type(schema, "properties", dict), _of_type(schema, "required", list)
        lengths = [len(value) for value in ours.values() if isinstance(value, list)]
        for key in ours | theirs:
            first, second, inner = ours.get(key), theirs.get(key), self._resolved(properties.get(key))
            if (first is None) != (second is None) and key not in required:
                given = second if first is None else first
                if self._changes_nothing((*path, key), inner, given):
                    continue
            # Two lists of one length, such as the old and the new items of an exchange, pair up by position.
            ordered = isinstance(first, list) and lengths.count(len(first)) > 1
            yield from self._differences((*path, key), inner, first, second, ordered=ordered)

    def _in_lists(
        self, path: ArgumentPath, schema: Any, ours: list[Any], theirs: list[Any], *, ordered: bool
    ) -> Iterator[ArgumentPath]:
        def differences(first: Any, second: Any) -> list[ArgumentPath]:
            return list(self._differences(path, schema, first, second))

        is_sequence = role_of(path[-1]) is Role.CODE or any(isinstance(each, int | float) for each in ours)
        pairs = (
            zip(ours, theirs, strict=True) if ordered or is_sequence else unmatched(ours, theirs, differences)
        )
        for first, second in pairs:
            yield from differences(first, second)

    def _changes_nothing(self, path: ArgumentPath, schema: Mapping[str, Any], value: Any) -> bool:
        """Return whether giving this optional argument is the same as leaving it out."""
        if is_marked(path, self.marks.exact):
            return False
        role = role_of(path[-1], schema.get("description"))
        if isinstance(value, str) and role is Role.FREE_TEXT and not _has_fixed_values(schema):
            return True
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
        return value is not True and value in _USUAL_DEFAULTS

    def _resolved(self, schema: Any, *, unions: int = _DEEPEST_UNION) -> dict[str, Any]:
        """Follow a reference, and take the one real choice of an optional value, as Pydantic writes them."""
        for _ in range(_LONGEST_REFERENCE_CHAIN):
            if not isinstance(schema, dict):
                break
            choices = [
                each
                for key in ("anyOf", "oneOf", "allOf")
                for each in _of_type(schema, key, list)
                if isinstance(each, dict) and each.get("type") != "null"
            ]
            if "$ref" in schema:
                inner: Any = self.parameters
                for step in str(schema["$ref"]).split("/")[1:]:
                    inner = _of_type(inner, step, dict)
            elif len(choices) == 1:
                [inner] = choices
            elif choices and unions:
                inner = _merged([self._resolved(each, unions=unions - 1) for each in choices])
            else:
                return schema
            rest = {key: schema[key] for key in schema.keys() - {"$ref", "anyOf", "oneOf", "allOf"}}
            schema = {**inner, **rest}
        return {}


def unmatched(
    ours: Sequence[Any], theirs: Sequence[Any], differences: Callable[[Any, Any], Sequence[object]]
) -> Iterator[tuple[Any, Any]]:
    """Take out the items that have an equal in the other list, and pair the rest in their order."""
    left, others = [], list(theirs)
    for item in ours:
        match = next((at for at, other in enumerate(others) if not differences(item, other)), None)
        if match is None:
            left.append(item)
        else:
            del others[match]
    return zip(left, others, strict=True)


def _equal(first: Any, second: Any) -> bool:
    """5 equals 5.0, but 1 is not true."""
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _merged(choices: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return one schema for a union, in which a value is fixed if it is fixed in any of the choices."""
    properties = [_of_type(each, "properties", dict) for each in choices]
    return {key: each[key] for each in choices for key in _EXACT_KEYWORDS if key in each} | {
        "items": {"anyOf": [each.get("items") for each in choices]},
        "required": [name for each in choices for name in _of_type(each, "required", list)],
        "properties": {
            name: {"anyOf": [each.get(name) for each in properties]} for names in properties for name in names
        },
    }


def _has_fixed_values(schema: Mapping[str, Any]) -> bool:
    return any(keyword in schema for keyword in _EXACT_KEYWORDS)


def _of_type(schema: Mapping[str, Any], key: str, kind: type) -> Any:
    return value if isinstance(value := schema.get(key), kind) else kind()
