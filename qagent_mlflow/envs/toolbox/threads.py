"""Runs a team's tool away from the agent loop, so that a slow or hanging one holds up no other episode."""

import asyncio
import ctypes
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")
# A coroutine is cancelled this many seconds after its limit, so that its caller sees a timeout and no crash.
_GRACE = 1.0


class ToolThread(Generic[T]):
    """One call on a thread of its own. A pool's thread would keep the process from exiting if it hung."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.future: Future[T] = Future()
        # A future that is running cannot be cancelled by a waiter that gives up.
        self.future.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self.future.set_result(work())
        except BaseException as error:
            self.future.set_exception(error)

    def interrupt(self) -> None:
        """End a busy loop, which would slow down the rest of the run. A blocked thread ends when it wakes."""
        if not self.future.done():
            identity = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, ctypes.py_object(SystemExit))


class ToolLoop:
    """The event loop of all async tools. They may share a client or a lock, which belongs to one loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def finish(self, work: Awaitable[T], seconds: float | None) -> T:
        """Block until the awaitable is done. It is cancelled once it has run past the limit."""

        async def limited() -> T:
            try:
                async with asyncio.timeout(seconds and seconds + _GRACE):
                    return await work
            except SystemExit as error:
                raise RuntimeError(f"it called exit({error.code!r})") from error

        return asyncio.run_coroutine_threadsafe(limited(), self._running(seconds)).result()

    def _running(self, seconds: float | None) -> asyncio.AbstractEventLoop:
        """Return the loop, or a new one if a tool that hangs without awaiting has stopped it."""
        loop = self._loop
        if loop and wait([asyncio.run_coroutine_threadsafe(_ping(), loop)], seconds and seconds / 2).done:
            return loop
        with self._lock:
            if self._loop is loop or self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
            return self._loop


async def _ping() -> None:
    pass


TOOL_LOOP = ToolLoop()
