"""One submission's files and runs. A fault of the sandbox raises SetupFault."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from qagent_mlflow.episode import Verdict
from qagent_mlflow.judge.sandbox.connection import Connection
from qagent_mlflow.judge.sandbox.launcher import JURY, PROGRAM, SCRATCH, Stream, stream_name
from qagent_mlflow.judge.sandbox.limits import Command, Limits, ProcessResult

_KEPT_IN_MEMORY = 2**20


class Room:
    """One side's folder. Its commands can read its files but not change them, nor read the other room."""

    def __init__(self, connection: Connection, workspace: str, name: str) -> None:
        self._connection = connection
        self._name = name
        self.folder = f"{workspace}/{name}"

    def add(self, name: str, content: bytes | IO[bytes]) -> None:
        self._connection.upload(f"{self._name}/{name}", _as_stream(content))

    def keep(self, name: str) -> None:
        """Move a file that the last run made from the scratch folder into the room."""
        self._connection.tell("move", source=f"{self._name}/{SCRATCH}/{name}", target=f"{self._name}/{name}")

    def read(self, name: str, size: int | None = None) -> bytes:
        content = io.BytesIO()
        self._connection.download(f"{self._name}/{name}", content, size)
        return content.getvalue()

    def run(self, command: Command, limits: Limits, stdin: bytes | IO[bytes] | None = b"") -> ProcessResult:
        """Run a command. If `stdin` is None, it reads what `Workspace.hand_over` put there."""
        if stdin is not None:
            self._connection.upload(stream_name(self._name, "stdin"), _as_stream(stdin))
        return _outcome(self._connection.ask("run", job=_job(self._name, command, limits)))

    @contextmanager
    def output(self, stream: Stream, size: int | None = None) -> Iterator[IO[bytes]]:
        """Open what the last run wrote to a stream, or the first `size` bytes of it."""
        with tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY) as copy:
            self._connection.download(stream_name(self._name, stream), copy, size)
            copy.seek(0)
            yield copy


@dataclass(frozen=True)
class Dialogue:
    program: ProcessResult
    interactor: ProcessResult
    # Then its exit code is about what the program said, and owes nothing to how the program ended.
    interactor_ended_first: bool


class Workspace:
    """Two rooms: one for the program, and the jury's for checkers, interactors and answers."""

    def __init__(self, connection: Connection, folder: str) -> None:
        self._connection = connection
        self.program = Room(connection, folder, PROGRAM)
        self.jury = Room(connection, folder, JURY)

    def hand_over(self, stream: Stream, name: str | None) -> None:
        """Give the jury a stream of the program's last run: as a file, or with no name as its stdin."""
        target = f"{JURY}/{name}" if name else stream_name(JURY, "stdin")
        self._connection.tell("move", source=stream_name(PROGRAM, stream), target=target)

    def converse(
        self, program: tuple[Command, Limits], interactor: tuple[Command, Limits], accepting_code: int
    ) -> Dialogue:
        """Run both, each reading what the other writes, until the result is settled."""
        program_report, interactor_report, ended_first = self._connection.ask(
            "converse",
            program=_job(PROGRAM, *program),
            interactor=_job(JURY, *interactor),
            accepting_code=accepting_code,
        )
        return Dialogue(_outcome(program_report), _outcome(interactor_report), ended_first)


def _as_stream(content: bytes | IO[bytes]) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content


def _job(room: str, command: Command, limits: Limits) -> dict[str, object]:
    return {"room": room, **vars(command), **vars(limits), "environment": dict(command.environment)}


def _outcome(reply: list[Any]) -> ProcessResult:
    exit_code, exceeded, cpu_seconds, memory_bytes, stderr_end = reply
    verdict = Verdict(exceeded) if exceeded else None
    return ProcessResult(exit_code, verdict, cpu_seconds, memory_bytes, stderr_end.encode("latin-1"))
