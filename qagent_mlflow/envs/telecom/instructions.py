"""Which actions on the phone an agent's message asks for. The scripted user does these, and no others."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

from pydantic import JsonValue

from qagent_mlflow.envs.domain.domain import State
from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.telecom import phone
from qagent_mlflow.envs.telecom.clauses import NEGATION, Clause, requests_in
from qagent_mlflow.envs.telecom.conditions import holds
from qagent_mlflow.envs.telecom.service import MESSAGING_PERMISSIONS, data_speed, has_service, sends_pictures
from qagent_mlflow.envs.telecom.topics import CHECKS, SWITCHES, last_topic, objects_in, polarity, topics_in
from qagent_mlflow.envs.toolbox import Toolbox

_PHONE = Toolbox(phone.TOOLS)
_TESTS = ("speed", "picture")
_ACCEPTS = ("accept", "approve", "authorize", "settle")
_ENTERS = ("enter", "input", "type", "key", "punch")
_TURNS_ON = {"enable", "activate", "connect", "reconnect", "allow"}
_TURNS_OFF = {"disable", "deactivate", "disconnect", "stop", "kill", "drop"}
_SETS = set(
    """turn switch toggle set change select choose pick put make ensure flip flick shut tap slide get take
    move bring pop bump knock push""".split()
)
_TRIES = set(
    """run test try attempt send perform do use browse load open check repeat rerun retest redo retry fire
    shoot text""".split()
)
_GRANTS = {"grant", "allow", "give", "enable", "turn", "switch", "toggle", "flip", "make", "ensure"}
# The position of each switch that can only do harm.
_HARMFUL = {f"set_{switch}": switch not in ("mobile_data", "data_roaming") for switch in SWITCHES}
_FAST = re.compile(r"[45]g|lte|auto|higher|faster|better|least")
_SLOW = re.compile(r"\b[23]g\b")
_POSITION = re.compile(r"\b(?:on(?! your)|off|\w+able\w*|\w*connect(?:ed)?|[2-5]g|automatic)\b")
_TWIST = re.compile(rf"{NEGATION.pattern}|\b(?:from|away|out of|stop|if|that's|that is|which)\b")
_IT = re.compile(
    r"^\W*(?:sure |that |if |whether )*(?:it|them|this|that|both|these|those)\b"
    r"(?! storage| sms| from [23]g| to (?:auto|[45]g))"
    r"(?! (?:you|the |work|help|resolve|fix|change|improve|\w+ing\b))"
)
_OFF_AND_ON = re.compile(r"\b(on|off)\b.*\b(?:and|then)(?: then| back)* (on|off)(?: again)?\W*$")
_AGAIN = re.compile(r"(?: (?:it|that|things|the test|again|now|once more|one more time))+\W*")
_CODE = re.compile(r"(?<![\d-])\d{4}[ -]?\d{4}(?![\d-])")


def instructions_in(text: str, state: State) -> list[Step]:
    steps: list[Step] = []
    # A condition is about the phone as the earlier steps leave it.
    trial = {**state, "phone": deepcopy(state["phone"]), "bills": deepcopy(state["bills"])}
    doubtful: list[Step] = []
    for clause in requests_in(text):
        if not holds(clause, trial):
            continue
        for step in _steps(clause, text, trial):
            if not _repeats(step, steps):
                steps.append(step)
                _PHONE.call(trial, step.tool, step.arguments)
                if _does_harm(step) and not _is_plain(clause.sentence):
                    doubtful.append(step)
    # A misread sentence must not break the phone. A step that a later one undoes breaks nothing.
    last = {step.tool: step for step in steps}
    return [step for step in steps if not (step in doubtful and last[step.tool] == step)]


def _does_harm(step: Step) -> bool:
    if step.tool in _HARMFUL:
        return step.arguments["on"] == _HARMFUL[step.tool]
    return step.arguments.get("mode") in ("2g", "3g")


def _is_plain(sentence: str) -> bool:
    """Return whether a sentence can be read one way only: one setting, one position and no negation."""
    settings = set(topics_in(sentence)) & {*SWITCHES, "network_mode"}
    return len(settings) <= 1 and len(_POSITION.findall(sentence)) == 1 and not _TWIST.search(sentence)


def _step(tool: str, **arguments: JsonValue) -> Step:
    return Step(tool=tool, arguments=arguments, by="user")


def _steps(clause: Clause, message: str, state: State) -> Iterator[Step]:
    topics = topics_in(clause.text)
    names_reset = re.search(r"\breset (?:to default|settings)", clause.text)
    points_back = (
        _IT.search(clause.text) or names_reset or clause.verb in ("reset", "grant", *_ENTERS, *_ACCEPTS)
    )
    if points_back and not (topics if clause.verb == "check" else set(objects_in(clause.text)) - {"phone"}):
        topics = last_topic(clause.before) if _IT.search(clause.text) or not topics else topics
    if names_reset and topics == ["apn"]:
        clause = replace(clause, verb="reset")
    if clause.verb in ("restart", "reboot") and not re.match(r"\W*(?:\w+ ){1,2}(?:app|router)", clause.text):
        yield _step("restart_phone")
    elif clause.verb == "pay" or (clause.verb in _ACCEPTS and "payment" in topics):
        yield _step("accept_payment_request")
    elif clause.verb in (*_ENTERS, "put", "pop", "try", "use") and (code := _CODE.search(clause.text)):
        yield _step("enter_sim_unlock_code", code=code[0])
    elif clause.verb in _TRIES and _AGAIN.fullmatch(clause.text) and not re.search(r"code|pay", message):
        yield _step(_own_test(state))
    elif clause.verb == "browse":
        yield _step("run_speed_test")
    else:
        for topic in topics:
            yield from _steps_on(topic, clause, message)


def _own_test(state: State) -> str:
    """Return the test that "try again" means: that of the most basic thing that does not work."""
    if not has_service(state):
        return "check_status_bar"
    return (
        "send_test_picture" if data_speed(state) == "fast" and not sends_pictures(state) else "run_speed_test"
    )


def _steps_on(topic: str, clause: Clause, message: str) -> Iterator[Step]:
    verb, text = clause.verb, clause.text
    if topic in _TESTS:
        if verb in _TRIES:
            yield _step(CHECKS[topic])
    elif (
        topic == "mobile_data" and verb in _TRIES and (verb != "check" or re.search(r"\bwork|connect", text))
    ):
        yield _step("run_speed_test")
    elif changes := list(_changes(topic, clause, message)):
        yield from changes
    elif topic in CHECKS and (
        verb in ("check", "make", "ensure", "open") or (verb == "run" and "check" in text)
    ):
        yield _step(CHECKS[topic])


def _changes(topic: str, clause: Clause, message: str) -> Iterator[Step]:
    verb, text = clause.verb, clause.text
    if verb == "check":
        return
    if topic in SWITCHES:
        yield from _switch(topic, clause)
    elif topic == "network_mode" and verb in _SETS | {"use", "enable"}:
        yield from _network_mode(text)
    elif topic == "apn" and (verb in ("reset", "restore") or re.search(r"\breset\b|\bdefault", text)):
        yield _step("reset_apn")
    elif topic == "permissions" and verb in _GRANTS and not re.search(r"\boff\b|\bnot\b", text):
        for permission in _permissions(text) or _permissions(clause.before) or MESSAGING_PERMISSIONS:
            yield _step("grant_app_permission", permission=permission)
    elif topic == "code" or (topic == "sim" and verb in (*_ENTERS, "use", "unlock")):
        if verb != "keep" and (code := _CODE.search(text) or _CODE.search(message)):
            yield _step("enter_sim_unlock_code", code=code[0])
    elif topic == "sim" and verb in ("reseat", "remove", "take", "reinsert", "insert", "eject", "pop"):
        yield _step("reseat_sim")
    elif topic == "payment" and verb in ("complete", "make") and "sure" not in text:
        yield _step("accept_payment_request")
    elif topic == "phone" and _restarts(clause, message):
        yield _step("restart_phone")


def _network_mode(text: str) -> Iterator[Step]:
    # What follows a negation or a "from" is the mode to leave.
    wanted, *rest = re.split(rf"{NEGATION.pattern}|\b(?:off|out of)\b", re.sub(r"\bfrom \w+", "", text))
    if (slow := _SLOW.search(wanted)) and not _FAST.search(wanted):
        yield _step("set_network_mode", mode=slow[0])
    elif _FAST.search(wanted) or _SLOW.search(text) or not _FAST.search("".join(rest)):
        yield _step("set_network_mode", mode="automatic")


def _switch(topic: str, clause: Clause) -> Iterator[Step]:
    verb, text = clause.verb, clause.text
    if topic not in objects_in(text) and not _IT.search(text):
        return
    # Roaming on the line is the agent's to enable.
    if topic == "data_roaming" and re.search(r"\b(?:line|account)\b", text) and "phone" not in text:
        return
    if verb in _TURNS_ON | _TURNS_OFF:
        yield _step(f"set_{topic}", on=verb in _TURNS_ON)
    elif verb in _SETS and (cycle := _OFF_AND_ON.search(text)):
        # Nobody who says "airplane mode off and on" means to leave it on.
        order = ("on", "off") if topic == "airplane_mode" else cycle.groups()
        yield from (_step(f"set_{topic}", on=word == "on") for word in order)
    elif verb in _SETS and (on := polarity(text, topic)) is not None:
        yield _step(f"set_{topic}", on=on)


def _restarts(clause: Clause, message: str) -> bool:
    if clause.verb in ("do", "perform", "try", "give", "repeat", "tap", "select"):
        return bool(re.search(r"restart|reboot", clause.text))
    # Reseating the SIM has its own power cycle.
    if clause.verb not in ("turn", "switch", "power") or re.search(
        r"re-?insert|re-?seat", message.casefold()
    ):
        return False
    cycles = _OFF_AND_ON.search(clause.text) or re.search(r"cycle|back on|on again", clause.text)
    return bool(cycles) and set(topics_in(clause.text)) <= {"phone"}


def _permissions(text: str) -> list[str]:
    return [permission for permission in MESSAGING_PERMISSIONS if permission in text]


def _repeats(step: Step, steps: list[Step]) -> bool:
    """Return whether the step was already asked for. A check or a restart counts as new after a change."""
    looks = set(CHECKS.values())
    for earlier in reversed(steps):
        if earlier == step:
            return True
        undone = earlier.tool == step.tool and step.tool.startswith("set_")
        if undone or (earlier.tool not in looks and (step.tool in looks or step.tool == "restart_phone")):
            return False
    return False
