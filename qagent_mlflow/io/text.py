"""Reads users' text files, however they were saved, within size limits."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from xopen import xopen

from qagent_mlflow.errors import InputError

# In characters, after gzip. A file that is read line by line may have any number of lines.
LARGEST_FILE = 2**30
LONGEST_LINE = 2**28
_CHUNK = 2**22
# By how they begin, the files that people keep data in and that no change of encoding makes text.
_BINARY_FILES = {
    "PAR1": "a Parquet file",
    "ARROW1": "an Arrow file",
    "SQLite format 3": "a SQLite database",
    "PK\x03\x04": "a ZIP archive or an Office document",
    "%PDF-": "a PDF document",
}


def read_text(path: Path, what: str, largest: int | None = None) -> str:
    """A user's text file with "\\n" line ends, whatever its byte-order mark, line ends or gzip.

    `what` names the file's role in error messages, as in "config file".
    """
    largest = largest or LARGEST_FILE
    chunks: list[str] = []
    with open_text(path, what) as file:
        size, lines = path.stat().st_size, 1
        while size <= largest and (chunk := file.read(_CHUNK)):
            chunks.append(_checked(chunk, lines, path, what))
            size, lines = max(size, sum(map(len, chunks))), lines + chunk.count("\n")
    if size > largest:
        raise InputError(
            f"The {what} {path} is over the limit of {mebibytes(largest)}. Check the path, or split the file."
        )
    return "".join(chunks)


def read_lines(path: Path, what: str) -> Iterator[str]:
    """As `read_text`, one line at a time. Only the last can lack its "\\n"."""
    with open_text(path, what) as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise InputError(
                    f"Line {number} of the {what} {path} is over the limit of {mebibytes(LONGEST_LINE)}. "
                    "Check the path, or remove that line."
                )
            # Files that were joined with `cat` keep each part's byte-order mark.
            if text := _checked(line, number, path, what).removeprefix("\ufeff"):
                yield text


def counted(count: int, noun: str) -> str:
    """Return the count with its noun, as in "1 GPU" or "2 GPUs"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.4g} MiB"


def starts_with(path: Path, prefix: str, what: str) -> bool:
    """Return whether the file's text begins with `prefix`, without reading the rest of it."""
    with open_text(path, what) as file:
        return file.read(len(prefix)) == prefix


@contextmanager
def open_text(path: Path, what: str) -> Iterator[io.TextIOWrapper]:
    """Open a user's file as text. Bytes that are not UTF-8 come as lone surrogates."""
    try:
        # xopen is given a file with no name, so that the content decides the compression and not the suffix.
        with os.fdopen(os.open(path, os.O_RDONLY), "rb") as file, xopen(file, "rb", threads=0) as data:
            yield as_text(data)
    except FileNotFoundError:
        raise InputError(f"The {what} {path} does not exist. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None
    except InputError:
        raise
    # Each compression library has errors of its own for a damaged file.
    except Exception as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the {what} {path}: {reason}.") from None


def as_text(data: IO[bytes], newline: str | None = None) -> io.TextIOWrapper:
    """Decode a stream that has `peek`. `newline` means what it does to `open`."""
    encoding = json.detect_encoding(data.peek(4)[:4])  # type: ignore[attr-defined]
    # Bad UTF-8 is let through as surrogates, so that the refusal can name its line.
    errors = "surrogateescape" if encoding.startswith("utf-8") else "strict"
    return io.TextIOWrapper(data, encoding, errors, newline)


def binary_kind(start: str) -> str | None:
    """Name the kind of binary file that begins in this way, as in "a Parquet file"."""
    return next((kind for mark, kind in _BINARY_FILES.items() if start.startswith(mark)), None)


def _checked(text: str, first_line: int, path: Path, what: str) -> str:
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        line = first_line + text.count("\n", 0, error.start)
        problem = f"is not UTF-8 text (line {line})"
    else:
        if "\0" not in text:
            return text
        problem = "holds NUL bytes, so it is not UTF-8 text"
    if kind := binary_kind(text):
        raise InputError(
            f"The {what} {path} is {kind}, which qagent does not read. Export its content to a text file, "
            "such as JSON Lines for a table."
        )
    raise InputError(f"The {what} {path} {problem}. Save it as UTF-8.")
