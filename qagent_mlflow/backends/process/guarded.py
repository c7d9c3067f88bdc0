"""A server process that runs under guard.py, with its output copied to a log."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from qagent_mlflow.backends.process.log import ServerLog
from qagent_mlflow.io import guard

GRACE_SECONDS = 30.0
_RELEASE_SECONDS = 120

logger = logging.getLogger(__name__)


class ServerProcess:
    def __init__(
        self, program: Path, arguments: Sequence[str], environment: Mapping[str, str], log: ServerLog
    ) -> None:
        self._guard = subprocess.Popen(
            # -P keeps this folder's modules from shadowing the standard library's.
            [sys.executable, "-P", guard.__file__, str(os.getpid()), str(GRACE_SECONDS), program, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            # The guard must outlive a signal that is sent to our whole process group.
            start_new_session=True,
        )
        self._copier = threading.Thread(target=self._copy_output, args=(log,), daemon=True)
        self._copier.start()

    def status(self, wait: float = 0) -> int | None:
        """Return the exit status as a shell gives it, or None if the server outlasts `wait` seconds."""
        try:
            status = self._guard.wait(wait)
        except subprocess.TimeoutExpired:
            return None
        return status if status >= 0 else 128 - status

    def peak_memory(self) -> int | None:
        """Return the sum of each server process's peak resident bytes. Only Linux records the peak."""
        try:
            processes = psutil.Process(self._guard.pid).children(recursive=True)
            statuses = [Path(f"/proc/{process.pid}/status").read_bytes() for process in processes]
        except (OSError, psutil.Error):
            return None
        peaks = (re.search(rb"^VmHWM:\s*(\d+) kB", status, re.MULTILINE) for status in statuses)
        return sum(int(found[1]) * 1024 for found in peaks if found) or None

    def stop(self) -> None:
        """Stop the server, and return once every process is gone and the log is complete."""
        try:
            self._terminate()
        except KeyboardInterrupt:
            # The guard takes a second signal as the order to kill, so this wait is short.
            self._terminate()
            raise

    def _terminate(self) -> None:
        self._guard.terminate()
        if self.status(GRACE_SECONDS + _RELEASE_SECONDS) is None:
            logger.warning(
                "The server's processes (group %d) were killed but still run, so the GPU may not be free. "
                "Check nvidia-smi.",
                self._guard.pid,
            )
            return
        if self._guard.returncode < 0:
            # The guard itself was killed, and left its work undone.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._guard.pid, signal.SIGKILL)
        self._copier.join(_RELEASE_SECONDS)

    def _copy_output(self, log: ServerLog) -> None:
        assert self._guard.stdout
        with self._guard.stdout as output:
            for line in output:
                log.add(line)
