"""Starts a server, checks that it answers, restarts it if it dies, and always stops it."""

import asyncio
import json
import logging
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.protocols import MemoryUse
from qagent_mlflow.backends.process.guarded import ServerProcess
from qagent_mlflow.backends.process.log import ServerLog
from qagent_mlflow.backends.server.endpoint import Endpoint
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.errors import EndpointDown, QagentError, RunError
from qagent_mlflow.io.redact import redact

HOST = "127.0.0.1"
MOST_RESTARTS = 3
PROGRESS_SECONDS = 15.0
# How long a server that fails a request is given to write its traceback and exit.
EXIT_WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.2
_HEALTH_SECONDS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerCommand:
    """How to run a server that answers GET /health and POST /v1/chat/completions."""

    # The server's name in messages, such as "vLLM".
    title: str
    program: Path
    # Returns the arguments that make the program listen on HOST at the given port.
    arguments: Callable[[int], Sequence[str]]
    # The whole environment of the process.
    environment: Mapping[str, str]
    # The model's name in requests.
    served_name: str
    startup_timeout: float
    # Returns why the server failed, from the lines of its log, or None if they do not say.
    explain_failure: Callable[[Sequence[str]], str | None] = lambda lines: None


class _NotServing(Exception):
    """The server failed in the way that the message says. Its log gives the cause once it has stopped."""


class ManagedServer:
    def __init__(self, command: ServerCommand, log_path: Path, *, private: bool = False) -> None:
        self._private = private
        self._has_served = False
        self._command = command
        self._log = ServerLog(log_path)
        self._restarts = 0
        self._closed = False
        self._swapping = threading.Lock()
        self._launch()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self._port}/v1"

    def model(
        self,
        engine_facts: Mapping[str, Any],
        *,
        capacity: int | None = None,
        gpu_weight_bytes: int | None = None,
    ) -> ServerModel:
        """Return a client that restarts this server when it stops answering.

        `engine_facts` are the fields of the manifest's Engine that the back end knows, `backend` among them.
        `capacity` is the number of conversations that the server can work on at once.
        `gpu_weight_bytes` is the memory that the server says its weights took on the GPU.
        """

        def memory_use() -> MemoryUse | None:
            if engine_facts.get("device") == "cpu" and (peak := self._process.peak_memory()):
                return MemoryUse("process", peak)
            return MemoryUse("gpu_weights", gpu_weight_bytes) if gpu_weight_bytes else None

        endpoint = Endpoint(self.url, recover=self._restart_in_thread)
        known = {**engine_facts, "served_model": None}
        return ServerModel(
            endpoint, self._command.served_name, known=known, capacity=capacity, memory_use=memory_use
        )

    def log_lines(self) -> list[str]:
        return self._log.lines()

    async def _restart_in_thread(self) -> str:
        """Ctrl-C would wait for a thread of the event loop's own, and a start can take half an hour."""
        thread = ThreadPoolExecutor(1)
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, self.restart)
        finally:
            thread.shutdown(wait=False)

    def restart(self) -> str:
        """Replace a server that has stopped answering, and return the new URL. This may run on any thread."""
        status = self._process.status(EXIT_WAIT_SECONDS)
        self._process.stop()
        seen = f"{'stopped answering' if status is None else _ending(status)} during the run"
        if self._restarts >= MOST_RESTARTS:
            raise RunError(self._explain(f"{seen}, again after {MOST_RESTARTS} restarts"))
        self._restarts += 1
        logger.warning("%s\nRestarting it.", self._explain(seen))
        with self._swapping:
            if self._closed:
                raise RunError(f"{self._command.title} was stopped.")
            self._launch()
        try:
            self._wait_until_ready()
        except _NotServing as failure:
            self._process.stop()
            raise RunError(self._explain(str(failure))) from None
        return self.url

    def _launch(self) -> None:
        self._port = _free_port()
        arguments = self._command.arguments(self._port)
        command = self._command
        self._log.add(f"$ {shlex.join([command.program.name, *arguments])}")
        _say(command, f"starting {command.served_name}; its log is {self._log.path}")
        self._process = ServerProcess(command.program, arguments, command.environment, self._log)

    def _explain(self, seen: str) -> str:
        cause = (
            self._command.explain_failure(self._log.lines())
            or f"The last line of its log is: {self._log.latest()[:300]}"
        )
        if self._private and self._has_served:
            cause = "Its log may quote the traffic, so the cause is not shown here."
        return f"{self._command.title} {seen}.\n{cause}\nThe whole log is {self._log.path}"

    def _wait_until_ready(self) -> None:
        _wait_for_first_completion(self._command, self._port, self._process, self._log)
        self._has_served = True
        _say(self._command, "ready")

    def _stop(self) -> None:
        with self._swapping:
            self._closed = True
        self._process.stop()

    @contextmanager
    def _noticing_death(self) -> Iterator[None]:
        failure = None
        try:
            yield
        except EndpointDown:
            # `restart` has said why.
            raise
        except QagentError as error:
            if self._process.status() is None and _is_healthy(self._port):
                raise
            failure = error
        status = self._process.status(EXIT_WAIT_SECONDS if failure else 0)
        if status is not None:
            raise _NotServing(f"{_ending(status)} during the run") from failure
        if failure:
            raise _NotServing(f"stopped answering during the run ({failure})") from failure


