"""Streams test data from memory, a file or a zip archive, since one input can be 70 MB."""

import io
import lzma
import os
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

from qagent_mlflow.errors import SetupFault
from qagent_mlflow.io.text import as_text

_BLOCK = 2**18


class Blob(Protocol):
    """A piece of test data. Each `open` gives its own stream, so threads may share a blob."""

    @property
    def size(self) -> int:
        """The stored size in bytes."""

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the data. Raises SetupFault if it is missing or damaged."""

    def checksum(self) -> int:
        """Return the CRC-32. A zip archive stores one, so zipping a problem does not change its identity."""


@dataclass(frozen=True)
class BytesBlob:
    content: bytes = field(repr=False)

    @property
    def size(self) -> int:
        return len(self.content)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content)

    def checksum(self) -> int:
        return zlib.crc32(self.content)


@dataclass(frozen=True)
class FileBlob:
    path: Path
    size: int

    def open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise SetupFault(f"Cannot read {self.path}: {error.strerror}. Restore the file.") from None

    def checksum(self) -> int:
        crc = 0
        with self.open() as stream:
            while block := stream.read(_BLOCK):
                crc = zlib.crc32(block, crc)
        return crc


class _LastArchive(threading.local):
    """The zip archive that each thread used last, which it keeps open.

    Reading the index again for each case takes a fifth of a quick case's time, and an archive kept open
    for each of hundreds of problems would use up the file descriptors.
    """

    _identity: tuple[object, ...] = ()

    def opened(self, path: Path) -> zipfile.ZipFile:
        status = path.stat()
        # A fork shares the file's position with its parent.
        identity = (os.getpid(), path, status.st_ino, status.st_size, status.st_ctime_ns)
        if identity != self._identity:
            self._archive, self._identity = zipfile.ZipFile(path), identity
        return self._archive


_LAST_ARCHIVE = _LastArchive()


@dataclass(frozen=True)
class ZipBlob:
    archive: Path
    member: str
    size: int
    crc: int

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            stream = _LAST_ARCHIVE.opened(self.archive).open(self.member)
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise self._damaged(error) from None
        try:
            with stream:
                yield stream
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise self._damaged(error) from None

    def checksum(self) -> int:
        return self.crc

    def _damaged(self, error: Exception) -> SetupFault:
        return SetupFault(f"Cannot read {self.member} in {self.archive}: {error}. Get the archive again.")


@dataclass(frozen=True)
class TextBlob:
    """Another blob as UTF-8 with no byte-order mark. Bytes of an 8-bit encoding stay as they are."""

    stored: Blob
    # As DMOJ serves its data: every line, the last one too, ends in a bare line feed.
    unix_lines: bool = True

    @property
    def size(self) -> int:
        return self.stored.size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with (
            self.stored.open() as stream,
            as_text(io.BufferedReader(stream), None if self.unix_lines else "") as text,  # type: ignore[type-var]
            io.BufferedReader(_Joined(_blocks(text, self.unix_lines)), _BLOCK) as lines,
        ):
            yield lines

    def checksum(self) -> int:
        with self.stored.open() as stream:
            is_served_as_stored = as_text(io.BufferedReader(stream)).encoding == "utf-8"  # type: ignore[type-var]
        # Releases that served other encodings unchanged failed correct programs, so their runs must not pair.
        return self.stored.checksum() + (0 if is_served_as_stored else 1)


class _Joined(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._pending = self._pending or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._pending))
        buffer[:count] = self._pending[:count]
        self._pending = self._pending[count:]
        return count


def _blocks(text: io.TextIOWrapper, end_last_line: bool) -> Iterator[bytes]:
    last = "\n"
    try:
        while block := text.read(_BLOCK):
            last = block[-1]
            yield block.encode(errors="surrogateescape")
    except UnicodeError:
        raise SetupFault(
            f"A file of the problem is damaged {text.encoding.upper()} text. Save it as UTF-8."
        ) from None
    if end_last_line and last != "\n":
        yield b"\n"
