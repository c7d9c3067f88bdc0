"""Which files a program may touch."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import SCRATCH, ProgramJob
from .kernel import call

# From linux/landlock.h. The numbers of the calls are the same on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _MAKE_REG, _TRUNCATE = (1 << bit for bit in (0, 1, 2, 3, 8, 14))

_READ = _READ_FILE | _READ_DIR | _EXECUTE
_WRITE = _WRITE_FILE | _TRUNCATE
# No right to unlink or to make folders: either would hide files from the disk limit.
_SCRATCH = _READ_FILE | _READ_DIR | _MAKE_REG | _WRITE
# The kernel refuses a rule that gives a file any of a folder's rights.
_FILE_RIGHTS = _READ_FILE | _EXECUTE | _WRITE


def restrict_self(ruleset: int) -> None:
    call("syscall", _RESTRICT_SELF, ruleset, 0)


class FileRules:
    def __init__(self, handled: list[int]) -> None:
        """`handled` is all that this kernel can refuse: rights on files, rights on the network, scopes."""
        self._rights = handled[0]
        self._handled = struct.pack("3Q", *handled)

    @contextmanager
    def ruleset(self, job: ProgramJob, room: Path, streams: tuple[int, int, int]) -> Iterator[int]:
        grants: list[tuple[str | Path, int]] = [
            *((path, _READ) for path in job.readable),
            *((path, _READ_DIR) for path in job.listable),
            (room, _READ),
            (room / SCRATCH, _SCRATCH),
            ("/dev/null", _READ_FILE | _WRITE),
            ("/dev/urandom", _READ_FILE),
        ]
        ruleset = call("syscall", _CREATE_RULESET, self._handled, len(self._handled), 0)
        try:
            for path, rights in grants:
                # A cache may have been emptied since the survey.
                with suppress(FileNotFoundError):
                    descriptor = os.open(path, os.O_PATH)
                    self._allow(ruleset, descriptor, rights)
                    os.close(descriptor)
            # Programs open /dev/stdin and /dev/stdout, which lead to these files.
            for descriptor, rights in zip(streams, (_READ_FILE, _WRITE, _WRITE), strict=True):
                self._allow(ruleset, descriptor, rights)
            yield ruleset
        finally:
            os.close(ruleset)

    def _allow(self, ruleset: int, descriptor: int, rights: int) -> None:
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISFIFO(mode):
            return
        if not stat.S_ISDIR(mode):
            rights &= _FILE_RIGHTS
        call(
            "syscall",
            _ADD_RULE,
            ruleset,
            _PATH_BENEATH,
            struct.pack("=Qi", rights & self._rights, descriptor),
            0,
        )