@contextmanager
def serve(command: ServerCommand, log_path: Path, *, private: bool = False) -> Iterator[ManagedServer]:
    """Run a server for the duration of the block. If it has died by the end, RunError gives the cause.

    With `private` requests, no message quotes what the server logged after its start.
    """
    server = ManagedServer(command, log_path, private=private)
    try:
        try:
            server._wait_until_ready()
            with server._noticing_death():
                yield server
        finally:
            server._stop()
    except _NotServing as seen:
        raise RunError(server._explain(str(seen))) from seen.__cause__


def _wait_for_first_completion(
    command: ServerCommand, port: int, process: ServerProcess, log: ServerLog
) -> None:
    started = reported = time.monotonic()
    deadline = started + command.startup_timeout
    while not _is_healthy(port):
        if (status := process.status(_POLL_SECONDS)) is not None:
            raise _NotServing(f"{_ending(status)} while starting")
        if (now := time.monotonic()) > deadline:
            raise _NotServing(
                f"was not ready in {command.startup_timeout:g} s (raise --startup-timeout to wait longer)"
            )
        if now - reported >= PROGRESS_SECONDS:
            reported = now
            _say(command, f"still starting after {now - started:.0f} s: {log.latest()[-120:]}")

    # A server can be healthy and still crash in the first kernel that it runs.
    request = {
        "model": command.served_name,
        "messages": [{"role": "user", "content": "Say hello."}],
        "max_tokens": 4,
        "temperature": 0,
    }
    try:
        code, body = _send(port, "/v1/chat/completions", request, max(deadline - time.monotonic(), 1))
    except TimeoutError:
        raise _NotServing(
            f"gave no completion in {command.startup_timeout:g} s (raise --startup-timeout to wait longer)"
        ) from None
    except (OSError, HTTPException) as error:
        answer = str(error) or type(error).__name__
    else:
        if code == 200 and _is_completion(body):
            return
        answer = f"HTTP {code}: {' '.join(redact(body).split())[:400]}"
    process.status(EXIT_WAIT_SECONDS)
    raise _NotServing(f"started, but failed its first completion ({answer})")


def _ending(status: int) -> str:
    if status == 128 + signal.SIGKILL:
        return "was killed (SIGKILL, which often means that the machine ran out of memory)"
    return f"exited with status {status}"


def _is_healthy(port: int) -> bool:
    try:
        return _send(port, "/health", None, _HEALTH_SECONDS)[0] == 200
    except (OSError, HTTPException):
        return False


def _is_completion(body: str) -> bool:
    try:
        return isinstance(json.loads(body)["choices"][0]["message"], dict)
    except (ValueError, LookupError, TypeError):
        return False


def _send(port: int, path: str, body: object, timeout: float) -> tuple[int, str]:
    # http.client, because it ignores the proxy variables.
    connection = HTTPConnection(HOST, port, timeout=timeout)
    try:
        if body is None:
            connection.request("GET", path)
        else:
            connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    finally:
        connection.close()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def _say(command: ServerCommand, text: str) -> None:
    print(f"{command.title}: {text}", file=sys.stderr, flush=True)
