"""Keeps a server's output in a file, with secrets masked."""

import contextlib
import threading
from collections import deque
from pathlib import Path

import click

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import redact

_LINES_IN_MEMORY = 5000


class ServerLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: deque[str] = deque(maxlen=_LINES_IN_MEMORY)
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("")
        except OSError as error:
            raise InputError(
                f"Cannot write the server's log {path}: {error.strerror}. Check the disk's free space and "
                "the folder's permissions."
            ) from None

    def add(self, line: str) -> None:
        line = redact(click.unstyle(line)).rstrip()
        with self._lock:
            self._lines.append(line)
        # On a full disk the output must still be read, or the server would block on its pipe.
        with contextlib.suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def lines(self) -> list[str]:
        with self._lock:
            return list(self._lines)

    def latest(self) -> str:
        return next((text for line in reversed(self.lines()) if (text := line.strip())), "")
