"""Reads what an agent's message wants of the user."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from qagent_mlflow.envs.users import phrases
from qagent_mlflow.envs.users.sentences import sentences
from qagent_mlflow.envs.users.topics import USUAL_TOPICS, wordings

_ENUMERATION = re.compile(r"[,(/]| (?:and|or|along with|as well as|plus|together with) ")
_TURN = re.compile(r" but |, (?:so|and) ")
_STATED_VALUE = re.compile(r": \S")


@dataclass
class Heard:
    # The parts of the message that ask for information.
    requests: list[str] = field(default_factory=list)
    # The sentences that ask for a yes.
    proposals: list[str] = field(default_factory=list)
    # The rest, without refusals and farewells.
    statements: list[str] = field(default_factory=list)
    # It expects something of the user, even if no topic can be made out.
    prompts: bool = False
    about_to_act: bool = False
    refuses: bool = False
    reports_done: bool = False
    closes: bool = False

    def asks_for(self, topic: str) -> bool:
        # The zip code of a new address is not the one that identifies the customer.
        if topic == "zip_code" and self.asks_for("address") and not self.asks_for("name"):
            return False
        return any(_names(request, topic) for request in self.requests)


def hear(message: str) -> Heard:
    heard = Heard()
    previous = ""
    list_is_asked_for = False
    for sentence in sentences(message):
        text = sentence.text
        if sentence.listed and list_is_asked_for and "?" not in text:
            _hear_entry(heard, text, previous)
            continue
        asks = _hear_sentence(heard, text, previous)
        if not sentence.listed:
            # The list after "which one?" holds the answers to choose from.
            list_is_asked_for = asks and not phrases.OPEN_QUESTION.search(text)
            previous = text
    return heard


def usual_topics(heard: Heard) -> list[str]:
    return [topic for topic in USUAL_TOPICS if heard.asks_for(topic)]


def mentions(texts: Iterable[str], topic: str) -> bool:
    return any(wordings(topic).search(text) for text in texts)


def _hear_entry(heard: Heard, entry: str, lead: str) -> None:
    if phrases.CONFIRMATION.search(entry):
        heard.proposals.append(entry)
    elif "confirm" in lead and _STATED_VALUE.search(entry) and not phrases.REQUEST.search(entry):
        heard.statements.append(entry)
        heard.proposals.append("please confirm")
    else:
        heard.requests.append(entry.rstrip(".;:"))


def _hear_sentence(heard: Heard, text: str, previous: str) -> bool:
    """Record what the sentence does, and return whether it asks for information."""
    is_question = "?" in text
    request = phrases.REQUEST.search(text)
    confirmation = phrases.CONFIRMATION.search(text)
    is_lost = bool(phrases.NOT_FOUND.search(text))
    refuses = bool(phrases.REFUSAL.search(text) and not is_lost and not phrases.WARNING.search(text))
    heard.refuses |= refuses
    if _only_closes(text) and not confirmation and not (request and _has_topic(text)):
        heard.closes = True
        heard.reports_done |= _reports_done(text)
        return False
    question = phrases.QUESTION.search(text) if is_question else None
    proposal = confirmation or (phrases.PROPOSAL if is_question else phrases.CONDITIONAL_OFFER).search(text)
    start = min((found.start() for found in (request, question) if found), default=0)
    opening = phrases.OPEN_QUESTION.search(text, start) if request or question else None
    if proposal and not (opening and opening.start() < proposal.start()):
        heard.proposals.append(text)
        # One sentence may want both: "confirm that you agree, and give me the reason".
        for also in phrases.REQUEST.finditer(text):
            if not phrases.CONFIRMATION.search(text[also.start() : also.end() + 12]):
                heard.requests.append(_without_purpose(text[also.start() :]))
        return False
    if request or is_question:
        wanted = _without_purpose(text[start:])
        heard.requests.append(wanted)
        if phrases.REFERS_BACK.search(wanted) and not _has_topic(wanted):
            heard.requests += _ENUMERATION.split(phrases.QUALIFIER.sub(",", f"{previous},{text[:start]}"))
        heard.prompts = True
        return True
    heard.prompts |= is_lost or bool(phrases.PROMPT.search(text))
    if refuses:
        # "I cannot cancel it, but I can exchange it" goes on to an alternative.
        text = "".join(_TURN.split(text, maxsplit=1)[1:])
    heard.about_to_act |= bool(phrases.ABOUT_TO_ACT.search(text) and not phrases.CONDITION.search(text))
    heard.reports_done |= _reports_done(text)
    heard.statements.append(text)
    return False


def _only_closes(text: str) -> bool:
    if not (closing := phrases.CLOSING.search(text)):
        return False
    before, other, _ = text[: closing.start()].rpartition(" or ")
    return not (other and phrases.PROPOSAL.search(before)) and "i can transfer" not in text


def _reports_done(text: str) -> bool:
    return bool(phrases.DONE.search(text) and not phrases.CONDITION.search(text))


def _without_purpose(request: str) -> str:
    return phrases.PURPOSE.split(request, maxsplit=1)[0].rstrip("?.!, ")


def _has_topic(text: str) -> bool:
    return any(_names(text, topic) for topic in USUAL_TOPICS if topic != "transfer")


def _names(request: str, topic: str) -> bool:
    pattern = wordings(topic)
    if not pattern.search(request):
        return False
    for part in _ENUMERATION.split(request):
        if found := pattern.search(part := part.strip()):
            qualifier = phrases.QUALIFIER.search(part)
            # "Help me with your name" qualifies nothing.
            if (
                not qualifier
                or found.start() < qualifier.start()
                or not _any_named(part[: qualifier.start()])
            ):
                return True
    return False


def _any_named(text: str) -> bool:
    return any(wordings(topic).search(text) for topic in USUAL_TOPICS)
