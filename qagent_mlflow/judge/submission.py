"""A compiled program in its room, and what may be shown of its runs."""

import signal
from dataclasses import dataclass
from typing import IO

from qagent_mlflow.episode import Verdict
from qagent_mlflow.judge.language import Executable, Language
from qagent_mlflow.judge.results import Execution
from qagent_mlflow.judge.sandbox import Command, Limits, ProcessResult, Room
from qagent_mlflow.judge.sandbox.launcher import address_space

SHOWN_BYTES = 2**16
_SHOWN_WHEN_STOPPED = 2**10
_OMITTED = b"\n[... output omitted ...]\n"
_ROOM_FOR_LIBRARIES = 2**26


@dataclass(frozen=True)
class Submission:
    language: Language
    executable: Executable
    room: Room
    limits: Limits

    @property
    def command(self) -> Command:
        return self.executable.command

    def run(self, stdin: bytes | IO[bytes]) -> ProcessResult:
        return self.room.run(self.command, self.limits, stdin)

    def failure(self, outcome: ProcessResult) -> Verdict | None:
        if outcome.exceeded:
            return outcome.exceeded
        if self.language.ran_out_of_memory(outcome):
            return Verdict.MLE
        if not outcome.exit_code:
            return None
        # A program whose global arrays do not fit crashes as it is loaded, with no memory used.
        too_large = self.executable.static_bytes + _ROOM_FOR_LIBRARIES > address_space(
            self.limits.memory_bytes
        )
        return Verdict.MLE if too_large else Verdict.RE

    def execute(self, stdin: bytes) -> Execution:
        outcome = self.run(stdin)
        with self.room.output("stdout") as stream:
            stdout = shown(stream.read(), self.language, self.room)
        if outcome.exceeded:
            # How much more it printed depends on the moment at which it was stopped.
            return Execution(outcome.exceeded, stdout[:_SHOWN_WHEN_STOPPED], "")
        with self.room.output("stderr") as stream:
            stderr = shown(stream.read(), self.language, self.room)
        if outcome.exit_code < 0:
            stderr += f"Ended by a signal: {signal.strsignal(-outcome.exit_code)}\n"
        return Execution(self.failure(outcome), stdout, stderr)


def shown(output: bytes, language: Language, room: Room) -> str:
    # Scrubbing comes first, so that the cut falls at the same place on every machine.
    output = language.scrub(output.replace(room.folder.encode(errors="surrogateescape"), b"<sandbox>"))
    if len(output) > SHOWN_BYTES:
        half = (SHOWN_BYTES - len(_OMITTED)) // 2
        output = output[:half] + _OMITTED + output[-half:]
    return output.decode(errors="replace")
