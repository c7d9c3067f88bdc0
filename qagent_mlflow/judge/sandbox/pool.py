"""A sandbox: a pool of running launchers, each of which serves one workspace at a time."""

import json
import os
import secrets
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.judge.sandbox import probe, python_survey
from qagent_mlflow.judge.sandbox.connection import Connection
from qagent_mlflow.judge.sandbox.host import Host
from qagent_mlflow.judge.sandbox.launcher import address_space
from qagent_mlflow.judge.sandbox.limits import Limits
from qagent_mlflow.judge.sandbox.workspace import Workspace


class Sandbox:
    """A pool of launchers that threads may share. They end with `close`, or else with this process."""

    def __init__(self, host: Host) -> None:
        self.host = host
        # By process id, because a fork must not talk to its parent's launchers.
        self._idle: dict[int, list[Connection]] = defaultdict(list)
        self._surveys: dict[tuple[str, ...], Any] = {}
        self._survey_lock = threading.Lock()
        weakref.finalize(self, _close_all, self._idle)
        try:
            with self._lent() as (connection, _):
                self._hard_limits: dict[str, int] = connection.ask("hard_limits")
            python = self.survey(python_survey)
            with self.workspace() as workspace:
                breach = probe.find_breach(workspace, python, self.host.environment)
        except SetupFault as fault:
            breach = str(fault)
        if breach:
            self.close()
            raise InputError(
                f"Cannot run code safely: the {host.kind} sandbox failed its self-test ({breach}). "
                "Check this machine against the requirements in docs/sandbox.md."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _close_all(self._idle)

    def describe(self, limits: Limits) -> dict[str, str]:
        """Describe the sandbox for the manifest, with any inherited limit that is lower than `limits`."""
        lower = {name: self._hard_limits[name] for name in ("stack", "memory") if name in self._hard_limits}
        if lower.get("memory", 0) >= address_space(limits.memory_bytes):
            del lower["memory"]
        return {
            "sandbox": self.host.kind,
            **self.host.describe(),
            **{f"inherited_{name}_limit": str(value) for name, value in lower.items()},
        }

    def require(self, limits: Limits) -> None:
        """Refuse limits that an inherited limit would undercut, since correct programs would then fail."""
        for name, needed, flag in (
            ("CPU time", limits.cpu_seconds, "-t"),
            ("memory", limits.memory_bytes, "-v and -d"),
            ("file size", limits.output_bytes, "-f"),
        ):
            if (hard := self._hard_limits.get(name)) is not None and hard <= needed:
                raise InputError(
                    f"Cannot judge fairly: the sandbox inherits a hard {name} limit of {hard}, and programs "
                    f"need more than {needed}. Raise it (ulimit -H {flag}), or lower the judge's limit."
                )

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """Lend a workspace for the block. No program keeps running and no file is left afterwards."""
        with self._lent() as (connection, folder):
            yield Workspace(connection, folder)

    def survey(self, script: ModuleType, *arguments: str) -> Any:
        """Return the JSON that one of our own scripts prints about the tools there.

        It runs once, unconfined.
        """
        key = (script.__name__, *arguments)
        with self._survey_lock:
            if key not in self._surveys:
                source = Path(str(script.__file__)).read_text(encoding="utf-8")
                argv = [self.host.python, "-I", "-S", "-B", "-c", source, *arguments]
                with self._lent() as (connection, _):
                    answer = connection.ask("survey", argv=argv, environment=dict(self.host.environment))
                self._surveys[key] = json.loads(answer)
            return self._surveys[key]

    @contextmanager
    def _lent(self) -> Iterator[tuple[Connection, str]]:
        try:
            folder = f"{self.host.temporary_folder()}/qagent-{secrets.token_hex(8)}"
            connection = self._opened(folder)
            try:
                yield connection, folder
                connection.ask("close")
            except BaseException:
                # It may be in the middle of a message.
                connection.close()
                self.host.clear(folder)
                raise
        except OSError as error:
            raise SetupFault(f"The sandbox failed: {error}") from error
        self._idle[os.getpid()].append(connection)

    def _opened(self, folder: str) -> Connection:
        # A launcher that died while idle is nobody's fault, and a new one takes its place.
        with suppress(IndexError, SetupFault):
            connection = self._idle[os.getpid()].pop()
            connection.ask("open", folder=folder)
            return connection
        connection = Connection(self.host)
        connection.ask("open", folder=folder)
        return connection


def _close_all(idle: dict[int, list[Connection]]) -> None:
    with suppress(IndexError):
        while True:
            idle[os.getpid()].pop().close()
