"""The episodes behind each finding, packed for the report within a size limit."""

import base64
import gzip
import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import orjson

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.paired import Example
from qagent_mlflow.analysis.compare.shifts import failure_kind
from qagent_mlflow.analysis.replay.privacy import shareable
from qagent_mlflow.episode import Episode, Message, ToolCall
from qagent_mlflow.report import replay_view

# Of base64 text. With the charts, a report then stays under 10 MB.
LIMIT = 7 * 2**20
_LONGEST_TEXT = 20_000
_MOST_EXAMPLES = 200

# A contrast, and a measure or `failed_by/KIND`.
Topic = tuple[Contrast, str]


def pack(topics: Sequence[Topic], *, to_share: bool = False) -> dict[str, Any]:
    """Pack the transcripts. Topics take turns, so that each keeps its best examples when not all fit.

    Each pair of episodes is compressed by itself, so that the page unpacks only what is opened.
    With `to_share`, private episodes lose their text.
    """
    examples = [_examples(*topic) for topic in topics]
    shown: list[list[dict[str, Any]]] = [[] for _ in topics]
    places: dict[tuple[Contrast, int, int], int] = {}
    pairs: list[str] = []
    systems: dict[str, int] = {}
    size = 0
    for topic, example in _in_turn(examples):
        contrast = topics[topic][0]
        key = contrast, example.task, example.trial
        if key not in places:
            if size > LIMIT:
                continue
            places[key], known = len(pairs), len(systems)
            pairs.append(_packed(_pair(contrast, example, systems, to_share=to_share)))
            size += len(pairs[-1]) + sum(map(len, list(systems)[known:]))
        task = contrast.paired.tasks[example.task]
        shown[topic].append({"task": task, "change": round(example.change, 2), "pair": places[key]})
    listed = [{"total": len(found), "examples": kept} for found, kept in zip(examples, shown, strict=True)]
    return {"topics": listed, "pairs": pairs, "systems": list(systems)}


def first_difference(ours: Sequence[Message], theirs: Sequence[Message]) -> int | None:
    """Return the first message whose text or calls differ. Ids, timings and reasoning are ignored."""

    def gist(message: Message | None) -> object:
        if message is None:
            return None
        calls = [(call.name, call.arguments or call.raw, call.error) for call in message.calls]
        return message.role, message.content.strip(), calls

    return next((turn for turn, (a, b) in enumerate(zip_longest(ours, theirs)) if gist(a) != gist(b)), None)


def _in_turn(examples: Sequence[Sequence[Example]]) -> Iterator[tuple[int, Example]]:
    for rank in range(_MOST_EXAMPLES):
        yield from ((topic, found[rank]) for topic, found in enumerate(examples) if rank < len(found))


def _examples(contrast: Contrast, measure: str) -> list[Example]:
    paired = contrast.paired
    if not measure.startswith("failed_by/"):
        return paired.examples(measure)
    kind, found = measure.removeprefix("failed_by/"), []
    for task, arms in enumerate(zip(paired.baseline.tasks, paired.candidate.tasks, strict=True)):
        pairs = enumerate(zip(*arms, strict=False))
        if trials := [trial for trial, (a, b) in pairs if failure_kind(b) == kind != failure_kind(a)]:
            found.append(Example(task, trials[0], len(trials) / len(arms[1])))
    return sorted(found, key=lambda example: -example.change)


def _pair(contrast: Contrast, example: Example, systems: dict[str, int], *, to_share: bool) -> dict[str, Any]:
    ours, theirs = (shareable(each) if to_share else each for each in contrast.paired.episodes(example))
    find = replay_view.first_disagreement if ours.kind == "replay" else first_difference
    return {
        "sides": [_episode(ours, systems), _episode(theirs, systems)],
        "differs": find(ours.messages, theirs.messages),
    }


def _episode(episode: Episode, systems: dict[str, int]) -> dict[str, Any]:
    outcome = "solved" if episode.success else "failed" if episode.scored else "unscored"
    errors = episode.errors.total()
    facts = [f"trial {episode.trial}", episode.verdict, f"ended in {episode.termination}"]
    facts.append(f"{errors} failed call{'s' * (errors != 1)}")
    if failure := episode.failure:
        places = [each.path for each in failure.differences if each.cause is failure.cause] or failure.untold
        facts.append(failure.cause and f"{failure.cause} {_cut('; '.join(places[:3]))}".strip())
    if episode.kind == "replay" and episode.scored:
        outcome, facts = replay_view.outcome(episode), [facts[0], facts[-1]]
    turns = [_turn(message, systems) for message in episode.messages]
    return {"outcome": outcome, "facts": ", ".join(filter(None, facts)), "turns": turns}


def _turn(message: Message, systems: dict[str, int]) -> dict[str, Any]:
    if message.role == "system":
        return {"role": "system", "system": systems.setdefault(_cut(message.content), len(systems))}
    calls = [
        {
            "call": _cut(_spelled(call)),
            "program": call.run and _cut(call.run.program),
            "result": _cut(call.result or ""),
            "error": call.error,
        }
        for call in message.calls
    ]
    texts = {"text": _cut(message.content), "reasoning": _cut(message.reasoning or "")}
    turn = {"role": message.role, "calls": calls, "cut_off": message.cut_off} | texts
    if not (replayed := message.replayed):
        return turn
    recorded = replayed.recorded and _turn(replayed.recorded, systems) | {"role": "recorded reply"}
    return turn | {"agrees": replayed.agrees, "remarks": replay_view.remarks(replayed), "recorded": recorded}


def _spelled(call: ToolCall) -> str:
    if call.name is None or call.arguments is None:
        return call.raw
    return call.name if call.run else f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"


def _cut(text: str) -> str:
    if (extra := len(text) - _LONGEST_TEXT) <= 0:
        return text
    return f"{text[: _LONGEST_TEXT // 2]}\n[{extra:,} characters are left out]\n{text[-_LONGEST_TEXT // 2 :]}"


def _packed(value: object) -> str:
    return base64.b64encode(gzip.compress(orjson.dumps(value), 6, mtime=0)).decode()
