"""A sample of a log's conversations. An output folder keeps one, so that every arm replays the same."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import write_errors
from qagent_mlflow.io.text import read_lines, starts_with
from qagent_mlflow.io.writing import write_atomically
from qagent_mlflow.manifest import LogCoverage
from qagent_mlflow.traffic.conversation import Conversation, Function
from qagent_mlflow.traffic.log import TrafficLog

_OPENING = '{"qagent_traffic_sample"'
_WHAT = "traffic sample"
_CHUNK = 2**22


class FileVersion(BaseModel):
    path: Path
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path, size: int | None = None) -> "FileVersion":
        """Describe the file's first `size` bytes, or all that it has now."""
        left = size = path.stat().st_size if size is None else size
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(min(left, _CHUNK)):
                digest.update(chunk)
                left -= len(chunk)
        return cls(path=path, size=size, sha256=digest.hexdigest())

    @property
    def is_replaced(self) -> bool:
        """Whether the file now holds something else. A log that has only grown, or is gone, does not."""
        return self.path.is_file() and FileVersion.of(self.path, self.size) != self


class Sample(BaseModel):
    qagent_traffic_sample: int = 1
    source: str
    seed: int
    # How many conversations the log has.
    total: int
    notes: list[str]
    # By the name of each format in the log, its number of records.
    formats: dict[str, int] = {}
    coverage: LogCoverage | None = None
    # For the threads whose tools the log does not give.
    inferred_tools: list[Function]
    files: list[FileVersion] = []
    conversations: list[Conversation] = []

    def holds(self, count: int) -> bool:
        return len(self.conversations) >= min(count, self.total)

    def extended(self, log: TrafficLog, count: int) -> "Sample":
        """Add conversations from the log, which may have grown since these were drawn."""
        drawn = log.sample(self.seed, count + len(self.conversations))
        conversations = [*self.conversations, *without_overlap(drawn, self.conversations)][:count]
        total = log.conversations if len(conversations) == count else len(conversations)
        return self.model_copy(update={"conversations": conversations, "total": total} | _about(log))

    def reseeded(self, seed: int) -> "Sample":
        """Return these conversations as a log of their own, in the order for a seed."""
        order = sorted(self.conversations, key=lambda conversation: content_hash([seed, conversation.id]))
        conversations = self.conversations if seed == self.seed else order
        return self.model_copy(update={"seed": seed, "conversations": conversations, "total": len(order)})

    def save(self, path: Path) -> None:
        header = self.model_dump_json(exclude={"conversations"})
        rows = (conversation.model_dump_json(exclude_defaults=True) for conversation in self.conversations)
        with write_errors(path):
            write_atomically(path, (f"{line}\n" for line in chain([header], rows)))


def empty_sample(log: TrafficLog, source: str, seed: int) -> Sample:
    return Sample(
        source=source, seed=seed, total=log.conversations, inferred_tools=log.inferred_tools, **_about(log)
    )


def _about(log: TrafficLog) -> dict[str, Any]:
    return {"notes": log.notes, "formats": dict(log.tally.formats), "coverage": log.tally.coverage}


def is_sample(path: Path) -> bool:
    return path.is_file() and starts_with(path, _OPENING, "traffic file")


def read_sample(path: Path) -> Sample:
    lines = (line for line in read_lines(path, _WHAT) if not line.isspace())
    try:
        sample = Sample.model_validate_json(next(lines, ""))
        return sample.model_copy(update={"conversations": list(map(Conversation.model_validate_json, lines))})
    except ValidationError:
        raise InputError(f"The {_WHAT} {path} is damaged. Delete it to draw it again from the log.") from None


def without_overlap(found: Iterable[Conversation], others: Sequence[Conversation]) -> list[Conversation]:
    """Leave out each conversation that is one of the others, the start of one, or one that has gone on."""
    if not others:
        return list(found)
    prefixes = {digest for conversation in others for digest in conversation.prefixes}
    ends = {digest for conversation in others for digest in conversation.ends}
    return [
        conversation
        for conversation in found
        if not (conversation.ends & prefixes or conversation.prefixes & ends)
    ]
