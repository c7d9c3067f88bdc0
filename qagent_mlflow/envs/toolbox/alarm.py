"""Limits the time of a tool that runs on the main thread."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

# The alarm rings again after this many seconds, in case the tool catches every exception.
_REPEAT = 1.0


class OutOfTime(BaseException):
    """Raised inside a tool that is over its limit. A tool's `except Exception` does not catch it."""


def can_use_alarm() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


@contextmanager
def alarm(seconds: float | None) -> Iterator[None]:
    """Raise OutOfTime in the block after so many seconds, even while it sleeps or waits for a socket."""

    def ring(*_: object) -> NoReturn:
        raise OutOfTime

    if seconds is None:
        yield
        return
    handler = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, _REPEAT)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
