"""What differs between sandboxes: where a launcher runs, and how we reach it."""

from collections.abc import Mapping
from typing import Protocol


class Channel(Protocol):
    """A launcher's standard input and output."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Return the next bytes, or none once the launcher has ended."""

    def close(self) -> str:
        """Hang up, wait until the launcher is gone, and return what it said about its end."""


class Host(Protocol):
    kind: str
    # These three are as the launcher sees them.
    python: str
    cache: str
    environment: Mapping[str, str]

    def describe(self) -> dict[str, str]: ...

    def launch(self) -> Channel: ...

    def confinement(self) -> dict[str, object]:
        """Return the launcher's first message, which says how to confine programs."""

    def temporary_folder(self) -> str: ...

    def clear(self, folder: str) -> None:
        """Remove the workspace of a launcher that was killed before it could."""

    def how_to_install(self, package: str) -> str: ...
