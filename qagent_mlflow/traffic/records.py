"""Splits a JSON or JSON Lines file into records, without holding the file."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import orjson

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.json_rows import LARGEST_VALUE, BrokenJson, JsonCursor, broken_file
from qagent_mlflow.io.text import binary_kind, mebibytes, open_text
from qagent_mlflow.traffic.skips import NotACall, Unusable
from qagent_mlflow.traffic.values import looks_like_chat

# The other members of the object whose list holds a record.
Header = dict[str, Any]

# The keys under which exports keep their list of records.
_LISTS = frozenset(
    """batches conversations data items logs records requests resourceSpans results rows runs simulations
    traces""".split()
)
# An object with one of these is itself a record, whatever lists it has.
_OF_A_RECORD = frozenset(("messages", "request", "response", "traj", "history"))
# These also mark a record, but only in a list, since an export's own header may have them too.
_OF_AN_ITEM = frozenset(("request_body", "body", "inputs", "input", "trace", "spans"))
NO_OFFSET = -1
_BLANK = " \t\r\n\ufeff"
_OTHER_SUFFIXES = {".csv": "a CSV file", ".tsv": "a TSV file", ".pb": "OpenTelemetry's protobuf"}


@dataclass(slots=True)
class RawRecord:
    # Of the line if `is_line`, or else of the record in its document.
    number: int
    is_line: bool
    # A line that is not parsed yet, a parsed value, or the reason why there is neither.
    content: Any
    # In a document, it has only the members that come before the list until the whole object is read.
    header: Header
    # Of an item of a document's list, in characters. Any other record has NO_OFFSET.
    offset: int = NO_OFFSET

    @property
    def place(self) -> str:
        return f"{'line' if self.is_line else 'record'} {self.number}"

    def values(self) -> list[tuple[Any, Header]]:
        """Return the record with its header. A line or an item that holds a whole list gives its records."""
        if isinstance(self.content, Unusable):
            raise self.content
        value = _parse_line(self.content) if isinstance(self.content, str) else self.content
        if isinstance(value, list) or (_is_export(value) and (self.is_line or _OF_AN_ITEM.isdisjoint(value))):
            try:
                return [(record, header) for record, header, _ in _records(JsonCursor(json.dumps(value)))]
            except (BrokenJson, RecursionError):
                raise Unusable("is too deeply nested") from None
        return [(value, self.header)]


def raw_records(path: Path, what: str = "traffic file") -> Iterator[RawRecord]:
    """Yield the file's records. A broken line is one broken record, but a broken document is an error."""
    is_lines = _is_json_lines(path, what)
    with open_text(path, what) as file:
        if is_lines:
            for number, line in _lines(file):
                yield RawRecord(number, True, line, {})
            return
        try:
            for number, (value, header, offset) in enumerate(_records(JsonCursor(file)), 1):
                yield RawRecord(number, False, value, header, offset)
        except BrokenJson as error:
            raise broken_file(error, path) from None


def records_again(path: Path, offsets: Mapping[int, int]) -> Iterator[RawRecord]:
    """Yield some of the records that `raw_records` gave. `offsets` has their offsets by their numbers.

    A list's items come without their header.
    """
    if NO_OFFSET in offsets.values():
        last = max(offsets)
        for raw in takewhile(lambda raw: raw.number <= last, raw_records(path)):
            if raw.number in offsets:
                yield raw
        return
    with open_text(path, "traffic file") as file, suppress(BrokenJson):
        cursor = JsonCursor(file)
        for number in sorted(offsets):
            cursor.skip_to(offsets[number])
            yield RawRecord(number, False, _as_record(cursor.value()), {}, offsets[number])


def _is_json_lines(path: Path, what: str) -> bool:
    with open_text(path, what) as file:
        lines = (line for _, line in _lines(file))
        first, second = next(lines, None), next(lines, None)
    if not isinstance(first, str):
        return second is not None
    _refuse_other_files(path, what, first)
    if second is None:
        return False
    # The first line of a log may have been torn by its rotation.
    is_torn = not first.startswith("[") and str(second).startswith("{") and _is_json(str(second))
    return is_torn or _is_json(first)


