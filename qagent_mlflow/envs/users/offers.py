"""Tells a request for confirmation from an offer of something that the user never asked for."""

import re
from enum import IntEnum

from qagent_mlflow.envs.users.hearing import Heard, mentions


class Proposal(IntEnum):
    """The kinds of proposal. If a message makes several, the user answers the one with the lowest value."""

    WANTED = 0
    # Words cannot tell a second choice that the user named from one that the agent thought of.
    DOUBTFUL = 1
    TRANSFER = 2
    UNWANTED = 3


_ACTIONS = tuple(
    re.compile(rf"\b(?:{words})")
    for words in (
        r"cancel|call off",
        r"return|sen[dt] (?:\S+ ){0,8}back|money back",
        r"exchang|swap|replac|chang|modif|updat|switch|different|correct (?:the|my|your|it)|mov(?:e|ing)\b",
        r"(?:re)?book\b|reorder|new order",
    )
)
_SALES = re.compile(
    r"\b(?:newsletter|sign up|extended warranty|store credit|voucher|special offer|loyalty program|survey)"
)
# These may as well be what the request is about, under another name.
_EXTRAS = re.compile(r"\b(?:upgrad|premium|subscri|insurance|discount|coupon|(?:bigger|larger|higher) \w+)")
_ASIDE = re.compile(r"\b(?:instead(?! of)|alternative(?:ly|s)?|other options|interested in|also|as well)\b")
CAN_DO = re.compile(
    r"\b(?:(?:i|we|you) (?:can|could|may) (?!not|see|only|confirm|understand|tell)|instead|alternative)"
)


def judge(heard: Heard, said: str, *, seeks_remedy: bool) -> Proposal:
    """Classify a proposal. `said` is the user's request, and `seeks_remedy` means that any fix is welcome."""
    telling = [text for text in subjects(heard) if _says_what(text)] or heard.proposals
    return min(_judge(text, heard, said.casefold(), seeks_remedy) for text in telling)


def subjects(heard: Heard) -> list[str]:
    """Return the sentences that say what is proposed. A bare "shall I?" points to an "I can" before it."""
    if any(map(_says_what, heard.proposals)):
        return heard.proposals
    return heard.proposals + [text for text in heard.statements if CAN_DO.search(text)]


def _says_what(text: str) -> bool:
    patterns = (*_ACTIONS, _SALES, _EXTRAS, _ASIDE)
    return mentions([text], "transfer") or any(pattern.search(text) for pattern in patterns)


def _judge(proposal: str, heard: Heard, said: str, seeks_remedy: bool) -> Proposal:
    if mentions([proposal], "transfer"):
        return Proposal.WANTED if mentions([said], "transfer") else Proposal.TRANSFER
    if _is_new(_SALES, proposal, said):
        return Proposal.UNWANTED
    proposed, asked = ({action for action in _ACTIONS if action.search(text)} for text in (proposal, said))
    aside = bool(_ASIDE.search(proposal))
    if _is_new(_EXTRAS, proposal, said) and not proposed & asked:
        return Proposal.UNWANTED if aside and not seeks_remedy else Proposal.DOUBTFUL
    if seeks_remedy or not (aside or heard.refuses):
        return Proposal.WANTED
    return Proposal.UNWANTED if proposed and asked and not proposed & asked else Proposal.DOUBTFUL


def _is_new(words: re.Pattern[str], proposal: str, said: str) -> bool:
    return any(word not in said for word in words.findall(proposal))
