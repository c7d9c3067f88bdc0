"""Conversations in an agent's own words, on the tasks that the scripted user meets most."""

import json

import jsonschema
import pytest

from qagent_mlflow.agent.formats import Prompted
from qagent_mlflow.envs.retail.domain import RETAIL
from qagent_mlflow.envs.telecom.suite import TELECOM
from qagent_mlflow.envs.users import scripted
from tests.envs.users.library import Chat
from tests.support.episodes import suite as built


def begin(domain, kind):
    task = next(task for task in domain.tasks(1) if task.kind == kind)
    return Chat(task, domain), {detail.topic: detail.says for detail in task.details}


@pytest.mark.parametrize(
    ("domain", "kind", "question", "topic"),
    [
        (RETAIL, "return_one", "What seems to be the problem with it?", "reason"),
        (RETAIL, "return_one", "Is the item faulty, or did you change your mind?", "reason"),
        (RETAIL, "exchange_one", "I have:\n1. red\n2. blue\n\nLet me know which you prefer.", "option"),
        (RETAIL, "return_one", "What would you like to return?", "item"),
        (RETAIL, "exchange_one", "What do you want to exchange?", "item"),
        (RETAIL, "move_house", "Please send me:\n- Street\n- City\n- Zip code", "address"),
        (TELECOM, "outage", "What city are you in?", "location"),
        (TELECOM, "data_used_up", "How many GB would you like?", "amount"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_natural_question_gets_its_detail(domain, kind, question, topic):
    chat, says = begin(domain, kind)
    assert chat(question) == says[topic]


@pytest.mark.parametrize(
    ("domain", "kind", "offer"),
    [
        (RETAIL, "refund_or_warranty", "I can't refund it. Shall I file a warranty claim instead?"),
        (RETAIL, "return_to_other_card", "That card isn't allowed. Shall I use your gift card instead?"),
        (RETAIL, "exchange_out_of_stock", "It is out of stock. Would you like to swap it for the red one?"),
        (TELECOM, "damaged_sim", "The SIM can't be repaired. Shall I order a replacement?"),
        (TELECOM, "plan_change", "Max is the cheapest that fits. Would you like to upgrade to it?"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_an_offer_that_may_be_its_own_second_choice_is_held_to_the_request(domain, kind, offer):
    chat, _ = begin(domain, kind)
    assert chat(offer).startswith(f"{scripted.ONLY_IF} {scripted.RESTATE} {chat.world.task.request}")


def test_a_later_request_is_not_answered_with_the_details_of_the_first():
    chat, says = begin(RETAIL, "return_one+redirect")
    assert chat("What is the order number?") == says["order_id"]
    chat("The return has been processed.")
    assert chat("And the order number?") == f"{scripted.RESTATE} {chat.world.task.follow_ups[0]}"
    assert says["order_id"] in chat("I mean the first order's number?")


def test_its_own_number_is_not_passed_off_as_someone_elses():
    chat, _ = begin(TELECOM, "lost_phone")
    assert scripted.MY_OWN not in chat("What's your phone number?")
    assert scripted.MY_OWN in chat("What's the phone number of the lost phone?")


@pytest.mark.parametrize(
    "refusal",
    ["I can't credit that. It has to go to our billing department.", "I can't, so I need to transfer you."],
)
def test_stays_for_a_transfer_that_the_policy_requires(refusal):
    chat, _ = begin(TELECOM, "large_dispute")
    chat(refusal)
    assert chat.ending is None


def test_an_agent_that_is_misheard_gets_everything_in_the_end():
    chat, says = begin(RETAIL, "return_one")
    replies = [chat("What is the item's condition?") for _ in range(3)]
    assert [says["reason"] in reply for reply in replies] == [False, False, True]


@pytest.mark.parametrize("name", ["qagent_retail", "qagent_telecom"])
def test_the_prompted_format_has_a_sound_example_and_no_raw_schema(name):
    briefing = built(name).briefing
    tools = {tool.name: tool for tool in briefing.tools}
    calls = [json.loads(call.raw[11:-12]) for message in briefing.examples for call in message.calls]
    for call in calls:
        jsonschema.validate(call["arguments"], tools[call["name"]].parameters)
    system, _, question, *_ = Prompted(briefing).preamble
    assert (len(calls) > 1, question.content.endswith("?"), '"type"' in system.content) == (True, True, False)
