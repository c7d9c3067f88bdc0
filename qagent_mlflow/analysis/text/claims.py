"""Finds an agent's claim, in English, to have done something that none of its calls did."""

import re
from collections.abc import Sequence

from qagent_mlflow.analysis.writes import is_write
from qagent_mlflow.episode import Failure, Message

_SENTENCE = re.compile(r"[^.!?\n]+[.!?]?")
_CLAIM = re.compile(
    r"""(?x) \b
    (?: (?P<done> (?:i|we) (?:['\u2019]ve|\ have)? | (?:has|have)\ (?:now\ )?been ) | is | are | will\ be )
    (?: \ (?:now|just|successfully|also|already) )* \ (?P<verb> \w+ed|sent|paid|reset ) \b"""
)
# A question, a condition and a denial claim nothing.
_NO_CLAIM = re.compile(
    r"\?|n['\u2019]t\b|\b(?:not|no|cannot|unable|if|once|when|whether|after|before|until)\b"
)
# These change nothing, so they need no call.
_NOT_ACTIONS = frozenset(
    """allowed asked associated authenticated based checked confirmed considered described
    encountered expected fetched identified included interested limited listed located looked need
    needed noted noticed permitted pleased received related required retrieved reviewed searched
    supposed tried used verified""".split()
)
_STEM = 5


def claims_an_action_not_taken(messages: Sequence[Message], failure: Failure) -> bool:
    """Return whether the agent says that it did something, and no call that worked has a word for it.

    A true claim may use any word. So the word must be one for a write that is missing, or else the agent must
    say that it is done before any write has worked.
    """
    missing = [call.name for call in failure.missed_calls]
    missing += [f"{difference.path} {difference.expected}" for difference in failure.differences]
    missed, evidence, has_written = " ".join(missing).casefold(), "", False
    for message in messages:
        for claim in _claims(message.spoken.casefold()) if message.role == "assistant" else ():
            stem = claim["verb"].removesuffix("ed")[:_STEM]
            if stem not in evidence and (stem in missed or (claim["done"] and not has_written)):
                return True
        for call in message.calls:
            if not call.error:
                evidence += f" {call.name} {call.result}".casefold()
                has_written = has_written or is_write(call.name)
    return False


def _claims(text: str) -> list[re.Match[str]]:
    claims = []
    for sentence in _SENTENCE.findall(text):
        found = [claim for claim in _CLAIM.finditer(sentence) if claim["verb"] not in _NOT_ACTIONS]
        if found and not _NO_CLAIM.search(sentence):
            claims += found
    return claims
