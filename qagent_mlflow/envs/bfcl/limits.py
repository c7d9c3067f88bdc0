"""Runs a function in a forked process with little time and memory, since a model chooses its arguments."""

import json
import os
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any

# CPU time, so that a busy machine does not change a result.
CPU_SECONDS = 2
MEMORY_BYTES = 512 * 2**20


class OverLimit(Exception):
    """The function needed too much time or memory."""


def restart_clock() -> None:
    """Give the forked process its whole time again. The timer's signal ends it, even inside C code."""
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)


def run_limited(function: Callable[[], object]) -> Any:
    """Return the function's JSON result. Whatever it changes is lost with its process."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(writer, "w") as answer:
                answer.write(_answer(function))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        text = answer.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGVTALRM:
        raise OverLimit(f"took more than {CPU_SECONDS} seconds")
    if code or not text:
        raise ChildProcessError(f"a forked process ended with code {code} and no answer")
    outcome, value = json.loads(text)
    if outcome == "memory":
        raise OverLimit(f"needed more than {MEMORY_BYTES // 2**20} MiB of memory")
    if outcome == "error":
        raise RuntimeError(value)
    return value


def _answer(function: Callable[[], object]) -> str:
    try:
        # macOS refuses a limit on the address space.
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        restart_clock()
        return json.dumps(["result", function()])
    except MemoryError:
        return json.dumps(["memory", None])
    except Exception as error:
        return json.dumps(["error", f"{type(error).__name__}: {error}"])