def _refuse_other_files(path: Path, what: str, first_line: str) -> None:
    kind = binary_kind(first_line)
    if first_line.startswith("version https://git-lfs"):
        kind = "a Git LFS pointer"
    if not kind and not first_line.lstrip().startswith(("{", "[")):
        kind = next(filter(None, (_OTHER_SUFFIXES.get(suffix.lower()) for suffix in path.suffixes)), None)
    if kind:
        raise InputError(
            f"The {what} {path} is {kind}, which qagent does not read. Export the log as JSON or JSON "
            'Lines. In pandas, that is to_json(PATH, orient="records", lines=True).'
        )


def _lines(file: IO[str]) -> Iterator[tuple[int, str | Unusable]]:
    for number, line in enumerate(iter(lambda: file.readline(LARGEST_VALUE), ""), 1):
        if len(line) == LARGEST_VALUE and not line.endswith("\n"):
            while (rest := file.readline(LARGEST_VALUE)) and not rest.endswith("\n"):
                pass
            yield number, Unusable(f"is over the limit of {mebibytes(LARGEST_VALUE)}")
        elif text := line.lstrip("\ufeff").rstrip(_BLANK):
            yield number, text


def _parse_line(line: str) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        pass
    try:
        # Python's own logs hold NaN, which strict JSON lacks.
        return json.loads(line)
    except (ValueError, RecursionError):
        raise (Unusable if looks_like_chat(line) else NotACall)("is not complete JSON") from None


def _is_json(line: str) -> bool:
    try:
        _parse_line(line)
    except Unusable:
        return False
    return True


def _is_export(value: object) -> bool:
    if not isinstance(value, dict) or _LISTS.isdisjoint(value) or not _OF_A_RECORD.isdisjoint(value):
        return False
    return any(isinstance(value[key], list) for key in _LISTS & value.keys())


def _records(cursor: JsonCursor) -> Iterator[tuple[Any, Header, int]]:
    while start := cursor.peek():
        if start == "{":
            yield from _in_object(cursor)
        elif start == "[":
            whole: Header = {}
            yield from _in_list(cursor, whole)
            if whole:
                yield whole, {}, NO_OFFSET
        else:
            yield cursor.value(), {}, NO_OFFSET
        # A program that appends to an array may never write its brackets.
        cursor.take(",")


def _in_object(cursor: JsonCursor) -> Iterator[tuple[Any, Header, int]]:
    members: Header = {}
    has_list = False
    for key in cursor.members():
        if key in _LISTS and cursor.peek() == "[" and _OF_A_RECORD.isdisjoint(members):
            has_list = True
            yield from _in_list(cursor, members)
        else:
            members[key] = cursor.value()
    if not has_list or not _OF_A_RECORD.isdisjoint(members):
        yield members, {}, NO_OFFSET


def _in_list(cursor: JsonCursor, header: Header) -> Iterator[tuple[Any, Header, int]]:
    """A list of messages or events is one conversation, and goes into the header. Any other holds records."""
    parts: list[Any] = []
    for offset, item in cursor.items():
        if parts or _is_part_of_a_conversation(item):
            parts.append(item)
        else:
            yield _as_record(item), header, offset
    if parts:
        header["messages"] = parts


def _as_record(item: Any) -> Any:
    return {"messages": item} if isinstance(item, list) else item


def _is_part_of_a_conversation(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    return "role" in item or ("from" in item and "value" in item) or is_event(item)


def is_event(item: object) -> bool:
    """Return whether it is one of OpenHands' events, of its first application or of its SDK."""
    if not isinstance(item, dict) or "source" not in item or "timestamp" not in item:
        return False
    return "action" in item or "observation" in item or "kind" in item
