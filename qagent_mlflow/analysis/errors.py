"""Groups a run's failed calls into signatures: a channel, a tool and a normalized message."""

import json
import re
import sys
from collections import Counter
from dataclasses import dataclass

from qagent_mlflow.analysis.parser_debris import DEBRIS, has_debris
from qagent_mlflow.analysis.text.words import strings_in
from qagent_mlflow.episode import Channel, Episode, ToolCall

_LONGEST_MESSAGE = 200
_NUMBERED = re.compile(r"[#$]?[\w.@+-]*[\d@][\w.@+-]*")

SignatureKey = tuple[Channel, str | None, str]


@dataclass(frozen=True)
class Signature:
    channel: Channel
    tool: str | None
    message: str
    count: int


def calls_of(episode: Episode, role: str = "assistant") -> list[ToolCall]:
    return [call for message in episode.messages if message.role == role for call in message.calls]


def signatures_of(episode: Episode) -> list[SignatureKey]:
    # A run repeats a few messages thousands of times.
    return [(call.error, call.name, sys.intern(error_pattern(call))) for call in episode.calls if call.error]


def ranked(counts: Counter[SignatureKey]) -> list[Signature]:
    """Return the signatures, the most common first."""
    return [Signature(*key, counts[key]) for key in sorted(counts, key=lambda key: (-counts[key], str(key)))]


def repeated_failures(episode: Episode) -> int:
    """Count the agent's failed calls that repeat one of its earlier failed calls exactly."""
    failed = [
        json.dumps([call.name, call.raw if call.arguments is None else call.arguments], sort_keys=True)
        for call in calls_of(episode)
        if call.error
    ]
    return len(failed) - len(set(failed))


def error_pattern(call: ToolCall) -> str:
    """Return the error's text without the ids, numbers and arguments that differ from task to task."""
    if has_debris(call.error, call.name):
        return DEBRIS
    text = " ".join((call.result or "").split())[: 4 * _LONGEST_MESSAGE].removeprefix("Error: ")
    for value in sorted(strings_in(call.arguments), key=len, reverse=True):
        if len(value) > 1 and value in text:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "_", text)
    return _NUMBERED.sub("_", text).lower().rstrip(".")[:_LONGEST_MESSAGE]
