"""Recorded conversations as calibration samples, in the form that chat templates take."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from qagent_mlflow.traffic.conversation import Conversation, Exchange, Function, Thread
from qagent_mlflow.traffic.log import TrafficLog
from qagent_mlflow.traffic.requests import LoggedCall, read_call
from qagent_mlflow.traffic.source import log_files

# Enough for the largest calibration set, which has 262,144 tokens, even if half are replayed.
_CONVERSATIONS = 2000
# No run has this seed, so the order has nothing to do with that of a replay.
_SEED = -1
# A shorter message could be in any text by chance.
DISTINCTIVE_LENGTH = 40


def log_samples(path: Path) -> list[dict[str, Any]]:
    log = TrafficLog(log_files(path), str(path))
    for note in log.tally.skip_notes:
        _warn_once(f"In the calibration log {path}: {note}")
    samples = []
    for conversation in log.sample(_SEED, _CONVERSATIONS):
        for thread in _distinct(conversation.threads):
            samples.append(_as_sample(thread, log.inferred_tools if thread.tools is None else thread.tools))
    return samples


# One command reads its calibration text several times.
@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def sample_text(sample: dict[str, Any]) -> str:
    if "text" in sample:
        return str(sample["text"])
    return "\n".join(message["content"] for message in sample["messages"])


def without_replayed(
    samples: Sequence[dict[str, Any]], replayed: Sequence[Conversation]
) -> list[dict[str, Any]]:
    """Leave out each sample that holds a replayed conversation, its start, or its continuation."""
    prefixes = {digest for conversation in replayed for digest in conversation.prefixes}
    ends = {digest for conversation in replayed for digest in conversation.ends}
    openings = {_opening(thread) for conversation in replayed for thread in conversation.threads} - {""}

    def is_replayed(sample: dict[str, Any]) -> bool:
        exchange = read_call(LoggedCall(sample, is_transcript=True))
        if isinstance(exchange, Exchange):
            return exchange.end in prefixes or not ends.isdisjoint(exchange.prefixes.values())
        text = sample_text(sample)
        return any(opening in text for opening in openings)

    return [sample for sample in samples if not is_replayed(sample)]


def _opening(thread: Thread) -> str:
    texts = (message.content.strip() for message in thread.messages if message.role == "user")
    return next((text for text in texts if len(text) >= DISTINCTIVE_LENGTH), "")


def _distinct(threads: Sequence[Thread]) -> list[Thread]:
    """Of threads that differ only in their prompt, such as by a clock in it, keep the longest."""
    return list({thread.messages[0].content: thread for thread in threads}.values())


def _as_sample(thread: Thread, tools: list[Function]) -> dict[str, Any]:
    return {
        "messages": list(_messages(thread)),
        "tools": [{"type": "function", "function": tool} for tool in tools] or None,
    }


def _messages(thread: Thread) -> Iterator[dict[str, Any]]:
    if thread.system:
        yield {"role": "system", "content": thread.system}
    for position, message in enumerate(thread.messages):
        # Mistral's templates demand ids of nine characters.
        calls = {f"c{position:05}{number:03}": call for number, call in enumerate(message.calls)}
        listed = [
            {
                "id": key,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments or {}},
            }
            for key, call in calls.items()
        ]
        yield {"role": message.role, "content": message.content} | ({"tool_calls": listed} if listed else {})
        for key, call in calls.items():
            if call.result is not None:
                yield {"role": "tool", "tool_call_id": key, "content": call.result}
