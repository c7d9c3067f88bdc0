"""Decides whether the condition in an agent's request holds for the customer's phone."""

import re

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.telecom.clauses import NEGATION, Clause
from qagent_mlflow.envs.telecom.service import MESSAGING_PERMISSIONS, symptom
from qagent_mlflow.envs.telecom.topics import SWITCHES, last_topic, polarity, topics_in

_PERSISTS = re.compile(
    r"\b(?:still|persists?|continues?|fails?|slow)\b|(?:not|n't) (?:work|help|fix|improve|resolve)"
)
_NEEDS_HELP = re.compile(r"\b(?:unsure|not sure|need (?:\w+ )?help|questions)\b")
_BARE = re.compile(r"if (?:so|yes|no|not|it is|it's|it isn't|it is not|it's not)\W*|otherwise")
_SIM_WORDS = {"locked": r"lock|pin|puk", "unseated": r"missing|detect|no sim|recogni", "damaged": r"damage"}


def holds(clause: Clause, state: State) -> bool:
    """Return whether the condition holds. One that cannot be judged counts as met, so the call moves on."""
    condition, phone = clause.condition, state["phone"]
    if not condition:
        return True
    if _NEEDS_HELP.search(condition):
        return False
    if _BARE.fullmatch(condition):
        return _answer_holds(clause, state)
    if re.search(r"abroad|travel|overseas|outside", condition):
        return bool(phone["abroad"]) != bool(NEGATION.search(condition))
    topics = [*topics_in(condition), *topics_in(clause.text), *last_topic(clause.before)]
    topic = next((topic for topic in topics if topic != "phone"), None)
    if topic in SWITCHES and (on := polarity(condition, topic)) is not None:
        return bool(phone[topic] == on)
    if topic == "vpn" and "vpn" in condition:
        return bool(phone["vpn"])
    if _PERSISTS.search(condition):
        return symptom(state) is not None
    if topic == "sim" and (
        named := [key for key, words in _SIM_WORDS.items() if re.search(words, condition)]
    ):
        return phone["sim"] in named
    if topic == "apn" and re.search(r"wrong|incorrect|missing|empty|not|n't", condition):
        return bool(phone["apn"] != "default")
    if topic == "permissions" and re.search(r"missing|not|n't", condition):
        return not set(MESSAGING_PERMISSIONS) <= set(phone["permissions"])
    if modes := re.findall(r"\b[23]g\b", condition):
        return phone["network_mode"] in modes
    return True


def _answer_holds(clause: Clause, state: State) -> bool:
    """Judge "if so" and "if not", which refer to the last thing that was asked."""
    wants_yes = not re.search(r"\bnot?\b|n't|otherwise", clause.condition)
    for sentence in reversed(clause.before.split(". ")[:-1]):
        topics = [topic for topic in topics_in(sentence) if topic != "phone"]
        if len(topics) == 1 and topics[0] in SWITCHES and (on := polarity(sentence, topics[0])) is not None:
            return bool(state["phone"][topics[0]] == on) == wants_yes
        if re.search(r"abroad|travel", sentence):
            return bool(state["phone"]["abroad"]) == wants_yes
        if topics:
            break
    return wants_yes or symptom(state) is not None
