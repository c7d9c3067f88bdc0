"""Compares `instructions_in` with what tau2's simulated customers did after real agent messages.

python -m tests.envs.telecom.recorded
"""

import json
from collections import Counter
from random import Random

from qagent_mlflow.envs.telecom.database import healthy_state
from qagent_mlflow.envs.telecom.instructions import instructions_in
from tests.support.commands import PROJECT

FILE = PROJECT.parent / "shared/data/trajectories/tau2_telecom_gpt-4.1.json"
CHANGES = {
    "toggle_airplane_mode": "set_airplane_mode",
    "toggle_data": "set_mobile_data",
    "toggle_roaming": "set_data_roaming",
    "toggle_data_saver_mode": "set_data_saver",
    "toggle_wifi_calling": "set_wifi_calling",
    "disconnect_vpn": "set_vpn",
    "set_network_mode_preference": "set_network_mode",
    "grant_app_permission": "grant_app_permission",
    "reset_apn_settings": "reset_apn",
    "reboot_device": "restart_phone",
    "reseat_sim_card": "reseat_sim",
    "make_payment": "accept_payment_request",
}
CHECKS = {
    "check_status_bar": "check_status_bar",
    "check_network_status": "check_network_settings",
    "check_network_mode_preference": "check_network_settings",
    "check_sim_status": "check_sim",
    "check_apn_settings": "check_apn",
    "check_data_restriction_status": "check_data_saver",
    "check_vpn_status": "check_vpn",
    "check_wifi_calling_status": "check_wifi_calling",
    "check_app_permissions": "check_app_permissions",
    "check_payment_request": "check_payment_request",
    "run_speed_test": "run_speed_test",
    "can_send_mms": "send_test_picture",
}
OURS = CHANGES | CHECKS


def exchanges():
    """Each agent message, and our names for the calls that followed it. The rules were tuned on them."""
    found = []
    for episode in json.loads(FILE.read_text())["simulations"]:
        # The first message is a fixed greeting, and the first calls come before the customer speaks.
        for message in episode["messages"][1:]:
            calls = message.get("tool_calls") or []
            if message["role"] == "assistant" and not calls:
                found.append((message["content"], set()))
            elif message["role"] == "user" and found:
                found[-1][1].update(OURS[call["name"]] for call in calls if call["name"] in OURS)
    return found


def heard(text):
    """On a phone with nothing wrong, since the recorded one's state is not in the file."""
    return {step.tool for step in instructions_in(text, healthy_state(Random(0)))}


def agreement():
    counts = {"changes": Counter(), "checks": Counter(), "quiet": Counter()}
    for text, done in exchanges():
        ours = heard(text)
        for name, tools in (("changes", set(CHANGES.values())), ("checks", set(CHECKS.values()))):
            counts[name].update(
                both=len(ours & done & tools), ours=len(ours & tools), theirs=len(done & tools)
            )
        counts["quiet"].update(both=not ours and not done, ours=not ours, theirs=not done)
    return counts


if __name__ == "__main__":
    for name, count in agreement().items():
        print(f"{name}: recorded {count['theirs']}, ours {count['ours']}, both {count['both']}")
