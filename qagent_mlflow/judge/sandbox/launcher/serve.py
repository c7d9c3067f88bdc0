"""Carries out the judge's steps until the judge hangs up or dies."""

import os
import resource
import select
import shutil
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from . import BLOCK_BYTES, JURY, POLL_SECONDS, PROGRAM, SCRATCH, STREAMS, ProgramJob, dialogue, stream_name
from .confine import Confinement, adopt_orphans
from .process import Process, output_file
from .wire import Wire

_HARD_LIMITS = {
    "CPU time": [resource.RLIMIT_CPU],
    "memory": [resource.RLIMIT_AS, resource.RLIMIT_DATA],
    "file size": [resource.RLIMIT_FSIZE],
    "stack": [resource.RLIMIT_STACK],
}


def serve(judge_pid: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was terminated"))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
    os.umask(0o022)
    adopt_orphans()
    with suppress(EOFError, ConnectionError):
        Launcher(judge_pid).serve()


class Launcher:
    """Serves the judge's requests.

    Each public method is a step, and its return value is sent as the reply.
    """

    def __init__(self, judge_pid: int) -> None:
        self._judge_pid = judge_pid
        self._wire = Wire(self._read, _write)
        self._confinement = Confinement(**self._wire.receive())
        self._cleanup = ExitStack()

    def serve(self) -> None:
        with self._cleanup:
            while True:
                step, arguments = self._wire.receive()
                if (reply := getattr(self, step)(**arguments)) is not None:
                    self._wire.send(reply)

    def open(self, folder: str) -> bool:
        # Made here and not by the judge, so that it never exists without someone to remove it.
        self._folder = Path(folder)
        self._folder.mkdir(0o700)
        self._cleanup.callback(shutil.rmtree, folder)
        (self._folder / STREAMS).mkdir(0o700)
        for room in (PROGRAM, JURY):
            (self._folder / room / SCRATCH).mkdir(parents=True)
            self._confinement.assign(self._folder, room)
        return True

    def close(self) -> bool:
        self._cleanup.close()
        return True

    def add(self, name: str) -> None:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        with path.open("wb") as file:
            self._wire.receive_file(file)
        path.chmod(0o555)

    def move(self, source: str, target: str) -> None:
        path = (self._folder / source).replace(self._folder / target)
        os.chown(path, os.geteuid(), -1)
        path.chmod(0o555)

    def fetch(self, name: str, size: int | None) -> None:
        with (self._folder / name).open("rb") as file:
            self._wire.send_file(file, size)

    def run(self, job: dict[str, Any]) -> list[object]:
        room = job["room"]
        # Files and not pipes, because fast-input idioms ask for the size of standard input, or map it.
        with (
            (self._folder / stream_name(room, "stdin")).open("rb") as stdin,
            output_file(self._folder / stream_name(room, "stdout")) as stdout,
            Process(
                ProgramJob(**job), self._folder, self._confinement, stdin.fileno(), stdout.fileno()
            ) as process,
        ):
            while process.running():
                self._pause()
        return process.report()

    def converse(self, program: dict[str, Any], interactor: dict[str, Any], accepting_code: int) -> object:
        def start(job: dict[str, Any], stdin: int, stdout: int) -> Process:
            return Process(ProgramJob(**job), self._folder, self._confinement, stdin, stdout)

        return dialogue.converse(start, program, interactor, accepting_code, self._pause)

    def survey(self, argv: list[str], environment: dict[str, str]) -> str:
        environment = environment | {"TMPDIR": str(self._folder)}
        output, errors = (
            self._folder / stream_name(JURY, "stdout"),
            self._folder / stream_name(JURY, "stderr"),
        )
        streams = [
            (os.POSIX_SPAWN_OPEN, number, path, os.O_RDWR | os.O_CREAT, 0o600)
            for number, path in enumerate((os.devnull, output, errors))
        ]
        pid = os.posix_spawn(argv[0], argv, environment, file_actions=streams, setsigmask=())
        if status := os.waitpid(pid, 0)[1]:
            sys.exit(errors.read_text(errors="replace") or f"a survey ended with status {status}")
        return output.read_text()

    def hard_limits(self) -> dict[str, int]:
        finite = {
            name: {resource.getrlimit(which)[1] for which in group} - {resource.RLIM_INFINITY}
            for name, group in _HARD_LIMITS.items()
        }
        return {name: min(values) for name, values in finite.items() if values}

    def _read(self) -> bytes:
        while not self._judge_wrote_or_died(1.0):
            pass
        return os.read(0, BLOCK_BYTES) if os.getppid() == self._judge_pid else b""

    def _pause(self) -> None:
        # The judge sends nothing while it waits for a run.
        if self._judge_wrote_or_died(0):
            raise EOFError
        signal.sigtimedwait([signal.SIGCHLD], POLL_SECONDS)

    def _judge_wrote_or_died(self, timeout: float) -> bool:
        # A fork of the judge may keep the channel open after the judge's death.
        return bool(select.select([0], [], [], timeout)[0]) or os.getppid() != self._judge_pid


def _write(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]
