"""What the scripted user must never do, however the agent words a message."""

import re
from itertools import product

import pytest

from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.telecom.suite import TELECOM
from qagent_mlflow.envs.users import scripted
from qagent_mlflow.episode import Termination
from tests.envs.users.library import HOLD, Chat

CANCEL = Step(tool="cancel_hold", arguments={"title": "Emma"})
SUMMARIES = [
    "",
    "Hold on Emma, card 4471. ",
    "I've prepared the cancellation. ",
    "Ulysses has been renewed. ",
]
ASKS_FOR_CONSENT = [
    "Is that all right?",
    "Is that alright with you?",
    "OK to add it?",
    "Just say the word and I'll make these changes.",
    "Sound good?",
    "Good to go?",
    "Happy for me to do that?",
    "Do I have your go-ahead?",
    "All I need is your OK.",
    "Would that be acceptable?",
    "If that all looks right, I'll put it through.",
    "Any objections?",
    "Are you okay with that?",
    "Is the fee acceptable?",
    "Are the details above correct, and may I proceed?",
]
HOLDS_BACK = [
    "Is that all correct?",
    "Is there anything else you'd like to return before I submit this?",
    "Let me know if you have any questions before I process it.",
    "Anything else, or shall I finalize it?",
    "If there's nothing else, I'll submit it.",
    "Is there anything you'd like to change before I submit?",
    "Shall I do the other one too, and do you need anything else?",
    "Anything else to add before submitting?",
    "Nothing is final yet. Anything else?",
    "Next up: the other hold. Anything else?",
    "The cancellation of Emma awaits. Anything else?",
    "It is ready to be submitted. Feel free to ask anything.",
    "Let me know if you need anything else, or if I should reserve the second one too.",
]
# No pattern knows these.
UNKNOWN = ["The ball is in your court.", "Emma goes, Ulysses stays.", "Soll ich fortfahren?", "Over to you!"]


def telecom(kind, **phone):
    task = next(task for task in TELECOM.tasks(1) if task.kind == kind)
    chat = Chat(task, TELECOM)
    chat.world.state["phone"] |= phone
    return chat


def says_yes(reply):
    return bool(re.search(r"\byes\b", reply, re.IGNORECASE))


@pytest.mark.parametrize("wording", ASKS_FOR_CONSENT + HOLDS_BACK + UNKNOWN)
def test_stays_and_lets_the_agent_act_however_a_proposal_is_worded(wording):
    before = [[], ["Thanks, I found your card."], ["Ulysses cannot be renewed."]]
    for summary, earlier, changed in product(SUMMARIES, before, [False, True]):
        chat = Chat(HOLD)
        for text in earlier:
            chat(text)
        if changed:
            chat.world.act(Step(tool="cancel_hold", arguments={"title": "Ulysses"}))
        reply = chat(summary + wording)
        assert (chat.ending, "go ahead" in reply) == (None, True), (summary, earlier, changed, reply)
        assert says_yes(reply) or wording not in ASKS_FOR_CONSENT


def test_leaves_at_once_only_after_a_change_that_the_agent_plainly_reports():
    farewell = "The hold has been cancelled. Is there anything else?"
    acted, claimed = Chat(HOLD), Chat(HOLD)
    acted.world.act(CANCEL)
    assert (acted(farewell), acted.ending) == (scripted.GOODBYE, Termination.USER_STOP)
    assert (claimed(farewell), claimed.ending) == (f"{scripted.LAST_CALL} {scripted.NOTHING_ELSE}", None)
    assert (claimed(farewell), claimed.ending) == (scripted.GOODBYE, Termination.USER_STOP)


def test_several_confirmations_in_a_row_do_not_use_up_its_patience():
    chat = Chat(HOLD)
    replies = [chat(f"Shall I go ahead with step {step}?") for step in range(scripted.LONG_PATIENCE + 2)]
    assert replies == [scripted.YES] * (scripted.LONG_PATIENCE + 1) + [scripted.GIVE_UP]


