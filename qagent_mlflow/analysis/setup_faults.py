"""Tells from a baseline's first episodes whether the set-up is broken, as opposed to the model being weak.

A weak model fails in varied ways. A wrong parser, template or limit fails nearly every episode alike.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from qagent_mlflow.analysis.errors import calls_of, error_pattern
from qagent_mlflow.analysis.privacy import own_replies
from qagent_mlflow.analysis.unscored import unscored_causes
from qagent_mlflow.episode import UNSCORABLE, Channel, Episode, Message, Termination, ToolCall

# How many episodes of each suite are judged, and the fewest that can show a fault.
FIRST_EPISODES = 16
_FEWEST_EPISODES = 3
_NEARLY_ALL = 0.9
_LONGEST_REPLY = 600
# A weak model's calls fail in the other channels too, so those show nothing about the set-up.
_SETUP_CHANNELS = (Channel.MALFORMED_CALL, Channel.UNKNOWN_TOOL, Channel.BAD_ARGUMENTS, Channel.OTHER)


class Symptom(Enum):
    UNSCORED = auto()
    REJECTED_CALLS = auto()
    PROMPT_TOO_LONG = auto()
    CUT_OFF_WHILE_THINKING = auto()
    SWALLOWED_REPLIES = auto()


@dataclass(frozen=True)
class SetupDiagnosis:
    symptom: Symptom
    # How many of the episodes, or of the calls, show it.
    count: int
    total: int
    # The text of the commonest fault or error, and that error's channel.
    error: str = ""
    channel: Channel | None = None
    # What the model wrote in one of the episodes, where it got to write anything.
    raw_reply: str | None = None


def diagnose_setup(episodes: Sequence[Episode]) -> SetupDiagnosis | None:
    """Judge the first episodes of one suite. Return None if they show no fault of the set-up."""
    episodes = [own_replies(episode) for episode in episodes if UNSCORABLE not in episode.labels]
    if len(episodes) < _FEWEST_EPISODES:
        return None
    scored = [episode for episode in episodes if episode.scored]
    if faults := _nearly_all(episodes, lambda episode: not episode.scored):
        cause = unscored_causes(episode.fault for episode in faults)[0][0]
        return SetupDiagnosis(Symptom.UNSCORED, len(faults), len(episodes), cause)
    if len(scored) < _FEWEST_EPISODES:
        return None
    found = _rejected_calls(scored) or _unusable_replies(scored)
    return replace(found, raw_reply=None) if found and episodes[0].private else found


def _rejected_calls(episodes: Sequence[Episode]) -> SetupDiagnosis | None:
    calling = [episode for episode in episodes if calls_of(episode)]
    if len(calling) < max(_FEWEST_EPISODES, len(episodes) / 2):
        return None
    reasons = Counter(_reason(call) for episode in calling for call in calls_of(episode))
    [(reason, count)] = reasons.most_common(1)
    # One episode that repeats a call ten times must not outweigh several whose calls work.
    never_working = _nearly_all(calling, lambda episode: all(call.error for call in calls_of(episode)))
    if reason[0] not in _SETUP_CHANNELS or count < _NEARLY_ALL * reasons.total() or not never_working:
        return None
    message, call = next(
        (message, call)
        for episode in calling
        for message in episode.messages
        for call in message.calls
        if _reason(call) == reason
    )
    error = "" if episodes[0].private else call.result or ""
    return SetupDiagnosis(Symptom.REJECTED_CALLS, count, reasons.total(), error, reason[0], _raw(message))


def _reason(call: ToolCall) -> tuple[Channel | None, str]:
    """Return what calls that failed for the same reason have in common, whichever tool they called."""
    if call.error in (None, Channel.MALFORMED_CALL):
        return call.error, ""
    if call.error is Channel.UNKNOWN_TOOL:
        # A parser leaves the same debris in every name, while a weak model invents many names.
        name = call.name or ""
        return call.error, name if name.isidentifier() else "debris"
    if not isinstance(call.arguments, dict) or not call.arguments:
        return call.error, f"arguments of type {type(call.arguments).__name__}"
    return call.error, re.sub(re.escape((call.name or "").lower()), "", error_pattern(call))


def _unusable_replies(episodes: Sequence[Episode]) -> SetupDiagnosis | None:
    def ended(termination: Termination, check: Callable[[Message], object]) -> list[Episode]:
        return _nearly_all(
            episodes, lambda episode: episode.termination is termination and check(episode.messages[-1])
        )

    # A replay ends in an overflow only if each of its histories did.
    if ended(Termination.CONTEXT_OVERFLOW, lambda last: last.replayed) or (
        ended(Termination.CONTEXT_OVERFLOW, lambda last: last.role == "user")
        and not any(message.role == "assistant" for episode in episodes for message in episode.messages)
    ):
        return SetupDiagnosis(Symptom.PROMPT_TOO_LONG, len(episodes), len(episodes))
    thinking = ended(Termination.CUT_OFF, lambda last: last.reasoning and not last.content.strip())
    swallowed = ended(Termination.EMPTY_REPLY, lambda last: (last.completion_tokens or 0) > 2)
    for symptom, found in (
        (Symptom.CUT_OFF_WHILE_THINKING, thinking),
        (Symptom.SWALLOWED_REPLIES, swallowed),
    ):
        if found:
            return SetupDiagnosis(symptom, len(found), len(episodes), raw_reply=_raw(found[0].messages[-1]))
    return None


def _nearly_all(episodes: Sequence[Episode], holds: Callable[[Episode], object]) -> list[Episode]:
    """Return the episodes for which the condition holds if they are nearly all, and otherwise none."""
    found = [episode for episode in episodes if holds(episode)]
    return found if len(found) >= _NEARLY_ALL * len(episodes) else []


def _raw(message: Message) -> str:
    text = message.raw or message.content
    parts = [text or message.reasoning or "", *(call.raw for call in message.calls if not text)]
    return " ".join(filter(None, parts))[:_LONGEST_REPLY]
