"""The parent's side of a worker process."""

import asyncio
import atexit
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qagent_mlflow.errors import SetupFault


class Worker:
    """A process that answers one request at a time.

    It starts on the first, and restarts if it has died.
    """

    def __init__(self, title: str, module: str, variables: Mapping[str, str]) -> None:
        """`module` calls `serve` when it is run, with these environment `variables`."""
        self._title = title
        self._module = module
        self._variables = variables
        self._thread = ThreadPoolExecutor(1, title)
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    async def ask(self, method: str, **arguments: Any) -> Any:
        """Call a method of what the process serves. Raises SetupFault."""
        return await asyncio.wrap_future(self._thread.submit(self._exchange, method, arguments))

    def ask_blocking(self, method: str, **arguments: Any) -> Any:
        return self._thread.submit(self._exchange, method, arguments).result()

    def _exchange(self, method: str, arguments: dict[str, Any]) -> Any:
        process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
            process.stdin.flush()
            answer = json.loads(process.stdout.readline())
        except (OSError, ValueError):
            self._stop()
            raise SetupFault(f"{self._title}'s process ended with code {process.returncode}") from None
        if "fault" in answer:
            raise SetupFault(f"{self._title} failed: {answer['fault']}")
        return answer["result"]

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving the block closes the pipes, and one may be broken.
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        return subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": path, **self._variables},
            # Ctrl-C is the parent's to handle. The worker ends when its input does.
            start_new_session=True,
        )
