"""Finds the steps that a message speaks of and the customer did not take, so that the customer can say so.

Without this, "Your phone could do with a restart. What does the status bar show?" would get the status bar
alone, and the agent would take it for the result of a restart.
"""

import re

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.telecom.clauses import NOT_A_REQUEST, plain_sentences
from qagent_mlflow.envs.telecom.instructions import instructions_in
from qagent_mlflow.envs.telecom.topics import SWITCHES, topics_in

_SWITCHING = (
    r"\b(?:turn|switch|toggl|flip|flick|get)(?:e|p?ing)? (?:\S+ ){0,4}o(?:n|ff)\b"
    r"|\b(?:disabl|enabl|disconnect|(?:de)?activat)(?:e|ing)?\b|\bo(?:n|ff), please"
)
# For each tool: its topic, the words that speak of using it, and what the customer has then not done.
_STEPS = {
    **{
        f"set_{name}": (name, _SWITCHING, f"changed the {name.replace('_', ' ')} setting")
        for name in SWITCHES
    },
    "set_network_mode": (
        "network_mode",
        r"\b(?:set|switch|chang|mov|put)(?:e|t?ing)? (?:\S+ ){0,5}to\b",
        "changed the network mode",
    ),
    "reset_apn": ("apn", r"\breset|\brestor(?:e|ing)\b", "reset the APN settings"),
    "restart_phone": ("phone", r"\b(?:restart|reboot|power[ -]cycl)(?:e|ing)?\b", "restarted the phone"),
    "reseat_sim": ("sim", r"\bre(?:seat|insert)(?:ing)?\b|\bback in\W*$", "reseated the SIM"),
    "grant_app_permission": ("permissions", r"\b(?:grant|allow)(?:ing)?\b", "granted a permission"),
    "accept_payment_request": ("payment", r"\b(?:accept|approv)(?:e|ing)?\b", "accepted a payment request"),
}
_CONDITIONAL = re.compile(r"\b(?:if|otherwise|whether|sometimes|can(?! you)|(?:this|that|it) will)\b")
_EARLIER_STEP = re.compile(r"\b(?:after|once|before) (?:\w+ing|you)\b[^,]*")
_PART_END = re.compile(r"[,;:(] | (?:and|then|so|until) ")


def unclear_steps(text: str, state: State) -> list[str]:
    taken = {step.tool for step in instructions_in(text, state)}
    if "reseat_sim" in taken:
        taken.add("restart_phone")
    parts = [
        (part, topics_in(part) or topics_in(sentence))
        for sentence, _ in plain_sentences(text)
        if not NOT_A_REQUEST.search(sentence) and not _CONDITIONAL.search(sentence)
        for part in _PART_END.split(_EARLIER_STEP.sub("", sentence))
    ]
    return [
        f"I have not {undone}, as I am not sure that you asked for it."
        for tool, (topic, words, undone) in _STEPS.items()
        if tool not in taken and any(topic in topics and re.search(words, part) for part, topics in parts)
    ]
