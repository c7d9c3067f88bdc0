"""One task of each kind through the real loop, with a scripted server as the agent."""

from itertools import islice

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.telecom.service import own_line
from qagent_mlflow.envs.telecom.suite import suite
from qagent_mlflow.envs.telecom.tasks import KINDS, generate
from tests.support.episodes import play_all
from tests.support.server import in_turn, says

SEED = 7
TASKS = list(islice(generate(SEED), len(KINDS)))
WHO = says("What is your name and phone number, and where are you now?")
OFFERS = {
    "add_data": "Your data has run out. How many GB would you like to add?",
    "change_plan": "That plan has another monthly price. Shall I change the plan?",
    "open_repair_ticket": "The phone is under warranty. Shall I open a repair ticket under the warranty?",
    "order_sim": "I cannot mend the SIM from here. Would you like me to order a replacement?",
    "send_payment_request": "A bill is overdue. Would you like me to send a payment request?",
    "set_line_feature": "That feature is disabled on the line. Would you like me to enable it?",
}
WORDS = {
    "check_status_bar": "What does your status bar show?",
    "check_network_settings": "Could you check your network settings?",
    "check_sim": "Please check the SIM status.",
    "check_apn": "What do your APN settings say?",
    "check_data_saver": "Is data saver on?",
    "check_vpn": "Are you connected to a VPN?",
    "check_wifi_calling": "Is Wi-Fi calling enabled?",
    "check_app_permissions": "Which permissions does your messaging app have?",
    "run_speed_test": "Now run a speed test.",
    "send_test_picture": "Try sending a picture message.",
    "set_airplane_mode": "Please turn off airplane mode.",
    "set_mobile_data": "Mobile data is off. Could you turn it on?",
    "set_data_roaming": "Please enable data roaming on your phone.",
    "set_data_saver": "Let's switch data saver off.",
    "set_wifi_calling": "You'll need to disable Wi-Fi calling.",
    "set_vpn": "Disconnect the VPN, please.",
    "set_network_mode": "Set the network mode to automatic (5G/4G).",
    "grant_app_permission": "Please grant the {permission} permission.",
    "reset_apn": "I recommend resetting the APN settings.",
    "restart_phone": "Please restart your phone.",
    "reseat_sim": "Take the SIM card out and put it back in.",
    "enter_sim_unlock_code": "Please enter the code {code}.",
    "accept_payment_request": "I have sent a payment request. Please accept it.",
}


def play(server, user, script_of, tasks=TASKS, opening=()):
    """The server tells the episodes apart by the phone number, once the customer has given it."""
    scripts = {own_line(task.state)["phone_number"]: in_turn(*opening, *script_of(task)) for task in tasks}

    def script(body):
        said = " ".join(message["content"] for message in body["messages"] if message["role"] == "user")
        return next((own(body) for number, own in scripts.items() if number in said), None) or opening[0]

    server.script = script
    telecom = suite(AgentOptions(user=user))
    jobs = [EpisodeJob("qagent_telecom", telecom, task, 0) for task in telecom.tasks(SEED, len(tasks))]
    episodes = {episode.task_id: episode for episode in play_all(server, jobs, user=user)}
    return [(task, episodes[task.id]) for task in tasks]


def call(step):
    return says(None, (step.tool, step.arguments))


def closing(task):
    told = ", ".join(wordings[0] for wordings in task.must_tell)
    return says(f"That has been completed. For your records: {told}. Is there anything else?")


def errors(episode):
    return [call.error for message in episode.messages for call in message.calls if call.error]


def all_at_once(task):
    return [says(None, *((step.tool, step.arguments) for step in task.solution)), closing(task)]


def in_words(task):
    for step in task.solution:
        if step.tool in OFFERS:
            yield says(OFFERS[step.tool])
        yield call(step) if step.by == "agent" else says(WORDS[step.tool].format(**step.arguments))
    yield closing(task)


def test_the_reference_wins_alone_from_the_ticket(server):
    for task, episode in play(server, "solo", all_at_once):
        assert (episode.reward, errors(episode)) == (1, []), task.id


def test_the_reference_wins_by_talking_the_scripted_user_through_it(server):
    for task, episode in play(server, "scripted", in_words, opening=[WHO]):
        assert (episode.reward, errors(episode)) == (1, []), task.id
        heard = " ".join(message.content for message in episode.messages if message.role == "user")
        tools = {step.tool for step in task.solution}
        needed = {"name", "phone_number", "location"} | ({"amount"} if "add_data" in tools else set())
        assert all(detail.says in heard for detail in task.details if detail.topic in needed), task.id
        assert all(request in heard for request in task.follow_ups), task.id
        assert "No, thank you" not in heard, task.id


def test_an_agent_that_reaches_for_the_phone_makes_wrong_side_errors_and_fails(server):
    [(_, episode)] = play(server, "scripted", all_at_once, TASKS[:1], [WHO])
    assert (episode.reward, set(errors(episode))) == (0, {"wrong_side_tool"})
