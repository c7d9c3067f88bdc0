"""What the judge asks of a language."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from qagent_mlflow.judge.sandbox import Command, Limits, ProcessResult, Room


@dataclass(frozen=True)
class Executable:
    command: Command
    # The files of its room that it needs.
    files: tuple[str, ...]
    # Address space that it takes before its first instruction.
    static_bytes: int = 0


@dataclass(frozen=True)
class CompileError:
    message: bytes


class Language(Protocol):
    def describe(self) -> dict[str, str]: ...

    def sources(self, program: str) -> dict[str, bytes]:
        """Return a submission's source files by name."""

    def without_buffering(self) -> dict[str, bytes]:
        """Return files that, when added to a submission, make its standard output unbuffered."""

    def build(self, sources: Mapping[str, bytes], room: Room, limits: Limits) -> Executable | CompileError:
        """Compile in the sandbox, leaving the executable's files in the room."""

    def scrub(self, output: bytes) -> bytes:
        """Take out what differs between runs and machines: folders and memory addresses."""

    def ran_out_of_memory(self, outcome: ProcessResult) -> bool:
        """Return whether the program failed to allocate memory, which its measured memory never shows."""
