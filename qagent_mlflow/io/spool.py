"""A list of records that moves to disk as it grows, so that a run of any size fits in memory."""

import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator, Sequence
from operator import eq
from typing import IO, TypeVar, overload

import orjson
from pydantic import BaseModel

from qagent_mlflow.errors import RunError

# Of JSON text. As objects it takes about six times as much.
HELD_CHARACTERS = 2**18

R = TypeVar("R", bound=BaseModel)


class Spool(Sequence[R]):
    """A list whose first records stay in memory.

    Later ones are parsed at each access, so read it in one pass.
    """

    def __init__(self, kind: type[R]) -> None:
        self._kind = kind
        self._held: list[R] = []
        self._characters = 0
        self._file: IO[bytes] | None = None
        self._offsets = [0]
        self._lock = threading.Lock()

    def append(self, record: R, text: str) -> None:
        """Add a record. `text` is its JSON."""
        self._characters += len(text)
        if self._characters <= HELD_CHARACTERS:
            self._held.append(record)
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            with self._lock:
                self._file.seek(self._offsets[-1])
                written = self._file.write(zlib.compress(text.encode(), 1))
                self._file.flush()
        except OSError as error:
            raise RunError(
                f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        self._offsets.append(self._offsets[-1] + written)

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> list[R]: ...
    def __getitem__(self, index: int | slice) -> R | list[R]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        position = range(len(self))[index] - len(self._held)
        if position < 0 or self._file is None:
            return self._held[position]
        start, end = self._offsets[position : position + 2]
        with self._lock:
            self._file.seek(start)
            data = self._file.read(end - start)
        return self._kind.model_validate(orjson.loads(zlib.decompress(data)))

    def __iter__(self) -> Iterator[R]:
        yield from self._held
        yield from (self[index] for index in range(len(self._held), len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))

    def __reduce__(self) -> tuple[object, ...]:
        return list, (list(self),)
