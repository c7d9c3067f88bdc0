"""tau2 in processes of its own.

Threads would not do: building and scoring hold the interpreter for up to a second. And importing tau2
loads any .env file that it finds into the process, where a key could then reach the wrong server.
"""

import asyncio
import atexit
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qagent_mlflow.errors import SetupFault


class Worker:
    """A tau2 process that answers one request at a time.

    It starts on the first, and restarts if it has died.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "tau2")
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    async def ask(self, method: str, **arguments: Any) -> Any:
        """Call a method of `Bench`. Raises SetupFault."""
        return await asyncio.wrap_future(self._thread.submit(self._exchange, method, arguments))

    def ask_blocking(self, method: str, **arguments: Any) -> Any:
        return self._thread.submit(self._exchange, method, arguments).result()

    def _exchange(self, method: str, arguments: dict[str, Any]) -> Any:
        process = self._process = self._process or _start()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
            process.stdin.flush()
            answer = json.loads(process.stdout.readline())
        except (OSError, ValueError):
            self._stop()
            raise SetupFault(f"tau2's process ended with code {process.returncode}") from None
        if "fault" in answer:
            raise SetupFault(f"tau2 failed: {answer['fault']}")
        return answer["result"]

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving the block closes the pipes, and one may be broken.
            with suppress(OSError), process:
                process.kill()


def _start() -> subprocess.Popen[bytes]:
    settings = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        # Otherwise importing litellm downloads a price list, and tau2 may look for a Redis cache.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LLM_CACHE_ENABLED": "false",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "qagent_mlflow.envs.tau2.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | settings,
        # Ctrl-C is the parent's to handle. The worker ends when its input does.
        start_new_session=True,
    )


# Apart, so that no tool call waits behind another episode's scoring.
PLAYER = Worker()
SCORER = Worker()
