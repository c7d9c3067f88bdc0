"""A log of any size, read twice: once to find its conversations, and once to collect a sample of them."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.text import counted
from qagent_mlflow.traffic.conversation import (
    MOST_THREADS,
    Conversation,
    ConversationBuilder,
    Exchange,
    Function,
)
from qagent_mlflow.traffic.formats import exchanges_in
from qagent_mlflow.traffic.inferred_tools import ToolInference
from qagent_mlflow.traffic.linking import Linker, content_of, shuffled
from qagent_mlflow.traffic.origin import LogFiles
from qagent_mlflow.traffic.records import RawRecord, raw_records, records_again
from qagent_mlflow.traffic.skips import Unusable
from qagent_mlflow.traffic.tally import LogTally

_FORMATS = (
    "qagent reads OpenAI `messages` with `tools`, requests with their responses, the traces of MLflow, "
    "OpenTelemetry, Langfuse and LangSmith, and the other formats in docs/logs.md."
)

logger = logging.getLogger(__name__)


@dataclass
class _FileIndex:
    path: Path
    # The number of its first exchange in the whole log.
    start: int
    # For each exchange, the number and the offset of the record that it is in.
    records: "array[int]"
    offsets: "array[int]"


class TrafficLog:
    def __init__(self, files: Sequence[Path], name: str) -> None:
        """Scan the files. `name` stands for them in messages."""
        self._files = LogFiles(files)
        self._name = name
        self._indexes: list[_FileIndex] = []
        self.tally = LogTally()
        self._has_tools = False
        linker, inference = Linker(), ToolInference()
        for path in files:
            self._scan(path, linker, inference)
        if not linker.contents:
            names = " and ".join(self.tally.formats)
            found = [f"It was read as {names}."] if names else []
            reasons = " ".join([*found, *self.tally.skip_notes, *([] if names else [_FORMATS])])
            raise InputError(f"The traffic {name} holds no conversation that can be read. {reasons}")
        self._contents, self._links = linker.contents, linker.links()
        self.conversations = len(np.unique(self._links.identity))
        self.inferred_tools = inference.tools()

    @property
    def notes(self) -> list[str]:
        """What was read and what was left out. None of it quotes the log."""
        skipped, repeats = self.tally.skipped.total(), len(self._links.identity) - self.conversations
        read = f"{counted(self.conversations, 'conversation')} in {counted(len(self._contents), 'record')}"
        notes = [f"The traffic has {read}, after skipping {skipped:,}.", *self.tally.skip_notes]
        if repeats:
            notes.append(f"Left out {counted(repeats, 'conversation')} that repeated another exactly.")
        return notes

    def sample(self, seed: int, count: int) -> list[Conversation]:
        """Return `count` conversations, or all if there are fewer. A larger count only appends."""
        chosen = shuffled(self._links.identity, seed)[:count]
        identities = {int(number): int(self._links.identity[number]) for number in chosen}
        return self._build(identities, np.isin(self._links.conversation, chosen))

    def find(self, ids: Collection[str]) -> tuple[list[Conversation], int]:
        """Return the conversations with these ids that the log still has. One that has gone on is cut back.

        The second value is how many exchanges the log had at least, when it held them as they are returned.
        """
        conversation = self._links.conversation
        so_far = self._links.identities_so_far(np.asarray(self._contents))
        wanted = np.array([int(name, 16) for name in ids], np.uint64)
        matches = np.flatnonzero(np.isin(so_far, wanted))
        # A conversation that is still whole comes before one that only begins in the same way.
        has_gone_on = so_far[matches] != self._links.identity[conversation[matches]]
        last_exchange = np.full(len(self._links.identity), -1)
        identities: dict[int, int] = {}
        missing = set(wanted.tolist())
        for exchange in matches[np.argsort(has_gone_on, kind="stable")].tolist():
            number, identity = int(conversation[exchange]), int(so_far[exchange])
            if identity in missing and number not in identities:
                missing.remove(identity)
                identities[number], last_exchange[number] = identity, exchange
        is_wanted = np.arange(len(conversation)) <= last_exchange[conversation]
        return self._build(identities, is_wanted), int(last_exchange.max()) + 1

    def tools_inferred_from(self, exchanges: int) -> list[Function]:
        """Return what `inferred_tools` was when the log had only so many exchanges."""
        inference = ToolInference()
        found = (
            one for path in self._files.paths for raw in raw_records(path) for one in self._usable(raw, path)
        )
        for exchange in islice(found, exchanges):
            if not exchange.tools:
                inference.add(exchange)
        return inference.tools()

    def _build(self, identities: Mapping[int, int], is_wanted: NDArray[np.bool_]) -> list[Conversation]:
        """Read the wanted exchanges, and join them.

        `identities` has each conversation's hash by its number.
        """
        builders = {number: ConversationBuilder() for number in identities}
        for index in self._indexes:
            self._collect(index, is_wanted[index.start : index.start + len(index.records)], builders)
        if shortened := sum(builder.is_shortened for builder in builders.values()):
            logger.warning(
                "%s of %s had over %d unrelated requests, and only that many are used. Check that one "
                "session id does not stand for several conversations.",
                counted(shortened, "conversation"),
                self._name,
                MOST_THREADS,
            )
        return [
            builder.build(f"{identities[number]:016x}", log_has_tools=self._has_tools)
            for number, builder in builders.items()
        ]

    def _scan(self, path: Path, linker: Linker, inference: ToolInference) -> None:
        index = _FileIndex(path, len(linker.contents), array("i"), array("q"))
        self._indexes.append(index)
        for raw in raw_records(path):
            for log_format, exchange in exchanges_in(raw, self._files, path):
                if isinstance(exchange, Unusable):
                    self.tally.skip(log_format, exchange, f"{raw.place} of {path.name}")
                    continue
                self.tally.add(log_format, exchange)
                index.records.append(raw.number)
                index.offsets.append(raw.offset)
                linker.add(exchange)
                if exchange.tools:
                    self._has_tools = True
                else:
                    inference.add(exchange)

    def _collect(
        self, index: _FileIndex, is_wanted: NDArray[np.bool_], builders: dict[int, ConversationBuilder]
    ) -> None:
        path, records = index.path, np.asarray(index.records)
        # By record: the place of each wanted exchange within it, and its number in the whole log.
        wanted: dict[int, dict[int, int]] = defaultdict(dict)
        offsets = {}
        for at in np.flatnonzero(is_wanted).tolist():
            wanted[index.records[at]][at - int(np.searchsorted(records, records[at]))] = index.start + at
            offsets[index.records[at]] = index.offsets[at]
        for raw in records_again(path, offsets) if offsets else ():
            for place, exchange in enumerate(self._usable(raw, path)):
                number = wanted[raw.number].get(place)
                if number is not None and content_of(exchange) == self._contents[number]:
                    builders[int(self._links.conversation[number])].add(exchange)
                    del wanted[raw.number][place]
        if any(wanted.values()):
            raise InputError(f"The traffic file {path} was replaced while it was read. Replay a copy of it.")

    def _usable(self, raw: RawRecord, path: Path) -> Iterator[Exchange]:
        for _, exchange in exchanges_in(raw, self._files, path):
            if isinstance(exchange, Exchange):
                yield exchange
