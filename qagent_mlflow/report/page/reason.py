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
    """Return the places, such as `flights.0.date`, where the arguments of two calls of one tool differ.

    A list that differs only in its order comes last, since most tools do not mind that.
    """
    found = sorted(_unequal((), expected, actual), key=lambda place: _is_reordered(*place[1:]))
    return [
        Mismatch(".".join(path) or "arguments", value_text(wanted), value_text(given))
        for path, wanted, given in found
    ]


def _unequal(
    path: tuple[str, ...], expected: JsonValue, actual: JsonValue
) -> Iterator[tuple[tuple[str, ...], JsonValue, JsonValue]]:
    if expected == actual:
        return
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            yield from _unequal((*path, key), expected.get(key), actual.get(key))
    elif (
        isinstance(expected, list)
        and isinstance(actual, list)
        and len(expected) == len(actual)
        and all(isinstance(item, dict) for item in expected)
        and not _is_reordered(expected, actual)
    ):
        for number, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _unequal((*path, str(number)), *pair)
    else:
        yield path, expected, actual


def _is_reordered(expected: JsonValue, actual: JsonValue) -> bool:
    if not (isinstance(expected, list) and isinstance(actual, list)):
        return False
    return _sorted_json(expected) == _sorted_json(actual)


def _sorted_json(items: list[JsonValue]) -> list[str]:
    return sorted(json.dumps(item, sort_keys=True) for item in items)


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
