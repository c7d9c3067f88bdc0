"""One reason why an episode failed, as the report shows it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from qagent_mlflow.episode import Episode, ToolCall

_LONGEST_QUOTE = 70
_LONGEST_ERROR = 110
_LONGEST_VALUE = 600


@dataclass(frozen=True)
class Place:
    """A message of the transcript, or one of its calls."""

    turn: int
    call: int | None = None


@dataclass(frozen=True)
class Mismatch:
    what: str
    expected: str
    actual: str


@dataclass(frozen=True)
class Reason:
    # A few words, by which tasks are filtered, such as "Wrong write".
    cause: str
    # One sentence about this episode.
    text: str
    place: Place | None = None
    # What the transcript says at that place.
    mark: str = ""
    mismatches: Sequence[Mismatch] = ()
    # Texts to show as they are, each after its title.
    quotes: Sequence[tuple[str, str]] = ()
    # Whether a more serious reason would have failed the episode anyway, so that this one is not its cause.
    is_secondary: bool = False


def placed_calls(episode: Episode) -> Iterator[tuple[Place, ToolCall]]:
    for turn, message in enumerate(episode.messages):
        yield from ((Place(turn, number), call) for number, call in enumerate(message.calls))


def last_reply(episode: Episode) -> Place | None:
    turns = [turn for turn, message in enumerate(episode.messages) if message.role == "assistant"]
    return Place(turns[-1]) if turns else None


def argument_mismatches(expected: JsonValue, actual: JsonValue) -> list[Mismatch]:
    """Return the arguments in which two calls of one tool differ."""
    if not (isinstance(expected, dict) and isinstance(actual, dict)):
        return [Mismatch("arguments", value_text(expected), value_text(actual))]
    return [
        Mismatch(key, value_text(expected.get(key)), value_text(actual.get(key)))
        for key in expected | actual
        if expected.get(key) != actual.get(key)
    ]


def value_text(value: JsonValue) -> str:
    return "nothing" if value is None else short(json.dumps(value, ensure_ascii=False), _LONGEST_VALUE)


def call_text(name: str | None, arguments: JsonValue) -> str:
    return f"{name} {value_text(arguments or {})}"


def short(text: str, longest: int = _LONGEST_QUOTE) -> str:
    """Return the start of the text as one line, to be quoted in a sentence."""
    line = " ".join(text[: 4 * longest].split())
    return line if len(line) <= longest else f"{line[:longest].rstrip()}…"


def error_text(call: ToolCall) -> str:
    return short((call.result or str(call.error)).removeprefix("Error: "), _LONGEST_ERROR)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
