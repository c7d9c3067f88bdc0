"""Finds the parts of an agent's message that ask the customer for something."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

_LOOKING = """check recheck look see verify confirm tell let review find report read inspect examine peek
glance walk advise describe say mention""".split()
_DOING = """turn switch toggle set change select choose pick put enable activate disable deactivate connect
disconnect reconnect make ensure run test try attempt send reset restore restart reboot power reseat remove
take reinsert insert eject pop enter input type use unlock grant allow give accept approve pay complete open
go tap perform do browse load keep leave shut flip swipe wait navigate follow locate scroll press
repeat rerun retest redo retry flick hit click slide stop kill get bring move key punch
authorize bump knock drop push settle head dive jump fire shoot text""".split()
_VERBS = _LOOKING + _DOING
_GERUNDS = {
    form: verb for verb in _VERBS for form in (f"{verb}ing", f"{verb[:-1]}ing", f"{verb}{verb[-1]}ing")
}

_FILLER = (
    r"(?:(?:please|kindly|first|second|next|now|then|also|just|finally|lastly|simply|quickly|gently|carefully"
    r"|safely|yes|so|ok|okay|and|but|go ahead and|possibly|perhaps|maybe|afterwards?|do(?= please)) )*"
)
_LEAD_IN = (
    r"(?:could|can|would|will) (?:you|we)|mind|you(?: be)? able to|please|let's|let us"
    r"|(?:have|ask|get) you(?: to)?|(?:how|what) about|why (?:not|don't you)|worth|do is"
    r"|you like to(?: proceed with| go ahead with)?"
    r"|(?:time|best|idea|help|left is|remains is|do is|so kind as) to"
    r"|(?:if|once|when) you(?= (?:now |just )?(?:restart|reboot|turn|switch|run|reset|enter|accept|reseat))"
    r"|i(?:'d| would)? (?:recommend|suggest|advise)(?: that)?(?: you)?"
    r"|i(?:'d| would|'ll| will)? (?:like|need|want|ask) you to"
    r"|(?:you(?: may| might)?|we)(?:'ll| will)?(?: also| now| then| first| just| still)?"
    r" (?:need to|should(?! (?:now )?see)|must|have to)|you(?:'ll| will| may| might) want to"
    r"|(?<!if )(?<!so )you can(?! see)|if you(?: could|'d)|(?:step|thing|fix)(?: \w+){0,2} (?:is|would be) to"
    r"|(?:be sure|make sure|remember|don't forget|instructions|prompts|settings) to"
    r"|(?:start|begin|do (?:this|that|so)|let's(?: \w+){1,4}) by"
)
_BOUNDARY = r"^|[,:;(] ?| - |\b(?:and|then) "
_REQUEST = re.compile(
    rf"(?:(?P<led>\b(?:{_LEAD_IN}) )|{_BOUNDARY}){_FILLER}"
    r"(?P<no>(?:do not|don't|not|never|avoid|no need to) )?(?P<trying>try (?:to |and )?)?"
    rf"(?:double-|re-)?(?P<verb>{'|'.join([*_GERUNDS, *_VERBS])})\b(?!'s| us\b| you\b| sure to\b)"
    rf"|(?:{_BOUNDARY}){_FILLER}(?P<asks>is|are|does|do|did|has|have|any|what|which|how"
    rf"|can you(?! {_FILLER}(?:{'|'.join(_VERBS)})))\b"
)
# What follows these explains a request, or is the agent's own plan.
_ASIDE = re.compile(
    r"\b(?:since|because|so|which (?:is|are|can|will|may|should|could|would)"
    r"|as (?:this|it|that|they|sometimes|\w+ (?:\w+ ){0,2}(?:can|may))|i'll|i will|i can|we'll|we can|we will"
    r"|but|not|without|instead of|rather than|before|after|once|when|while|until|unless|if you need"
    r"|to (?:help|restore|fix|resolve|improve|apply|get|refresh|ensure|make))\b"
    r"(?<! is not)(?<!'s not)(?<! are not)(?<!'re not)(?<! do not)(?<! or not)"
)
_OWN_PLAN = re.compile(
    r"\b(?:i'll|i will|i can|i'm going to|i am going to|let me(?! know)|we'll|we can|i've|i have|how to"
    r"|(?:like|want) (?:me to|help|(?:\S+ )?instructions))\b"
)
_ANOTHER_TIME = re.compile(r"\b(?:later|in the future|whenever|next time|ever)\b")
_RECAP = re.compile(r"\byou(?:'ve| have)\b.*, (?:and )?\w+ed\b")
NEGATION = re.compile(r"\b(?:not?|never|neither|nor|without|avoid\w*|except|other than|anything but)\b|n't")
# The sentence is about the past, the future or the agent's own work, or it rules something out.
NOT_A_REQUEST = re.compile(
    rf"{_OWN_PLAN.pattern}|{_ANOTHER_TIME.pattern}|{NEGATION.pattern}"
    r"|\b(?:thank\w*(?: you)? for|since|already|you've|you have \w+ed|did|was|were|fixed|i need to|shall i"
    r"|(?:on|for) (?:your|the) (?:line|account)|(?:ok|okay) to|should i|took|worked|helped)\b"
)
_CONDITION = re.compile(rf"(?:^|[,;:] |\band ){_FILLER}(if [^,]*|otherwise)")
_TRAILING_CONDITION = re.compile(r"(?<!see )\b(?:only )?if .*")
_BULLET = re.compile(r"^\s*(?:[-\u2022*]|(?:step )?\d+[.):])(?:\s+|$)")
# In words. A longer entry of a list is an explanation.
_LONGEST_ENTRY = 8
_MUST = r"(?:(?:will|now|just|also|then) )*(?:needs?|must|has|have)(?: to be| be)? "
_ONE = r"(?<!after )\b(?:an?|another|one (?:more|last|final)) (?:\w+ ){0,2}?"
# Requests that are not in the imperative, and their plain forms.
_REWRITES = (
    (r"\bre-(?=enable)", ""),
    (r"\bre-(seat|insert|start|run|test|check|try)", r"re\1"),
    (
        r"\bpower[ -]cycle|\bpower (?:it|(?:the|your) \w+) (?:down|off),? and (?:\w+ ){0,2}(?:up|on)",
        "restart",
    ),
    (r"\b(?:hit|tap|press) (reset|accept|approve)\b(?! to default)", r"\1 it"),
    (r"\bi(?:'d like| need| want) to (?:know|see|hear)", "please tell me"),
    (r"\b(?:update|change|adjust) (?:the |your )?(?:\S+ ){0,2}permissions to (?=allow|grant)", ""),
    (rf"(?:phone|device|it) {_MUST}re(?:start|boot)(?:ed|ing)", ", restart"),
    (rf"((?:the )?\w+(?: settings| card)?) {_MUST}(reset|reseat)\w*", r", \2 \1"),
    (
        r"(^|, )((?:\w+[ -]){1,5}?)(?:must|needs? to|ha(?:s|ve) to|should(?= be (?:\w+ )?off)) be ",
        r"\1make sure \2is ",
    ),
    (r"\b(?:have|take) (?:an?|another) (?:\w+ )?(?:look|peek|glance)\b", "look"),
    (r"\bgiv\w+ (.{1,30}?) (?:an?|another|one more) (?:\w+ )?(?:try|go|shot|whirl|spin)\b", r"try \1"),
    (r"\b((?:tap|press|toggle|hit|click|slide)\b.*) to (?=(?:turn|switch|\w{2,3}able|disconnect) )", r"\1, "),
    (r"^(\w+ing) (?=.*\b(?:should|will|would|ought to) (?:\w+ )?(?:help|fix|do|sort|solve|get))", r"try \1 "),
    (r"let me know (?:once|when|after) you(?:'ve| have)? (?:accepted|paid|approved)", "please accept"),
    (r"\b(tap|tapping|press) on\b", r"\1"),
    (r"\b(?:choose|tap|select|press) (disconnect|turn off|turn on)(?=\W*$| or )", r"\1 it"),
)
# These apply only to a sentence that could be a request. They cover steps that have no verb, and any lead-in.
_LOOSE_REWRITES = (
    (rf"{_ONE}(?:restart|reboot)\b(?! can| may)", ", restart"),
    (rf"(?:{_ONE}|^)(speed test|test (?:picture|photo|mms))\b(?! can| may| says| shows| is)", r", run a \1"),
    (r"(?<=\w) to (?=(?:turn|switch|disable|enable|disconnect|reset|restart|reboot|reseat|grant) )", ", "),
    (
        r"(?:^|, |and )(airplane mode|data saver|wi-?fi calling|(?:the )?vpn):? (?:\w+ to go |back )?off\b",
        r", turn off \1",
    ),
    (r"(?:^|, |and )(mobile data|data roaming):? (?:\w+ to go |back )?on(?=[,.]|$| and)", r", turn on \1"),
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
    sentence: str


def requests_in(message: str) -> Iterator[Clause]:
    before = ""
    heading: Clause | None = None
    for sentence, listed in plain_sentences(message):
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
        yield Clause(verb, text, condition, before + head, sentence)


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
        if joined and not (asking or direct) and (re.match(r"\W*and ", match[0]) or _RECAP.search(sentence)):
            continue
        if match["verb"] in _GERUNDS and not (match["led"] or match["trying"] or (joined and asking)):
            continue
        if match["asks"] and not sentence.endswith("?"):
            continue
        asking = True
        yield match


@lru_cache(maxsize=1)
def plain_sentences(message: str) -> tuple[tuple[str, bool], ...]:
    """Return each sentence in plain lower case, and whether it belongs to a list item.

    The result is kept, because the customer reads each message three times.
    """
    sentences = []
    text = message.casefold().replace("\u2019", "'").replace("\u2011", "-").replace("_", " ")
    text = re.sub(r"\*\*|[`\"\u201c\u201d#]|\be\.g\.,?|\bi\.e\.,?|\(\)", "", text)
    for line in text.splitlines():
        plain = re.sub(r" ?[\u2013\u2014] ?", " - ", _BULLET.sub("", line).replace("*", ""))
        for part in re.split(r"(?<=[.!?]) |(?<= )\d\) ", " ".join(plain.split())):
            sentence = part.strip()
            for pattern, form in _REWRITES:
                sentence = re.sub(pattern, form, sentence)
            if not NOT_A_REQUEST.search(sentence):
                for pattern, form in _LOOSE_REWRITES:
                    sentence = re.sub(pattern, form, sentence)
            if sentence:
                sentences.append((sentence, bool(_BULLET.match(line))))
    return tuple(sentences)
