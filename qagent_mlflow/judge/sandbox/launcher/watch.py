"""Measures one running program, or a compiler and its passes, against its limits."""

import os
import resource
import time
from pathlib import Path

from . import ProgramJob
from .confine import attainable

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = resource.getpagesize()
_MAX_THREADS = 256
_MAX_FILES = 256
_QUEUE_SAMPLE_SECONDS = 0.1
# Fields of /proc/PID/stat, counted from the one after the name.
_STATE, _TIMES, _THREADS, _PAGES = 0, slice(11, 15), 17, 21


class Watch:
    def __init__(self, pid: int, job: ProgramJob, scratch: Path, outputs: list[Path]) -> None:
        self._pid = pid
        self._job = job
        self._scratch = scratch
        self._outputs = outputs
        # Stay under a lower hard limit, whose SIGKILL would look like a crash.
        backstop = attainable(resource.RLIMIT_CPU, int(job.cpu_seconds) + 2)
        self._cpu_limit = min(job.cpu_seconds, backstop - 0.1)
        self._output_limit = attainable(resource.RLIMIT_FSIZE, int(job.output_bytes) + 1) - 1
        self._started = self._sampled = time.monotonic()
        self._cpu_seconds = 0.0
        self._queued: dict[int, float] = {}

    @property
    def busy_seconds(self) -> float:
        """How long it has run or waited for a core, and so kept a partner waiting."""
        return self._cpu_seconds + sum(self._queued.values())

    def asleep(self) -> bool:
        return _status(self._pid)[_STATE] == b"S"

    def exceeded_so_far(self, excused_seconds: float) -> str | None:
        family = _family(self._pid) if self._job.may_fork else [self._pid]
        statuses = list(filter(None, map(_status, family)))
        if sum(int(status[_THREADS]) for status in statuses) > _MAX_THREADS:
            return "MLE"
        self._cpu_seconds = sum(sum(map(int, status[_TIMES])) for status in statuses) / _TICKS_PER_SECOND
        memory_bytes = sum(int(status[_PAGES]) for status in statuses) * _PAGE_BYTES
        late = self._out_of_wall_time(family, excused_seconds)
        return self.exceeded(self._cpu_seconds, memory_bytes) or ("TLE" if late else None)

    def exceeded(self, cpu_seconds: float, memory_bytes: int) -> str | None:
        if memory_bytes > self._job.memory_bytes:
            return "MLE"
        if self._wrote_too_much():
            return "OLE"
        return "TLE" if cpu_seconds > self._cpu_limit else None

    def _wrote_too_much(self) -> bool:
        if any(output.stat().st_size > self._output_limit for output in self._outputs):
            return True
        # A program can neither unlink files nor make folders, so this listing misses nothing.
        sizes = [entry.stat().st_size for entry in os.scandir(self._scratch)]
        return len(sizes) > _MAX_FILES or sum(sizes) > self._output_limit

    def _out_of_wall_time(self, family: list[int], excused_seconds: float) -> bool:
        """Return whether the wall time has run out.

        Waiting for a core is the host's fault, and does not count.
        """
        now = time.monotonic()
        overrun = now - self._started - excused_seconds - self._job.wall_seconds
        if overrun > sum(self._queued.values()) or now - self._sampled > _QUEUE_SAMPLE_SECONDS:
            self._sampled = now
            for pid in family:
                self._queued[pid] = max(self._queued.get(pid, 0.0), _queued_seconds(pid))
        return overrun > sum(self._queued.values())


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        # The process or thread has ended, or the kernel keeps no such statistics.
        return b""


def _status(pid: int) -> list[bytes]:
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _family(pid: int) -> list[int]:
    children = map(int, _read(f"/proc/{pid}/task/{pid}/children").split())
    return [pid, *(member for child in children for member in _family(child))]


def _queued_seconds(pid: int) -> float:
    try:
        threads = [_read(f"{thread.path}/schedstat").split() for thread in os.scandir(f"/proc/{pid}/task")]
    except OSError:
        return 0.0
    return max((int(fields[1]) for fields in threads if fields), default=0) / 1e9
