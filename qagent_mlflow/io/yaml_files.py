"""The one YAML loader for users' files. Text stays text in it.

YAML's own guesses would read `14:30` as 870, `02134` as 1116 and `no` as False. Here every value without
quotes is text, and the code that knows what a field holds converts it. Only an empty value, `null` and `~`
are None.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import yaml

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.text import LARGEST_FILE, mebibytes

_UNQUOTED, _TEXT, _MERGE = "!unquoted", "tag:yaml.org,2002:str", "tag:yaml.org,2002:merge"
_KEPT_TAGS = (_MERGE, "tag:yaml.org,2002:null")
# Written out, each value takes at least a separator and a space.
_CHARACTERS_PER_NODE = 2


class Unquoted(str):
    """A value that was written without quotes, so that its writer may have meant a number or a boolean."""

    line: int

    @classmethod
    def of(cls, node: yaml.Node) -> Self:
        value = cls(node.value)
        value.line = node.start_mark.line + 1
        return value


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return _UNQUOTED if kind is yaml.ScalarNode and implicit[0] and tag not in _KEPT_TAGS else tag


_Loader.add_constructor(_UNQUOTED, lambda loader, node: Unquoted.of(node))


def load_yaml(
    text: str, path: Path, *, largest: int = LARGEST_FILE, key_name: Callable[[str], str] = str
) -> Any:
    """Parse the text of the file at `path`. Raises InputError, which names the line.

    A repeated key is refused, and so are aliases that expand to more than `largest` characters. `key_name`
    gives each key its normal form, in which repeats are looked for.
    """
    root = yaml_nodes(text, path, largest=largest, key_name=key_name)
    with _yaml_errors(path):
        return _Loader("").construct_document(root) if root else None


def yaml_nodes(
    text: str, path: Path, *, largest: int = LARGEST_FILE, key_name: Callable[[str], str] = str
) -> yaml.Node | None:
    """Do the same as `load_yaml`, but return the nodes, each of which knows its line."""
    sizes: dict[int, int] = {}

    def expanded_size(node: yaml.Node) -> int:
        if id(node) not in sizes:
            # An alias inside its own anchor finds this size, since it would expand without end.
            sizes[id(node)] = largest + 1
            if isinstance(node, yaml.ScalarNode):
                content = len(node.value)
            elif isinstance(node, yaml.MappingNode):
                _normalize_keys(node, path, key_name)
                content = sum(expanded_size(child) for pair in node.value for child in pair)
            else:
                content = sum(map(expanded_size, node.value))
            sizes[id(node)] = content + _CHARACTERS_PER_NODE
        return sizes[id(node)]

    with _yaml_errors(path):
        root: yaml.Node | None = yaml.compose(text, _Loader)
        if root and expanded_size(root) > largest and "*" in text:
            raise InputError(
                f"The aliases in {path} expand to more than the limit of {mebibytes(largest)}. "
                "Remove the aliases that repeat each other."
            )
    return root


def _normalize_keys(mapping: yaml.MappingNode, path: Path, key_name: Callable[[str], str]) -> None:
    """Make each key plain text in its normal form, and refuse one that is given twice."""
    lines: dict[str, int] = {}
    for position, (key, value) in enumerate(mapping.value):
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            name, line = key_name(key.value), key.start_mark.line + 1
            if name in lines:
                raise InputError(
                    f"Line {line} of {path}: {name} is given twice, first on line {lines[name]}. "
                    "Remove one, or put `- ` in front of it if a new item of a list begins there."
                )
            lines[name] = line
            mapping.value[position] = yaml.ScalarNode(_TEXT, name, key.start_mark, key.end_mark), value


@contextmanager
def _yaml_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"Line {mark.line + 1} of {path}" if mark else str(path)
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        advice = "Check the indentation, and put text that holds `: `, `#` or brackets in single quotes."
        if mark and ":\N{NO-BREAK SPACE}" in (mark.buffer or ""):
            advice = "A colon in the file is followed by a no-break space. Type a plain space there."
        elif problem.startswith("found character '\\t'"):
            advice = "YAML allows no tab there. Use spaces instead."
        elif mark and (mark.buffer or "").startswith("```", mark.pointer):
            advice = "That line is a Markdown code fence. Remove it, and the one that closes it."
        raise InputError(f"{place} is not valid YAML: {problem}. {advice}") from None
