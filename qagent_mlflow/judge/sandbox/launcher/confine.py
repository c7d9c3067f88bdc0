"""What a forked child does to itself before it becomes the program."""

import ctypes
import importlib
import os
import resource
import struct
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from . import JURY, OWN_PID, PROGRAM, SCRATCH, ProgramJob, address_space
from .kernel import call
from .landlock import FileRules, restrict_self
from .syscalls import compile_filters

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
_SECCOMP_MODE_FILTER = 2
_BPF_INSTRUCTION_BYTES = 8
_ADDR_NO_RANDOMIZE = 0x40000
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 1 << 1, 1 << 2
_SIGKILL = 9
_OPEN_FILES = 64
_USERS = {PROGRAM: 60001, JURY: 60002}
_Words = ctypes.c_uint32 * 6


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_char_p))


class Confinement:
    """Keeps the rooms apart with Landlock. In a container, which may lack it, each room has its own user."""

    def __init__(self, landlock: list[int] | None, filters: list[str] | None) -> None:
        self._landlock = FileRules(landlock) if landlock else None
        # A container's processor may differ from the judge's, so it compiles its own filters.
        filters = filters or compile_filters(importlib.import_module("seccomp"))
        self._strict, self._forking = map(bytes.fromhex, filters)

    def assign(self, workspace: Path, room: str) -> None:
        if not self._landlock:
            workspace.chmod(0o711)
            for folder, mode in ((workspace / room, 0o750), (workspace / room / SCRATCH, 0o770)):
                os.chown(folder, -1, _USERS[room])
                folder.chmod(mode)

    def ruleset(
        self, job: ProgramJob, room: Path, streams: tuple[int, int, int]
    ) -> AbstractContextManager[int | None]:
        return self._landlock.ruleset(job, room, streams) if self._landlock else nullcontext()

    def enter(self, job: ProgramJob, ruleset: int | None) -> None:
        # Hashes of addresses then repeat from run to run. Containers may refuse this, at no risk.
        with suppress(OSError):
            call("personality", _ADDR_NO_RANDOMIZE)
        call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if ruleset is None:
            os.setgroups([])
            os.setgid(_USERS[job.room])
            os.setuid(_USERS[job.room])
        else:
            _drop_capabilities()
            restrict_self(ruleset)
        _load_filter(self._forking if job.may_fork else self._strict)


def adopt_orphans() -> None:
    """Become the parent of orphans, so that the launcher can wait for a killed compiler's children."""
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def attainable(which: int, wanted: int) -> int:
    """Return `wanted`, or the hard limit that we inherited if that is lower."""
    hard = resource.getrlimit(which)[1]
    return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)


def die_with(parent: int) -> None:
    call("prctl", _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        raise OSError("the launcher is gone")


def limit_resources(job: ProgramJob) -> None:
    """Set the kernel's limits as a backstop. The watcher holds a program to the exact limits."""
    for which, wanted in (
        (resource.RLIMIT_CPU, int(job.cpu_seconds) + 2),
        (resource.RLIMIT_AS, job.memory_bytes + 2**30 if job.may_fork else address_space(job.memory_bytes)),
        # The extra byte tells a full output from one that was cut off.
        (resource.RLIMIT_FSIZE, job.output_bytes + 1),
        (resource.RLIMIT_NOFILE, _OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        value = attainable(which, int(wanted))
        resource.setrlimit(which, (value, value))
    for which in (resource.RLIMIT_STACK, resource.RLIMIT_DATA):
        hard = resource.getrlimit(which)[1]
        resource.setrlimit(which, (hard, hard))


def _load_filter(syscall_filter: bytes) -> None:
    code = syscall_filter.replace(struct.pack("I", OWN_PID), struct.pack("I", os.getpid()))
    call(
        "prctl",
        _PR_SET_SECCOMP,
        _SECCOMP_MODE_FILTER,
        ctypes.byref(_Filter(len(code) // _BPF_INSTRUCTION_BYTES, code)),
        0,
        0,
    )


def _drop_capabilities() -> None:
    header = _Words(_CAPABILITY_VERSION_3, 0)
    held = _Words()
    call("capget", header, held)
    # Root may need these to reach a Python in another user's home. They do not override Landlock.
    kept = held[0] & (_CAP_DAC_OVERRIDE | _CAP_DAC_READ_SEARCH)
    wanted = _Words(kept, kept)
    call("capset", header, wanted)
