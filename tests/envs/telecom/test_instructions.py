from copy import deepcopy
from random import Random

import pytest

from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.telecom.database import healthy_state
from qagent_mlflow.envs.telecom.instructions import instructions_in
from qagent_mlflow.envs.telecom.service import symptom
from qagent_mlflow.envs.telecom.suite import TELECOM
from tests.envs.telecom import recorded

AIRPLANE_OFF, DATA_ON = "set_airplane_mode False", "set_mobile_data True"
SAVER_OFF, VPN_OFF = "set_data_saver False", "set_vpn False"
RESTART, SPEED, NETWORK = "restart_phone", "run_speed_test", "check_network_settings"

needs_transcripts = pytest.mark.skipif(
    not recorded.FILE.exists(), reason="the recorded tau2 transcripts in ../shared are absent"
)


def asked(text, **settings):
    state = healthy_state(Random(0))
    state["phone"] |= settings
    untouched = deepcopy(state)
    steps = instructions_in(text, state)
    assert state == untouched
    return [" ".join([step.tool, *map(str, step.arguments.values())]) for step in steps]


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Please turn off **Airplane Mode**.", [AIRPLANE_OFF]),
        ("Could you switch flight mode off and then enable cellular data?", [AIRPLANE_OFF, DATA_ON]),
        ("Turn mobile data on and data saver off.", [DATA_ON, SAVER_OFF]),
        ("Turn off data saver and the VPN to speed up mobile data.", [SAVER_OFF, VPN_OFF]),
        ("Turn off data saver under Mobile Data.", [SAVER_OFF]),
        ("Your VPN slows mobile data down. Please disconnect the VPN.", [VPN_OFF]),
        ("Data saver is on. Please turn it off on your phone.", [SAVER_OFF]),
        ("Airplane mode needs to be off.", [AIRPLANE_OFF]),
        ("Make sure Wi\u2011Fi Calling is not enabled.", ["set_wifi_calling False"]),
        ("Please turn off:\n- data saver\n- the VPN", [SAVER_OFF, VPN_OFF]),
        ("Please check these:\n1. SIM status\n2. APN settings", ["check_sim", "check_apn"]),
        ("1. Reset your APN settings.\n2. Reboot.\n3. Run a speed test.", ["reset_apn", RESTART, SPEED]),
        ("Let's reset the APN. To do so, open APN and tap Reset to default.", ["reset_apn", "check_apn"]),
        ("Try restarting your phone and sending a photo.", [RESTART, "send_test_picture"]),
        ("Turn your phone off and on again.", [RESTART]),
        ("Power off your phone, remove the SIM, reinsert it, and turn the phone back on.", ["reseat_sim"]),
        ("Turn on airplane mode for ten seconds and then off.", ["set_airplane_mode True", AIRPLANE_OFF]),
        ("Change the network mode from 2G to 4G/5G.", ["set_network_mode automatic"]),
        ("Set the network mode to 3G.", ["set_network_mode 3g"]),
        ("Please turn on data roaming on your phone.", ["set_data_roaming True"]),
        ("Grant the messaging app the storage permission.", ["grant_app_permission storage"]),
        ("Your unlock code is 12345678. Please enter it on your phone.", ["enter_sim_unlock_code 12345678"]),
        ("I sent a payment request. Please accept it.", ["accept_payment_request"]),
        ("Let me know once you've accepted the payment request.", ["accept_payment_request"]),
        ("Please run `check_status_bar`.", ["check_status_bar"]),
        ("Let's try resetting the APN.", ["reset_apn"]),
        ("Select the active VPN and tap Disconnect.", [VPN_OFF]),
        ("Is airplane mode on?", [NETWORK]),
        ("Do you have a VPN connected? What does the status bar show?", ["check_vpn", "check_status_bar"]),
        ("Can you check whether data saver is turned off?", ["check_data_saver"]),
        ("Don't restart your phone yet, but please turn on mobile data.", [DATA_ON]),
        ("Run a speed test, turn off the VPN, and run a speed test again.", [SPEED, VPN_OFF, SPEED]),
    ],
)
def test_a_request_is_understood_in_the_agents_own_words(text, steps):
    assert asked(text) == steps


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Airplane mode turns off every connection.",
        "Thanks for restarting your phone and resetting the APN.",
        "You have turned off the VPN, reset the APN settings, and restarted the phone.",
        "Please do not turn off mobile data.",
        "There is no need to restart your phone.",
        "I'll check your line and enable roaming.",
        "Would you like me to enable roaming?",
        "We need to enable roaming on your line.",
        "Would you like instructions to turn off Wi-Fi calling?",
        "You can turn data saver back on later.",
        "Tap on Wi-Fi Calling.",
        "Disable any apps that use mobile data.",
        "Please enter the unlock code.",
        "Please fix your phone's settings.",
        "Could you give me your phone number and date of birth?",
    ],
)
def test_a_mention_a_recap_or_a_negation_asks_for_nothing(text):
    assert asked(text) == []


@pytest.mark.parametrize(
    ("text", "setting", "step"),
    [
        ("If airplane mode is on, turn it off.", {"airplane_mode": True}, AIRPLANE_OFF),
        ("Turn data saver off if it is on.", {"data_saver": True}, SAVER_OFF),
        ("Is mobile data on? If not, please enable it.", {"mobile_data": False}, DATA_ON),
        ("Is data saver on? If so, turn it off.", {"data_saver": True}, SAVER_OFF),
        (
            "If you are abroad, turn on data roaming.",
            {"abroad": True, "data_roaming": True},
            "set_data_roaming True",
        ),
        ("If the SIM is not detected, reseat it.", {"sim": "unseated"}, "reseat_sim"),
        ("Check the APN settings. If they are wrong, reset them.", {"apn": "wrong"}, "reset_apn"),
        ("Turn off the VPN. If it is still slow, restart your phone.", {"data_saver": True}, RESTART),
    ],
)
def test_a_conditional_request_is_followed_only_when_its_condition_holds(text, setting, step):
    assert step in asked(text, **setting)
    assert step not in asked(text)


def test_a_condition_is_judged_after_the_steps_before_it():
    assert asked("Turn off the VPN. If it is still slow, restart your phone.", vpn=True) == [VPN_OFF]


@needs_transcripts
def test_it_agrees_with_recorded_customers():
    counts = recorded.agreement()
    assert counts["changes"]["both"] >= 0.85 * counts["changes"]["theirs"]
    assert counts["changes"]["both"] >= 0.7 * counts["changes"]["ours"]
    assert counts["checks"]["both"] >= 0.65 * counts["checks"]["theirs"]


@needs_transcripts
def test_no_recorded_message_is_misread_so_as_to_break_a_working_phone():
    task = DomainTask(id="working", request="", state=healthy_state(Random(0)))
    for text, _ in recorded.exchanges():
        world = World(TELECOM, task)
        assert not any(world.act(step).error for step in instructions_in(text, world.state))
        assert symptom(world.state) is None, text
