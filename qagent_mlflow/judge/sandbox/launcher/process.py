"""One confined run, from fork to report."""

import errno
import os
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn, Self

from . import BLOCK_BYTES, JURY, SCRATCH, ProgramJob, stream_name
from .confine import Confinement, die_with, limit_resources
from .watch import Watch

_STDERR_END_BYTES = 2**12


def output_file(path: Path) -> IO[bytes]:
    # Truncating would make ext4 write the old content to disk first.
    path.unlink(missing_ok=True)
    file = path.open("wb")
    # A room's user must be able to open /dev/stdout. Nobody can reach this file by its name.
    path.chmod(0o622)
    return file


class Process:
    """A confined process. Leaving its `with` block ends it."""

    def __init__(
        self, job: ProgramJob, workspace: Path, confinement: Confinement, stdin: int, stdout: int
    ) -> None:
        self._scratch = workspace / job.room / SCRATCH
        self._stderr = workspace / stream_name(job.room, "stderr")
        self._exceeded: str | None = None
        self._exit_code: int | None = None
        for leftover in self._scratch.iterdir():
            leftover.unlink()
        with output_file(self._stderr) as stderr:
            self._pid = self._start(job, confinement, (stdin, stdout, stderr.fileno()))
        outputs = [self._stderr]
        if stat.S_ISREG(os.fstat(stdout).st_mode):
            outputs.append(workspace / stream_name(job.room, "stdout"))
        self.watch = Watch(self._pid, job, self._scratch, outputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def running(self, excused_seconds: float = 0) -> bool:
        """Return False once the process has ended, or has been stopped at a limit."""
        if self._exit_code is None:
            ended = os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            self._exceeded = None if ended else self.watch.exceeded_so_far(excused_seconds)
            if ended or self._exceeded:
                self._stop()
        return self._exit_code is None

    def ended_with(self, exit_code: int) -> bool:
        return self._exit_code == exit_code and not self._exceeded

    def report(self) -> list[object]:
        disk = os.statvfs(self._scratch)
        if not (disk.f_bavail if os.geteuid() else disk.f_bfree) and disk.f_blocks:
            # Its output may be cut short, through no fault of its own.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._scratch))
        with self._stderr.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _STDERR_END_BYTES))
            stderr_end = file.read().decode("latin-1")
        return [self._exit_code, self._exceeded, self._cpu_seconds, self._memory_bytes, stderr_end]

    def _stop(self) -> None:
        if self._exit_code is not None:
            return
        os.killpg(self._pid, signal.SIGKILL)
        _, status, usage = os.wait4(self._pid, 0)
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-self._pid, 0)
        self._exit_code = os.waitstatus_to_exitcode(status)
        self._cpu_seconds, self._memory_bytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
        self._exceeded = self._exceeded or self.watch.exceeded(self._cpu_seconds, self._memory_bytes)

    def _start(self, job: ProgramJob, confinement: Confinement, streams: tuple[int, int, int]) -> int:
        launcher_pid = os.getpid()
        # This pipe closes on exec, so the program has no way to report a fault of its own making.
        faults, report = os.pipe()
        with confinement.ruleset(job, self._scratch.parent, streams) as ruleset:
            if (pid := os.fork()) == 0:
                try:
                    die_with(launcher_pid)
                    self._become(job, confinement, streams, ruleset)
                except BaseException as error:
                    os.write(report, f"cannot start {job.argv[0]}: {error}".encode(errors="replace"))
                finally:
                    os._exit(1)
        os.close(report)
        fault = os.read(faults, BLOCK_BYTES)
        os.close(faults)
        if fault:
            os.waitpid(pid, 0)
            sys.exit(fault.decode())
        return pid

    def _become(
        self, job: ProgramJob, confinement: Confinement, streams: tuple[int, int, int], ruleset: int | None
    ) -> NoReturn:
        os.setpgid(0, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        # An interactor must live to give its verdict on a program that has stopped listening.
        signal.signal(signal.SIGPIPE, signal.SIG_IGN if job.room == JURY else signal.SIG_DFL)
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        os.chdir(self._scratch)
        limit_resources(job)
        confinement.enter(job, ruleset)
        os.execve(job.argv[0], job.argv, job.environment)
