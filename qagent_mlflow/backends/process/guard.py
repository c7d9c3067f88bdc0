"""Runs a command, and kills all its descendants when it ends or when the process that started it is gone.

A process that is killed with SIGKILL cannot clean up, and the server's workers would keep the GPU. So this
runs as a program of its own, in its own session:  python guard.py OWNER_PID GRACE_SECONDS COMMAND...
The first SIGTERM stops the command gently, the second at once. It exits only when no descendant is left.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.05


def guard(owner: int, grace: float, command: list[str]) -> int:
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    if sys.platform == "linux":
        # Orphaned workers become our children, so they can be found even if they left the process group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    server = subprocess.Popen(command)
    while server.poll() is None and not stops and os.getppid() == owner:
        time.sleep(_POLL_SECONDS)

    # The server goes first and alone, because it frees its workers' shared memory as it stops them.
    server.terminate()
    deadline = time.monotonic() + grace
    while server.poll() is None and time.monotonic() < deadline and len(stops) < 2:
        time.sleep(_POLL_SECONDS)
    server.kill()
    status = server.wait()

    while workers := psutil.Process().children(recursive=True):
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
        psutil.wait_procs(workers, timeout=1)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(guard(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
