"""Stops a child run when its sweep is gone, since a sweep that is killed cannot stop its children."""

import os
import signal
import threading
import time

OWNER_VARIABLE = "QAGENT_OWNER_PID"
_POLL_SECONDS = 0.2


def stop_with_owner() -> None:
    if owner := os.environ.pop(OWNER_VARIABLE, None):
        threading.Thread(target=_watch, args=(int(owner),), daemon=True).start()


def _watch(owner: int) -> None:
    import psutil

    # A shell may stand between the two, so being its child is not enough to go by.
    while any(each.pid == owner for each in psutil.Process().parents()):
        time.sleep(_POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
