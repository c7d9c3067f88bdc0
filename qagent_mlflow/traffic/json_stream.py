"""The records of a JSON or JSON Lines file, read without holding the file."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import orjson

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.text import mebibytes, open_text
from qagent_mlflow.traffic.conversation import Unusable

# In characters. It is several times the text that the longest contexts hold.
LARGEST_RECORD = 2**25
_CHUNK = 2**20
# The keys under which exports keep their list of records.
_LISTS = frozenset(
    """batches conversations data items logs records requests resourceSpans results rows simulations
    traces""".split()
)
# An object with one of these is itself a record, whatever lists it has.
_OF_A_RECORD = frozenset(("messages", "request", "response", "traj", "history"))
# These also mark a record, but only in a list, since an export's own header may have them too.
_OF_AN_ITEM = frozenset(("request_body", "body", "inputs", "input", "trace", "spans"))
# Files that were joined with `cat` keep each part's byte-order mark.
_BLANK = " \t\r\n\ufeff"
_CONTENT = re.compile(f"[^{_BLANK},:]")
_DECODER = json.JSONDecoder()
_WHAT = "traffic file"


@dataclass(slots=True)
class RawRecord:
    # For messages, such as "line 3".
    place: str
    # A line that is not parsed yet, a parsed value, or the reason why there is neither.
    content: Any
    # The other members of the object whose list holds this record.
    header: dict[str, Any] = field(default_factory=dict)

    def values(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield the record with its header. A line that holds a whole list yields each item."""
        if isinstance(self.content, Unusable):
            raise self.content
        if not isinstance(self.content, str):
            # An array may hold whole exports, as after `jq -s` or paging through an API.
            if _is_export(self.content) and not _OF_AN_ITEM & self.content.keys():
                yield from _Document(io.StringIO(json.dumps(self.content))).records()
            else:
                yield self.content, self.header
            return
        value = _parse_line(self.content)
        if isinstance(value, dict) and not _is_export(value):
            yield value, self.header
        else:
            yield from _Document(io.StringIO(self.content)).records()


def _is_export(value: object) -> bool:
    return (
        isinstance(value, dict)
        and not _OF_A_RECORD & value.keys()
        and any(isinstance(value[key], list) for key in _LISTS & value.keys())
    )


def raw_records(path: Path) -> Iterator[RawRecord]:
    """Yield the file's records. A broken line is one broken record, but a broken document is an error."""
    is_lines = _is_json_lines(path)
    with open_text(path, _WHAT) as file:
        if is_lines:
            yield from (RawRecord(f"line {number}", line) for number, line in _lines(file))
            return
        number = 0
        try:
            for number, (value, header) in enumerate(_Document(file).records(), 1):
                yield RawRecord(f"record {number}", value, header)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deeply nested or too long a number").removesuffix(" at")
            raise InputError(
                f"The {_WHAT} {path} is not complete JSON or JSON Lines from record {number + 1} on "
                f"({cause}). If it was cut off, export it again."
            ) from None


def _is_json_lines(path: Path) -> bool:
    with open_text(path, _WHAT) as file:
        lines = (line for _, line in _lines(file))
        first, second = next(lines, None), next(lines, None)
    if not isinstance(first, str) or second is None:
        return second is not None
    # The first line of a log may have been torn by its rotation.
    is_torn = not first.startswith("[") and str(second).startswith("{") and _is_json(str(second))
    return is_torn or _is_json(first)


def _lines(file: IO[str]) -> Iterator[tuple[int, str | Unusable]]:
    for number, line in enumerate(iter(lambda: file.readline(LARGEST_RECORD), ""), 1):
        if len(line) == LARGEST_RECORD and not line.endswith("\n"):
            while (rest := file.readline(_CHUNK)) and not rest.endswith("\n"):
                pass
            yield number, Unusable(f"is over the limit of {mebibytes(LARGEST_RECORD)}")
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
        raise Unusable("is not complete JSON") from None


def _is_json(line: str) -> bool:
    try:
        _parse_line(line)
    except Unusable:
        return False
    return True


class _Document:
    """Walks into the lists of a JSON document, and parses one item at a time."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._text = ""
        self._at = 0

    def records(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        while start := self._peek():
            if start == "{":
                yield from self._object()
            elif start == "[":
                yield from self._list({})
            else:
                yield self._value(), {}

    def _object(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        members: dict[str, Any] = {}
        has_list = False
        for key in self._until("}"):
            if str(key) in _LISTS and self._peek() == "[" and not _OF_A_RECORD & members.keys():
                has_list = True
                yield from self._list(members)
            else:
                members[str(key)] = self._value()
        if not has_list or _OF_A_RECORD & members.keys():
            yield members, {}

    def _list(self, header: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """A list of messages is one conversation, and any other list holds records."""
        messages: list[Any] = []
        for item in self._until("]"):
            if messages or (isinstance(item, dict) and "role" in item):
                messages.append(item)
            else:
                yield ({"messages": item} if isinstance(item, list) else item), header
        if messages:
            yield {"messages": messages}, header

    def _until(self, closing: str) -> Iterator[Any]:
        self._at += 1
        while self._peek() != closing:
            yield self._value()
        self._at += 1

    def _peek(self) -> str:
        """Return the next character that is no separator, or "" at the file's end."""
        while not (found := _CONTENT.search(self._text, self._at)):
            self._text, self._at = self._file.read(_CHUNK), 0
            if not self._text:
                return ""
        self._at = found.start()
        return found[0]

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if not self._read_more():
                    raise
            else:
                # A number may go on in the next chunk.
                if len(self._text) - end > 2 or not self._read_more():
                    self._at = end
                    return value

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        more = self._file.read(max(held, _CHUNK)) if held < LARGEST_RECORD else ""
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
