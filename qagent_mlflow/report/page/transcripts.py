"""Two episodes of one task, packed so that the page unpacks only what is opened."""

import base64
import gzip
import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import orjson

from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.episode import Episode, Message, ToolCall
from qagent_mlflow.io.text import counted
from qagent_mlflow.report.page import replay_view
from qagent_mlflow.report.page.reason import Reason

# Of base64 text. With the charts and the list of tasks, a report then stays under 10 MB.
LIMIT = 6 * 2**20
_LONGEST_TEXT = 20_000
# About what each pair's line in the list of tasks takes.
_ENTRY_BYTES = 400


class Transcripts:
    def __init__(self) -> None:
        self.pairs: list[str] = []
        # Each system prompt is stored once, and a turn gives its number.
        self.systems: dict[str, int] = {}
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size > LIMIT

    def add(self, episodes: Sequence[Episode], reasons: Sequence[Sequence[Reason]]) -> int | None:
        """Pack the baseline's and the candidate's episode, and return their number, or None with no room."""
        if self.is_full:
            return None
        (baseline, candidate), known = episodes, len(self.systems)
        if baseline.kind == "replay":
            turn = replay_view.first_disagreement(baseline.messages, candidate.messages)
            differs = None if turn is None else (turn, turn)
        else:
            differs = first_difference(baseline.messages, candidate.messages)
        pair = {
            "sides": [self._episode(*side) for side in zip(episodes, reasons, strict=True)],
            "differs": differs,
            "withheld": any(map(replay_view.is_withheld, episodes)),
        }
        self.pairs.append(base64.b64encode(gzip.compress(orjson.dumps(pair), 6, mtime=0)).decode())
        self._size += _ENTRY_BYTES + len(self.pairs[-1]) + sum(map(len, list(self.systems)[known:]))
        return len(self.pairs) - 1

    def _episode(self, episode: Episode, reasons: Sequence[Reason]) -> dict[str, Any]:
        errors = episode.errors.total()
        failed = counted(errors, "failed call") if errors else "No failed call"
        if not KINDS[episode.kind].has_transcripts:
            failed = "No transcript"
        return {
            "outcome": outcome(episode),
            "solved": episode.success,
            "facts": f"{failed} in trial {episode.trial}" if episode.trial else failed,
            "reasons": reasons,
            "turns": list(map(self._turn, episode.messages)),
        }

    def _turn(self, message: Message) -> dict[str, Any]:
        if message.role == "system":
            number = self.systems.setdefault(_cut(message.content), len(self.systems))
            return {"role": "system", "system": number}
        calls = [
            {
                "call": _cut(_spelled(call)),
                "program": call.run and _cut(call.run.program),
                "input": _cut(_program_input(call)),
                "result": _cut(call.result or ""),
                "error": call.error,
            }
            for call in message.calls
        ]
        # A call that the token limit broke is only in the raw text.
        said = (
            (message.raw or message.content) if message.cut_off and not message.reasoning else message.content
        )
        texts = {"text": _cut(said), "reasoning": _cut(message.reasoning or "")}
        turn = {"role": message.role, "calls": calls, "cut_off": message.cut_off} | texts
        if replay_view.is_reply_withheld(message):
            # In place of its text, a private reply holds only a hash.
            named = [call.name or "A call" for call in message.calls]
            turn["calls"] = [
                shown | {"call": name, "result": ""} for shown, name in zip(calls, named, strict=True)
            ]
            turn["text"] = ""
        if not (replayed := message.replayed):
            return turn
        recorded = replayed.recorded and self._turn(replayed.recorded) | {"role": "recorded"}
        return turn | {
            "agrees": replayed.agrees,
            "remarks": replay_view.remarks(replayed),
            "recorded": recorded,
        }


def outcome(episode: Episode) -> str:
    if not episode.scored:
        return "not scored"
    if episode.kind == "replay":
        return replay_view.outcome(episode)
    if KINDS[episode.kind].gives_partial_credit and episode.reward not in (0, 1):
        return f"reward {episode.reward:g}"
    return "solved" if episode.success else "failed"


def first_difference(baseline: Sequence[Message], candidate: Sequence[Message]) -> tuple[int, int] | None:
    """Return each run's message with the first calls that differ, or else with the first text that does.

    Wording differs in nearly every sampled pair, and the calls are what decides a task.
    """
    for gists in (_calls_by_turn, _texts_by_turn):
        first, second = gists(baseline), gists(candidate)
        for one, other in zip_longest(first, second):
            if not (one and other) or one[1] != other[1]:
                # A run that has no more is marked at its last message.
                return (one[0] if one else len(baseline) - 1), (other[0] if other else len(candidate) - 1)
    return None


def _calls_by_turn(messages: Sequence[Message]) -> list[tuple[int, object]]:
    return [
        (turn, (call.name, call.arguments or call.raw, call.error))
        for turn, message in enumerate(messages)
        for call in message.calls
    ]


def _texts_by_turn(messages: Sequence[Message]) -> list[tuple[int, object]]:
    return [(turn, (message.role, message.content.strip())) for turn, message in enumerate(messages)]


def _program_input(call: ToolCall) -> str:
    return str(call.arguments.get("stdin") or "") if call.run and isinstance(call.arguments, dict) else ""


def _spelled(call: ToolCall) -> str:
    if call.name is None or call.arguments is None:
        return call.raw
    return call.name if call.run else f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"


def _cut(text: str) -> str:
    if (extra := len(text) - _LONGEST_TEXT) <= 0:
        return text
    return f"{text[: _LONGEST_TEXT // 2]}\n[{extra:,} characters are left out]\n{text[-_LONGEST_TEXT // 2 :]}"
