"""The small process that forks, confines and watches programs, so that the large one never forks.

It runs on this machine or in a container, as a top-level package. So it imports nothing of qagent,
and its own modules relatively. It imports nothing that loads `threading` or `random`, whose work after
each fork would add a fifth to the time of a quick case.
"""

from typing import Literal, NamedTuple

# A program's own pid is unknown when the seccomp filter is compiled. No real pid is this large.
OWN_PID = 0x7A9E5C31
BLOCK_BYTES = 2**18
POLL_SECONDS = 0.01
PROGRAM, JURY = "program", "jury"
SCRATCH, STREAMS = "scratch", "streams"

Stream = Literal["stdin", "stdout", "stderr"]


class ProgramJob(NamedTuple):
    """A Command and its Limits, with the room to run it in."""

    room: str
    argv: list[str]
    environment: dict[str, str]
    readable: list[str]
    listable: list[str]
    may_fork: bool
    cpu_seconds: float
    wall_seconds: float
    memory_bytes: int
    output_bytes: int


def stream_name(room: str, stream: Stream) -> str:
    return f"{STREAMS}/{room}.{stream}"


def address_space(memory_bytes: int) -> int:
    """Return the limit on address space. Contest code reserves huge arrays and stacks that it never touches.

    After setrecursionlimit(10**6), PyPy reserves 1.3 GB for each thread, and crashes if it cannot.
    """
    return 2 * int(memory_bytes) + 6 * 2**30
