"""Finds the parts of an agent's message that ask the customer for something."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

_LOOKING = "check look see verify confirm tell let review find report".split()
_DOING = """turn switch toggle set change select choose pick put enable activate disable deactivate connect
disconnect reconnect make ensure run test try attempt send reset restore restart reboot power reseat remove
take reinsert insert eject pop enter input type use unlock grant allow give accept approve pay complete open
go tap perform do browse load keep leave shut flip swipe wait navigate follow locate scroll press""".split()
_VERBS = _LOOKING + _DOING
_GERUNDS = {
    form: verb for verb in _VERBS for form in (f"{verb}ing", f"{verb[:-1]}ing", f"{verb}{verb[-1]}ing")
}

_FILLER = (
    r"(?:(?:please|kindly|first|second|next|now|then|also|just|finally|lastly|simply|quickly|gently|carefully"
    r"|safely|yes|so|ok|okay|and|but|go ahead and) )*"
)
_LEAD_IN = (
    r"(?:could|can|would|will) you(?: mind)?|would you be able to|are you able to|please|let's|let us"
    r"|i(?:'d| would)? (?:recommend|suggest|advise)(?: that)?(?: you)?"
    r"|i(?:'d| would|'ll| will)? (?:like|need|want|ask) you to"
    r"|(?:you(?: may| might)?|we)(?:'ll| will)?(?: also| now| then| first| just| still)?"
    r" (?:need to|should(?! (?:now )?see)|must|have to)"
    r"|(?<!if )(?<!so )you can(?! see)|if you could|(?:step|thing|fix)(?: \w+){0,2} (?:is|would be) to"
    r"|(?:be sure|make sure|remember|don't forget|instructions|prompts|settings) to"
    r"|(?:start|begin|do (?:this|that|so)|let's(?: \w+){1,4}) by"
)
_BOUNDARY = r"^|[,:;(] ?| - |\b(?:and|then) "
_REQUEST = re.compile(
    rf"(?:(?P<led>\b(?:{_LEAD_IN}) )|{_BOUNDARY}){_FILLER}"
    r"(?P<no>(?:do not|don't|not|never|avoid|no need to) )?(?P<trying>try (?:to |and )?)?"
    rf"(?:double-|re-)?(?P<verb>{'|'.join([*_GERUNDS, *_VERBS])})\b(?!'s| us\b| you\b| sure to\b)"
    rf"|(?:{_BOUNDARY}){_FILLER}(?P<asks>is|are|does|do you|did|what|which|how many"
    rf"|can you(?! {_FILLER}(?:{'|'.join(_VERBS)})))\b"
)
# What follows these explains a request, or is the agent's own plan.
_ASIDE = re.compile(
    r"\b(?:since|because|so|which (?:is|are|can|will|may|should|could|would)"
    r"|as (?:this|it|that|they|sometimes|\w+ (?:\w+ ){0,2}(?:can|may))|i'll|i will|i can|we'll|we can|we will"
    r"|but|not|without|instead of|rather than|before|after|once|when|while|until|unless|if you need"
    r"|to (?:help|restore|fix|resolve|improve|apply|get|refresh|ensure|make))\b"
    r"(?<! is not)(?<!'s not)(?<! are not)(?<! or not)"
)
_OWN_PLAN = re.compile(
    r"\b(?:i'll|i will|i can|i'm going to|i am going to|let me(?! know)|we'll|we can|i've|i have|how to"
    r"|(?:like|want) (?:me to|help|(?:\S+ )?instructions))\b"
)
_ANOTHER_TIME = re.compile(r"\b(?:later|in the future|whenever|next time|ever)\b")
_RECAP = re.compile(r"\byou(?:'ve| have)\b.*, (?:and )?\w+ed\b")
_CONDITION = re.compile(rf"(?:^|[,;:] |\band ){_FILLER}(if [^,]*|otherwise)")
_TRAILING_CONDITION = re.compile(r"(?<!see )\b(?:only )?if .*")
_BULLET = re.compile(r"^\s*(?:[-\u2022*]|(?:step )?\d+[.):])(?:\s+|$)")
# In words. A longer entry of a list is an explanation.
_LONGEST_ENTRY = 8
# Requests that are not in the imperative, and their plain forms.
_REWRITES = (
    (r"^((?:\w+[ -]){1,4})(?:must|needs to|has to) be ", r"make sure \1is "),
    (r"let me know (?:once|when|after) you(?:'ve| have)? (?:accepted|paid|approved)", "please accept"),
    (r"\b(tap|tapping|press) on\b", r"\1"),
    (r"\b(?:choose|tap|select|press) (disconnect|turn off|turn on)(?=\W*$| or )", r"\1 it"),
    (r"\bre-(seat|insert|start)", r"re\1"),
)


@dataclass(frozen=True)
class Clause:
    # The request's verb in its plain form, or "check" for anything that only asks to look.
    verb: str
    # What follows the verb.
    text: str
    condition: str
    # All that the message said earlier, which is where "it" points.
    before: str


def requests_in(message: str) -> Iterator[Clause]:
    before = ""
    heading: Clause | None = None
    for sentence, listed in _sentences(message):
        clauses = list(_clauses(sentence, before))
        if listed and heading and not clauses and len(sentence.split()) <= _LONGEST_ENTRY:
            # An entry under "Please turn off:" has no verb of its own.
            yield replace(heading, text=f"{heading.text} {_ASIDE.split(sentence)[0]}", before=before)
        elif not listed:
            heading = clauses[-1] if clauses and sentence.endswith(":") else None
        yield from clauses
        before += f"{sentence.rstrip('.')}. "


def _clauses(sentence: str, before: str) -> Iterator[Clause]:
    matches = list(_requests(sentence))
    for match, end in zip(matches, [*(later.start() for later in matches[1:]), None], strict=False):
        head = sentence[: match.start("verb" if match["verb"] else "asks")]
        text = _ASIDE.split(sentence[match.end() : end])[0]
        if match["no"] or _ANOTHER_TIME.search(head + text):
            continue
        verb = _GERUNDS.get(match["verb"], match["verb"]) or "check"
        condition = ["", *_CONDITION.findall(head)][-1]
        if verb in _LOOKING:
            verb = "check"
        elif trailing := _TRAILING_CONDITION.search(text):
            text, condition = text[: trailing.start()], trailing[0]
        yield Clause(verb, text, condition, before + head)


def _requests(sentence: str) -> Iterator[re.Match[str]]:
    asking = False
    for match in _REQUEST.finditer(sentence):
        joined = not match["led"] and match.start() > 0
        direct = (
            bool(match["led"] and not match["led"].endswith(("s to ", "we need to "))) or "please" in match[0]
        )
        # "I'll check the line and reset it" and "thanks for checking and restarting" ask for nothing.
        plans = [plan.start() for plan in _OWN_PLAN.finditer(sentence, 0, match.end())]
        if plans and not direct and not re.search(r"[,:;]", sentence[plans[-1] : match.end()]):
            continue
        if not (asking or direct) and (
            re.match(r"\W*and ", match[0]) or (joined and _RECAP.search(sentence))
        ):
            continue
        if match["verb"] in _GERUNDS and not (match["led"] or match["trying"] or (joined and asking)):
            continue
        if match["asks"] and not sentence.endswith("?"):
            continue
        asking = True
        yield match


def _sentences(message: str) -> Iterator[tuple[str, bool]]:
    """Yield each sentence in plain lower case, and whether it belongs to a list item."""
    text = message.casefold().replace("\u2019", "'").replace("\u2011", "-").replace("_", " ")
    text = re.sub(r"\*\*|[`\"\u201c\u201d#]|\be\.g\.,?|\bi\.e\.,?|\(\)", "", text)
    for line in text.splitlines():
        plain = re.sub(r" ?[\u2013\u2014] ?", " - ", _BULLET.sub("", line).replace("*", ""))
        for part in re.split(r"(?<=[.!?]) |(?<= )\d\) ", " ".join(plain.split())):
            sentence = part.strip()
            for pattern, form in _REWRITES:
                sentence = re.sub(pattern, form, sentence)
            if sentence:
                yield sentence, bool(_BULLET.match(line))
