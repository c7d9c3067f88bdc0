"""The judge's end of the conversation with one launcher."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from qagent_mlflow.errors import SetupFault
from qagent_mlflow.judge.sandbox.host import Host
from qagent_mlflow.judge.sandbox.launcher.wire import Wire


class Connection:
    """A connection to a launcher.

    Only `ask` and `download` wait for it, so they report earlier steps' faults too.
    """

    def __init__(self, host: Host) -> None:
        self._channel = host.launch()
        self._wire = Wire(self._channel.receive, self._channel.send)
        self._last_error_line: str | None = None
        with self._faults():
            self._wire.send(host.confinement())

    def tell(self, step: str, **arguments: object) -> None:
        with self._faults():
            self._wire.send([step, arguments])

    def ask(self, step: str, **arguments: object) -> Any:
        self.tell(step, **arguments)
        with self._faults():
            return self._wire.receive()

    def upload(self, name: str, source: IO[bytes]) -> None:
        self.tell("add", name=name)
        with self._faults():
            self._wire.send_file(source)

    def download(self, name: str, sink: IO[bytes], size: int | None) -> None:
        self.tell("fetch", name=name, size=size)
        with self._faults():
            self._wire.receive_file(sink)

    def close(self) -> str:
        if self._last_error_line is None:
            self._last_error_line = self._channel.close().strip().rpartition("\n")[2]
        return self._last_error_line

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            raise SetupFault(f"The sandbox's launcher stopped: {self.close() or 'it was killed'}") from None
