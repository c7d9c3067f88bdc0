"""The words in which agents ask for a topic."""

import re
from dataclasses import dataclass
from functools import cache

_ID = r"(?:ids?|numbers?|no\.|#|references?|codes?|identifiers?)"
_GOODS = r"(?:item|product|article)(?:s|\(s\))?"


def _identifier(thing: str) -> str:
    return (
        rf"(?:{thing})(?:s|'s)? {_ID}|{_ID} (?:of|for) (?:the|your|that|this|each) (?:{thing})s?"
        rf"|(?:which|what) (?:\w+ ){{0,3}}(?:{thing})s?"
    )


@dataclass(frozen=True)
class _Usual:
    wordings: str
    # How the user names it on saying that they do not have it. None for a wish, which one cannot lack.
    spoken: str | None = None


_USUAL = {
    "name": _Usual(
        r"(?<!product )(?<!item )(?<!app )(?<!user )(?<!network )(?<!plan )(?<!street )(?<!point )"
        r"(?:(?:full|first|last|family|customer) )?names?(?! of (?!the (?:account|customer)))|surname"
        r"|who(?:m)? (?:am i|i am|i'm) (?:speaking|talking|chatting|helping)"
        r"|who(?:'s| is) (?:calling|speaking|this)|who(?:m)? do i have"
        r"|you the (?:account )?holder",
        "name",
    ),
    "email": _Usual(
        r"(?<!confirmation )(?<!get an )(?<!you an )(?<!receive an )(?<!check your )e-?mail(?: address)?",
        "email address",
    ),
    "zip_code": _Usual(r"zip(?: ?code)?|post(?:al)? ?code", "zip code"),
    "phone_number": _Usual(
        r"(?:(?:tele)?phone|mobile|cell|contact|line)(?:'s)? (?:numbers?|no\.|#)"
        r"|^phone$|which (?:line|number)"
        r"|(?:your|the|its|name and|best|what) number(?! of| for (?:the|your) order)|^(?:number|mobile)$"
        r"|number of (?:the|your) (?:\w+ )?(?:line|phone)",
        "phone number",
    ),
    "date_of_birth": _Usual(r"dates? of birth|birth ?(?:date|day)|dob|when .{0,9} born", "date of birth"),
    "customer_id": _Usual(
        rf"(?:customer|user|account|client|member(?:ship)?) {_ID}|user ?name", "customer ID"
    ),
    "order_id": _Usual(rf"{_identifier('order|purchase')}|order details", "order number"),
    "reservation_id": _Usual(
        rf"{_identifier('reservation|booking')}|confirmation (?:number|code)", "reservation number"
    ),
    "item": _Usual(
        rf"(?<!with the )(?<!for the )(?<!^is the )(?:names? of the )?{_GOODS}"
        r"|what (?:\w+ ){1,4}to (?:return|send back)"
        r"|what (?:\w+ ){1,4}to exchange$"
    ),
    "reason": _Usual(
        r"reasons?|why|no longer needed|by mistake|(?:wrong|problem|issue|matter|trouble) with|what happened"
        r"|how come|prompt(?:s|ed|ing)|went wrong|what's wrong|what (?:made|led|brought)|behind the"
        r"|faulty|defective|damaged|broken|change[ds]? (?:of|your) mind"
    ),
    "payment_method": _Usual(
        rf"payment (?:methods?|options?|details|information|{_ID})|(?:method|form|means) of payment|paypal"
        r"|refund (?:method|destination)|(?:credit|debit|gift|which|what) cards?|original payment"
        r"|(?:how|where) (?:\w+ ){1,6}(?:pay|paid|refund(?:ed)?|money|cover)|refund (?:\w+ ){0,2}(?:go|sent)"
    ),
    "address": _Usual(
        r"(?<!mail )(?:(?:new|shipping|delivery) )?address(?:es)?(?! (?:this|that|the|your|it)\b)|street"
        r"|where (?!.*(?:refund|money))(?:\w+ ){1,6}(?:ship\w*|deliver\w*|sen[dt]\w*|go|moving|headed)"
    ),
    "option": _Usual(
        r"(?<!payment )(?:options?|preferences?|choice)|variants?|versions?|colou?rs?|sizes?|materials?"
        rf"|specifications?|replacements?|which (?:one|of these|of the following)|(?:new|different) {_GOODS}"
        r"|which (?:\w+ ){1,4}prefer|you(?:'d| would) prefer|(?:ex)?changed (?:to|for)$|swapped for$|new one"
        r"|(?:like|want) (?:different|changed)"
        r"|(?:what|which) (?:\w+ ){1,9}(?:instead|in its place|in exchange)"
        r"|(?:exchange|swap|change|replace) (?:\w+ ){1,4}(?:for|to|with)$"
    ),
    "amount": _Usual(r"amount|how (?:much|many)|quantity|number of (?:gb|gigabytes)"),
    "location": _Usual(
        r"locat(?:ion|ed)|whereabouts|where (?:\w+ ){0,3}(?:are you|you are|you're)|abroad|overseas"
        r"|city|town|country|(?:which|what|home) area"
        r"|(?:are you|you are|you're) (?:\w+ly |still |now )?(?:in|near|(?:at )?home|based|calling from)"
        r"|you(?:'re| are)? (?:currently )?travell?ing"
        r"|outside (?:of )?(?:the|your) (?:\w+ )?(?:us|united states|network|area)"
    ),
    "transfer": _Usual(
        r"transfer(?:ring)? (?:you|this|the (?:call|chat|case))|be transferred|a transfer|human|escalat\w+"
        r"|(?:connect|put) you (?:with|to|through)|supervisor|specialist|representative|colleague"
        r"|department"
    ),
}
USUAL_TOPICS = tuple(_USUAL)
IDENTITY = frozenset({"name", "email", "zip_code", "phone_number", "date_of_birth", "customer_id"})


@cache
def canonical(topic: str) -> str:
    """Return a topic's usual name, such as `zip_code` for `postcode`. An unknown topic keeps its own."""
    if topic in _USUAL:
        return topic
    return next((usual for usual in _USUAL if wordings(usual).fullmatch(_words(topic))), topic)


@cache
def wordings(topic: str) -> re.Pattern[str]:
    if topic in _USUAL:
        return _whole(_USUAL[topic].wordings)
    thing, _, last = _words(topic).rpartition(" ")
    if thing and re.fullmatch(_ID, last):
        return _whole(_identifier(re.escape(thing)))
    turned = rf"|{re.escape(last)}s? (?:of|for) (?:\w+ )?{re.escape(thing)}" if thing else ""
    return _whole(rf"{re.escape(_words(topic))}(?:e?s)?{turned}")


def has_cue(text: str, cues: tuple[str, ...]) -> bool:
    return any(_cue(cue).search(text) for cue in cues if cue.strip())


def spoken(topic: str) -> str | None:
    return _USUAL[topic].spoken if topic in _USUAL else None


@cache
def _cue(cue: str) -> re.Pattern[str]:
    return _whole(rf"{re.escape(_words(cue))}(?:e?s|e?d|ing)?")


def _words(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _whole(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{pattern})(?!\w)")
