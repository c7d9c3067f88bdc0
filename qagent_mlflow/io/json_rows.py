"""The rows of others' JSON files: one on each line, several lines each, or all in one array."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qagent_mlflow.errors import InputError

# Files that were joined with `cat` keep each part's byte-order mark.
_CONTENT = re.compile(r"[^\s\ufeff]")
_OPENING = re.compile(r"[\[{][ \t]*\n")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class JsonRow:
    # For error messages, as in "Line 3 of results.jsonl".
    where: str
    value: Any


def json_rows(text: str, path: Path) -> Iterator[JsonRow]:
    """Yield the rows one at a time, so that the first shows the format even if a later one is broken."""
    line, counted, end = 1, 0, 0
    while found := _CONTENT.search(text, end):
        start = found.start()
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A row that was cut short is noticed only on the next line.
            at = error.lineno if text[start] == "[" or _OPENING.match(text, start) else line
            raise InputError(
                f"Line {at} of {path} is not complete JSON ({error.msg.removesuffix(' at')}). "
                "Correct that line: JSON allows no comments, and no comma after the last item. "
                "If the file was cut off, get it again."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"Line {line} of {path} is too deeply nested, or holds a number that is too long. Remove "
                "that line."
            ) from None
        if isinstance(value, list):
            yield from (JsonRow(f"Row {number} of {path}", item) for number, item in enumerate(value, 1))
        else:
            yield JsonRow(f"Line {line} of {path}", value)
