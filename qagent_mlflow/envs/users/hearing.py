"""Reads what an agent's message wants of the user."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from qagent_mlflow.envs.users import phrases
from qagent_mlflow.envs.users.sentences import Sentence, sentences
from qagent_mlflow.envs.users.topics import IDENTITY, USUAL_TOPICS, wordings

_ENUMERATION = re.compile(r"[,(/]| (?:and|or|along with|as well as|plus|together with) ")
_TURN = re.compile(r" but |, (?:so|and) ")
_CLAUSE_END = re.compile(r"(?:,| or| and| but| -) ")
_NEXT_QUESTION = re.compile(
    r"(?:,| and| -|;)(?: and| also| if so,?)* "
    r"(?=(?:shall|should|may|would|do|can|could|are|is) (?:i|we|you|that)\b"
    r"|(?:why|what|where|how) (?:do|is|are))"
)
_STATED_VALUE = re.compile(r": \S")
_ABOUT_THE_USER = re.compile(
    r"\byou(?:'re| are) (?:\w+ly |still |not )?(?:in|at|the|abroad|travell?ing)\b"
    r"|\byour (?:name|email|zip|phone|date of birth)(?: \w+)? (?:is|as)\b"
)
# In words. A question that is no longer than this is about the sentence before it.
_LONGEST_TAG = 4
_THANKS = re.compile(r"thank(?:s| you)(?: \w+){0,2} for [^,;-]*")


@dataclass
class Heard:
    # The parts of the message that ask for information.
    requests: list[str] = field(default_factory=list)
    # The requests that are whole questions, each of which the user has to answer or own up to.
    questions: list[str] = field(default_factory=list)
    # The sentences that ask for consent.
    proposals: list[str] = field(default_factory=list)
    # The rest, without refusals and farewells.
    statements: list[str] = field(default_factory=list)
    # A "yes" could be taken for the answer to a question of fact, or to something that was never asked.
    yes_could_mislead: bool = False
    # It expects something of the user, even if no topic can be made out.
    prompts: bool = False
    about_to_act: bool = False
    # It has a statement that is not plainly a report, a refusal or a courtesy.
    may_be_unfinished: bool = False
    refuses: bool = False
    reports_done: bool = False
    closes: bool = False

    @property
    def concludes(self) -> bool:
        return self.reports_done or self.refuses or self.closes

    def asks_for(self, topic: str) -> bool:
        # The zip code or the city of a new address does not say who or where the customer is.
        if topic in ("zip_code", "location") and self.asks_for("address") and not self.asks_for("name"):
            return False
        return any(_names(request, topic) for request in self.requests)


def hear(message: str) -> Heard:
    heard = Heard()
    previous = ""
    list_is_asked_for = False
    found = [part for sentence in sentences(message) for part in _single_questions(sentence)]
    has_plan = any(phrases.PLAN.search(part.text) or phrases.ACTION.search(part.text) for part in found)
    for sentence in found:
        text = sentence.text
        if sentence.listed and list_is_asked_for and "?" not in text:
            _hear_entry(heard, text, previous)
            continue
        asked = len(heard.requests)
        _hear_sentence(heard, text, previous, has_plan=has_plan)
        if not sentence.listed:
            # The list after "which one?" holds the answers to choose from.
            list_is_asked_for = len(heard.requests) > asked and not phrases.OPEN_QUESTION.search(text)
            previous = text
    if not (heard.proposals or heard.concludes):
        # "A zip code is all that I lack" has no form of request, and little else that it could mean.
        heard.requests += filter(_hints_at_identity, heard.statements)
    if not (heard.requests or heard.proposals):
        # "I can exchange it" is an offer only when the agent asks nothing else.
        heard.proposals += filter(_offers, heard.statements)
        heard.yes_could_mislead = True
    return heard


def usual_topics(heard: Heard) -> list[str]:
    return [topic for topic in USUAL_TOPICS if heard.asks_for(topic)]


def mentions(texts: Iterable[str], topic: str) -> bool:
    return any(wordings(topic).search(text) for text in texts)


def _single_questions(sentence: Sentence) -> list[Sentence]:
    """Split "Are you abroad, and shall I enable roaming?" in two."""
    first, *others = _NEXT_QUESTION.split(sentence.text)
    if not (others and "?" in sentence.text and phrases.QUESTION.match(first)):
        return [sentence]
    return [Sentence(f"{part.rstrip('?')}?", sentence.listed) for part in (first, *others)]


def _hear_entry(heard: Heard, entry: str, lead: str) -> None:
    if phrases.CONSENT.search(entry):
        heard.proposals.append(entry)
    elif "confirm" in lead and _STATED_VALUE.search(entry) and not phrases.REQUEST.search(entry):
        heard.statements.append(entry)
        heard.proposals.append("please confirm")
    else:
        heard.requests.append(entry.rstrip(".;:"))


def _hear_sentence(heard: Heard, text: str, previous: str, *, has_plan: bool) -> None:
    is_question = "?" in text
    request = phrases.REQUEST.search(text)
    consent = phrases.CONSENT.search(_THANKS.sub("", text))
    closing = phrases.CLOSING.search(text)
    if closing and not consent and not _asks_besides(text, closing, asks=bool(request or is_question)):
        heard.closes = True
        announces = _announces(text)
        heard.about_to_act |= announces and ("before" in text or not phrases.CONDITION.search(text))
        heard.may_be_unfinished |= announces or bool(phrases.ACTION.search(text))
        heard.reports_done |= bool(phrases.DONE.search(text[: closing.start()]))
        heard.refuses |= _refuses(text)
        return
    if not (request or is_question or consent):
        _hear_statement(heard, text)
        return
    heard.refuses |= _refuses(text)
    question = phrases.QUESTION.search(text) if is_question else None
    start = min((found.start() for found in (request, question) if found), default=0)
    opening = phrases.OPEN_QUESTION.search(text, start) if request or question else None
    proposal = _proposal(heard, text, previous, consent, has_plan=has_plan)
    if proposal and not (opening and opening.start() < proposal.start()):
        heard.proposals.append(text)
        # One sentence may want both: "confirm that you agree, and give me the reason".
        heard.requests += [
            _without_purpose(text[also.start() :])
            for also in (
                *phrases.REQUEST.finditer(text),
                *phrases.OPEN_QUESTION.finditer(text, proposal.end()),
            )
            if not phrases.CONSENT.search(text[also.start() : also.end() + 24])
            and re.search(r"(?:^|and |also |[,:] )$", text[: also.start()])
            and not text.startswith(("which is", "which will", "which would"), also.start())
        ]
        return
    # In "Three things: your name, your number and where are you?", the request begins at the colon.
    wanted = _without_purpose(text[min(start, text.find(": ") + 1 or start) :])
    heard.requests.append(wanted)
    heard.prompts = True
    heard.yes_could_mislead |= bool(phrases.QUESTION_OF_FACT.search(text)) and not opening
    if not _has_topic(wanted) and (phrases.REFERS_BACK.search(wanted) or phrases.CHECKS_SUMMARY.search(text)):
        heard.requests += _ENUMERATION.split(phrases.QUALIFIER.sub(",", f"{previous},{text[:start]}"))
    elif is_question and (opening or not request):
        heard.questions.append(wanted)


def _proposal(
    heard: Heard, text: str, previous: str, consent: re.Match[str] | None, *, has_plan: bool
) -> re.Match[str] | None:
    """Find where a sentence asks for consent. If it may ask for a fact instead, record that too."""
    is_question = "?" in text
    if is_question and phrases.ONLY_FACT.match(text):
        # After a plan, "Is the Visa okay?" and "Any questions before I start?" still hold up the agent.
        found = phrases.HOLDS_BACK.search(text) or (phrases.CHECKS_SUMMARY.search(text) if has_plan else None)
        heard.yes_could_mislead = True
        heard.requests += [text] if found else []
        return found
    found = consent or (phrases.PROPOSAL.search(text) if is_question else None)
    if not found and has_plan and (found := phrases.CHECKS_SUMMARY.search(text)):
        if not (phrases.BARE_CHECK.search(text) or phrases.ACTION.search(text)):
            heard.yes_could_mislead = True
            heard.requests.append(text)
    elif not found and not _has_topic(text) and (found := phrases.POINTS_BACK.match(text)):
        heard.yes_could_mislead = True
    # "You are in Ohio. Can you confirm?" gets the fact, and consent without a yes.
    subjects = [text, previous] if len(text.split()) <= _LONGEST_TAG else [text]
    if found and (claims := list(filter(_ABOUT_THE_USER.search, subjects))):
        heard.yes_could_mislead = True
        heard.requests += claims
    return found


def _hear_statement(heard: Heard, text: str) -> None:
    heard.prompts |= bool(phrases.NOT_FOUND.search(text) or phrases.PROMPT.search(text))
    refuses, is_courteous = _refuses(text), phrases.COURTESY.search(text)
    if refuses:
        heard.refuses = True
        # "I cannot cancel it, but I can exchange it" goes on to an alternative.
        text = "".join(_TURN.split(text, maxsplit=1)[1:])
    is_conditional = bool(phrases.CONDITION.search(text))
    heard.about_to_act |= _announces(text) and not is_conditional
    is_done = bool(phrases.DONE.search(text)) and not is_conditional
    heard.reports_done |= is_done
    is_harmless = is_done or not text or (is_courteous and not phrases.ACTION.search(text))
    heard.may_be_unfinished |= bool(phrases.UNFINISHED.search(text)) or not is_harmless
    heard.statements.append(text)


def _hints_at_identity(text: str) -> bool:
    is_on_file = phrases.HAS_IT.search(text) or re.search(r"\d|@", text)
    return not is_on_file and any(_names(text, topic) for topic in IDENTITY)


def _announces(text: str) -> bool:
    return bool(phrases.HOLDS_BACK.search(text) or phrases.ABOUT_TO_ACT.search(text))


def _offers(text: str) -> bool:
    return bool(phrases.OFFER.search(text) and not phrases.CONDITION.search(text))


def _refuses(text: str) -> bool:
    return bool(phrases.REFUSAL.search(text)) and not (
        phrases.NOT_FOUND.search(text) or phrases.WARNING.search(text)
    )


def _asks_besides(text: str, closing: re.Match[str], *, asks: bool) -> bool:
    """Return whether a sentence with a farewell in it also asks for or offers something."""
    # The farewell's own clause, such as "would you like anything else", proposes nothing.
    others = _CLAUSE_END.split(text[: closing.start()])[:-1] + _CLAUSE_END.split(text[closing.end() :])[1:]
    return bool(
        (asks and phrases.REQUEST.search(text) and _has_topic(text))
        or any(map(phrases.PROPOSAL.search, others))
        or "i can transfer" in text
    )


def _without_purpose(request: str) -> str:
    return phrases.PURPOSE.split(request, maxsplit=1)[0].rstrip("?.!, ")


def _has_topic(text: str) -> bool:
    return any(_names(text, topic) for topic in USUAL_TOPICS if topic != "transfer")


def _names(request: str, topic: str) -> bool:
    pattern = wordings(topic)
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