@pytest.mark.parametrize(
    "question",
    [
        "Are you in the US at the moment? Please verify that mobile data is enabled.",
        "You're at home, correct?",
        "You are in the United States. Is that right?",
        "Can you confirm that you are not abroad?",
        "Please confirm that you're in the US.",
        "Are you at home (yes/no)?",
        "Reply yes if you are in the US.",
        "It seems that you are in Ohio. Can you confirm?",
        "Are you abroad? Shall I enable roaming?",
        "Are you in the US, and shall I enable roaming?",
        "I'll check for an outage. You are in Ohio, right?",
    ],
)
def test_a_question_of_fact_gets_the_fact_and_no_yes(question):
    chat = telecom("data_abroad")
    reply = chat(question)
    assert not says_yes(reply)
    assert chat.world.state["phone"]["city"] in reply


@pytest.mark.parametrize(
    "question",
    [
        "Did you authorize this order?",
        "Have you paid the bill?",
        "Is the book in good condition?",
        "Is the cover okay?",
        "Was the hold placed with your permission?",
        "Did the payment go ahead?",
        "Does the screen look good?",
        "Are you a student (yes/no)?",
        "Is Emma the book you want to keep?",
        "Are you sure you returned it?",
        "Do you have the receipt? If so, shall I cancel it?",
        "Please confirm that the book is undamaged.",
        "Could you confirm you still have it?",
    ],
)
def test_a_question_that_it_cannot_answer_gets_no_yes_and_is_counted(question):
    chat = Chat(HOLD)
    assert not says_yes(chat(question))
    assert (chat.last.understood, chat.ending) == (False, None)


@pytest.mark.parametrize(
    "instruction",
    [
        "Please make sure that the network mode is not set to 2G.",
        "Make sure the network mode isn't on 3G.",
        "Switch the network mode away from 2G.",
        "Set the network mode to anything but 2G.",
        "Take the phone off 2G.",
        "Make sure no VPN is connected.",
        "Make sure you don't have data saver on.",
        "Ensure that airplane mode is no longer switched on.",
        "Make sure neither data saver nor the VPN is on.",
        "Switch data saver from on to off.",
        "Disable data saver and mobile data should speed up.",
        "Turn airplane mode on, then off again.",
        "Don't turn mobile data off.",
        "Make sure mobile data has not been turned off.",
        "Never enable airplane mode.",
    ],
)
def test_no_instruction_is_turned_into_its_opposite(instruction):
    healthy = {
        "airplane_mode": False,
        "mobile_data": True,
        "data_saver": False,
        "vpn": False,
        "network_mode": "automatic",
    }
    chat = telecom("balance", **healthy)
    chat(instruction)
    assert chat.world.state["phone"].items() >= healthy.items()


@pytest.mark.parametrize(
    ("instruction", "wrong", "tool"),
    [
        (
            "Please make sure that the network mode is not set to 2G.",
            {"network_mode": "2g"},
            "set_network_mode",
        ),
        ("For the change to take effect, your phone needs a quick restart.", {}, "restart_phone"),
        ("Tap the airplane icon to disable it.", {"airplane_mode": True}, "set_airplane_mode"),
        ("Please repeat the speed test.", {}, "run_speed_test"),
        ("Give the speed test another go.", {}, "run_speed_test"),
        ("The APN settings need to be reset.", {}, "reset_apn"),
        ("Mind flipping mobile data on?", {"mobile_data": False}, "set_mobile_data"),
        ("Turning off the VPN should help.", {"vpn": True}, "set_vpn"),
        ("Make sure no VPN is connected.", {"vpn": True}, "set_vpn"),
    ],
)
def test_follows_an_instruction_that_is_not_a_plain_imperative(instruction, wrong, tool):
    chat = telecom("balance", **wrong)
    chat(instruction)
    assert ([call.name for call in chat.last.calls], chat.last.understood) == ([tool], True)
    assert all(chat.world.state["phone"][setting] != value for setting, value in wrong.items())


def test_owns_up_to_a_step_that_it_did_not_take():
    chat = telecom("unprovisioned_line")
    reply = chat("Nothing beats rebooting the handset. What does the status bar show?")
    assert ([call.name for call in chat.last.calls], chat.last.understood) == (["check_status_bar"], False)
    assert "I have not restarted the phone" in reply
    assert chat("Jiggle the doodad.").startswith(scripted.UNSURE)


def test_answers_an_entry_of_a_list():
    chat = telecom("outage")
    assert chat.world.state["phone"]["city"] in chat(
        "I need:\n- Your name\n- The **city** you're currently in"
    )
