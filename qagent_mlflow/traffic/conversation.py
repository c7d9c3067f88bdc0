"""A recorded conversation, and the logged requests that it is put together from."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson
from pydantic import BaseModel, JsonValue

from qagent_mlflow.episode import Message

# A message as a plain dictionary with the fields of Message. A large log has too many to validate them all.
Turn = dict[str, Any]
# A tool's name, description and parameters, and `strict` if that is true.
Function = dict[str, Any]
# What a Chat Completions request has beside its messages and tools, such as `stream` or `tool_choice`.
Fields = dict[str, JsonValue]

# A log may use one session id for all its requests, and they could not all be held.
MOST_THREADS = 200


@dataclass(slots=True)
class Exchange:
    """One logged request with its reply, or one whole transcript. It ends with a reply of the agent's."""

    system: str
    turns: list[Turn]
    tools: list[Function]
    # The positions of the replies to replay. Other assistant messages may be worked examples.
    decisions: list[int]
    # By the position of a decision, the fields of the request that led to it, if it had any.
    fields: dict[int, Fields] = field(default_factory=dict)
    # These are as in LoggedCall.
    session: str | None = None
    trace: str | None = None
    span: str | None = None
    parent: str | None = None
    suite: str | None = None
    # The hashes of the history up to each reply, of the whole of it, and of the prompt with its tools.
    prefixes: dict[int, int] = field(init=False)
    end: int = field(init=False)
    prompt: int = field(init=False)

    def __post_init__(self) -> None:
        self.prefixes = prefix_hashes(self.turns)
        self.end = self.prefixes[len(self.turns) - 1]
        self.prompt = short_hash([self.system, self.tools])


class Thread(BaseModel):
    """Messages that followed each other under one system prompt and one list of tools."""

    system: str
    # None if the log does not say which tools the agent had.
    tools: list[Function] | None
    messages: tuple[Message, ...]
    # The positions in `messages` of the replies to replay.
    decisions: tuple[int, ...]
    # By the position of a decision, the fields of the request that led to it, if it had any.
    fields: dict[int, Fields] = {}
    suite: str | None = None


class Conversation(BaseModel):
    """It has several threads if its prompt changed, its history was shortened, or it had several agents."""

    # A hash of its content.
    id: str
    threads: tuple[Thread, ...]

    @cached_property
    def _prefixes(self) -> list[list[int]]:
        return [list(prefix_hashes(thread.model_dump()["messages"]).values()) for thread in self.threads]

    @property
    def prefixes(self) -> set[int]:
        """The hash of its history at each of the agent's replies."""
        return {digest for thread in self._prefixes for digest in thread}

    @property
    def ends(self) -> set[int]:
        """The hash of each whole thread."""
        return {thread[-1] for thread in self._prefixes}


class ConversationBuilder:
    """Joins one conversation's exchanges, in any order. It holds only those that no other one repeats."""

    def __init__(self) -> None:
        self.is_shortened = False
        self._longest: list[Exchange] = []
        # By the prompt and the hash of the history up to the reply: whether the reply was cut off.
        self._decisions: dict[tuple[int, int], bool] = {}
        self._fields: dict[tuple[int, int], Fields] = {}
        # The last decision of each span, and the prompt of a span inside it.
        self._spans: dict[tuple[str | None, str], tuple[int, int]] = {}
        self._inner_prompts: dict[tuple[str | None, str], int] = {}

    def add(self, exchange: Exchange) -> None:
        if not any(_repeats(held, exchange) for held in self._longest):
            kept = [held for held in self._longest if not _repeats(exchange, held)]
            if len(kept) >= MOST_THREADS:
                self.is_shortened = True
                return
            self._longest = [*kept, exchange]
        if exchange.span:
            self._spans[exchange.trace, exchange.span] = exchange.prompt, exchange.end
        if exchange.parent:
            self._inner_prompts[exchange.trace, exchange.parent] = exchange.prompt
        for at in exchange.decisions:
            key = exchange.prompt, exchange.prefixes[at]
            self._decisions[key] = self._decisions.get(key, False) or exchange.turns[at]["cut_off"]
            if fields := exchange.fields.get(at):
                # If two requests got the same reply, the order of the log must not choose between them.
                self._fields[key] = max(fields, self._fields.get(key, fields), key=short_hash)

    def build(self, name: str, *, log_has_tools: bool) -> Conversation:
        """Where a log has tools, a request that has neither tools nor calls was really sent without any."""
        threads, left = [], dict(self._decisions)
        # An export with a span in each record has one call twice, as the framework and its client saw it.
        for span, key in self._spans.items():
            if self._inner_prompts.get(span, key[0]) != key[0]:
                left.pop(key, None)
        for exchange in sorted(self._longest, key=_shortest_first):
            keys = {at: (exchange.prompt, digest) for at, digest in exchange.prefixes.items()}
            # A decision that several threads hold is replayed in the shortest of them.
            own = {at: key for at, key in keys.items() if key in left}
            if not own:
                continue
            turns = [
                turn | {"cut_off": left.pop(own[at])} if at in own else turn
                for at, turn in enumerate(exchange.turns)
            ]
            has_none = log_has_tools and not any(turn["calls"] for turn in turns)
            threads.append(
                Thread(
                    system=exchange.system,
                    tools=exchange.tools or ([] if has_none else None),
                    messages=tuple(map(_as_message, turns)),
                    decisions=tuple(own),
                    fields={at: self._fields[key] for at, key in own.items() if key in self._fields},
                    suite=exchange.suite,
                )
            )
        return Conversation(id=name, threads=tuple(threads))


def prefix_hashes(turns: list[Turn]) -> dict[int, int]:
    """Return, by the position of each of the agent's replies, a hash of the conversation up to its end.

    It leaves out what clients change when they send a reply back: ids, reasoning and white space.
    """
    running, found = hashlib.blake2b(digest_size=8), {}
    for position, turn in enumerate(turns):
        said = turn["content"].rpartition("</think>")[2].strip()
        calls = [(call["name"], call["arguments"]) for call in turn["calls"]]
        running.update(orjson.dumps((turn["role"], said, calls), option=orjson.OPT_SORT_KEYS))
        if turn["role"] == "assistant":
            found[position] = int.from_bytes(running.digest())
        if calls:
            running.update(orjson.dumps([call["result"] for call in turn["calls"]]))
    return found


def short_hash(value: object) -> int:
    data = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def _as_message(turn: Turn) -> Message:
    """The marks on examples and on failed calls are left out, since not every format has them."""
    calls = [{key: call[key] for key in call if key != "failed"} for call in turn["calls"]]
    return Message.model_validate({key: turn[key] for key in turn if key != "is_example"} | {"calls": calls})


def _shortest_first(exchange: Exchange) -> tuple[int, int, int]:
    return len(exchange.turns), exchange.prompt, exchange.end


def _repeats(longer: Exchange, shorter: Exchange) -> bool:
    return longer.prompt == shorter.prompt and longer.prefixes.get(len(shorter.turns) - 1) == shorter.end
