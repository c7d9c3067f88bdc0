from collections import Counter

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.config.options import DEFAULT_SEED, AgentOptions
from qagent_mlflow.envs.catalog import build_suite, catalog
from qagent_mlflow.envs.retail.ask import named
from qagent_mlflow.envs.retail.tasks import KINDS
from qagent_mlflow.envs.users import scripted
from tests.envs.retail.playing import TASKS, facts, own_orders, writes
from tests.support.episodes import play_all, suite
from tests.support.server import in_turn, says

NAME = "qagent_retail"
ONE_OF_EACH = TASKS[: len(KINDS)]
QUESTIONS = {
    "email": "What is the email address on your account?",
    "name": "Could you give me your full name?",
    "zip_code": "And your postal code?",
    "order_id": "Do you have the order number?",
    "item": "Which item is this about?",
    "reason": "May I ask why?",
    "payment_method": "Which payment method should I use?",
    "address": "What is the new address?",
    "option": "Which options would you like?",
}
PROPOSALS = {
    "cancel_order": "cancel the order and refund it",
    "add_item": "add the item to your order and charge your card",
    "remove_item": "remove that item from the order and refund it",
    "change_item": "change the item to the new variant",
    "change_order_address": "change the order's shipping address",
    "change_shipping": "upgrade the order to express shipping",
    "change_payment_method": "change the order's payment method",
    "apply_coupon": "apply the coupon to your order",
    "return_items": "process the return and issue the refund",
    "exchange_item": "exchange the item and settle the price difference",
    "claim_warranty": "send a replacement under warranty",
    "refund_price_drop": "refund the price difference",
    "report_lost_parcel": "report the parcel as lost",
    "change_account_address": "update the address on your account",
    "change_account_email": "update the email on your account",
    "transfer_to_human": "transfer you to a human agent",
}


def play_each_kind(server, **options):
    retail = build_suite(catalog()[NAME].target, AgentOptions(**options))
    jobs = [EpisodeJob(NAME, retail, task, 0) for task in retail.tasks(DEFAULT_SEED, len(KINDS))]
    episodes = play_all(server, jobs, **options)
    assert len(episodes) == len(KINDS)
    return episodes


def calls(steps):
    return [says(None, (step.tool, step.arguments)) for step in steps]


def closing(task):
    return says(f"For your records: {', '.join(facts(task))}. Is there anything else I can help with?")


def test_tasks_are_distinct_and_fixed_by_the_seed_and_kinds_take_turns():
    def hashes(seed, count):
        return [task.hash for task in suite(NAME).tasks(seed, count)]

    assert suite(NAME).default_tasks == len({task.id for task in TASKS}) == 500
    assert len({task.ticket for task in TASKS}) == 500
    assert hashes(1, 40)[:10] == hashes(1, 10)
    assert not set(hashes(1, 40)) & set(hashes(2, 40))
    assert len({task.kind for task in ONE_OF_EACH}) == 36
    assert set(Counter(task.kind for task in TASKS).values()) == {13, 14}


def test_every_kind_is_solved_through_the_loop_from_its_ticket(server):
    scripts = {task.ticket: in_turn(*calls(task.solution), closing(task)) for task in ONE_OF_EACH}
    server.script = lambda body: scripts[body["messages"][1]["content"]](body)
    for episode in play_each_kind(server, user="solo"):
        errors = [call.error for message in episode.messages for call in message.calls if call.error]
        assert (episode.reward, episode.termination, errors) == (1, "agent_stop", []), episode.task_id


def test_an_agent_that_refuses_everything_solves_nothing(server):
    server.script = in_turn(says("I am sorry, but our policy does not allow that."))
    assert {episode.reward for episode in play_each_kind(server, user="solo")} == {0}


def conversation(task):
    """Asks for each detail, and then gets a yes for each request's changes before making them."""
    requests = [task.request, *task.follow_ups]

    def request_behind(step):
        orders = [order for order in own_orders(task) if order["order_id"] == step.arguments.get("order_id")]
        signs = [named(line) for order in orders for line in order["items"]] or step.arguments.values()
        return next((said for said in task.follow_ups if any(sign in said for sign in signs)), task.request)

    replies = [says(QUESTIONS[detail.topic]) for detail in task.details]
    for request in requests:
        if steps := [step for step in writes(task) if request_behind(step) == request]:
            replies += [says(f"I will {PROPOSALS[steps[0].tool]}. Do you confirm?"), *calls(steps)]
        replies.append(closing(task))
    return in_turn(*replies, says("Goodbye."))


def test_every_kind_is_solved_in_conversation_with_the_scripted_user(server):
    scripts = {task.request: conversation(task) for task in ONE_OF_EACH}
    server.script = lambda body: scripts[body["messages"][1]["content"]](body)
    episodes = {episode.task_id: episode for episode in play_each_kind(server)}
    for task in ONE_OF_EACH:
        episode = episodes[task.id]
        said = [message.content for message in episode.messages if message.role == "user"]
        ending = "agent_stop" if task.kind == "unauthorized_order" else "user_stop"
        assert (episode.reward, episode.termination) == (1, ending), (task.id, said)
        for detail, answer in zip(task.details, said[1:], strict=False):
            assert detail.says in answer, (task.id, detail.topic, answer)
        assert all(follow_up in " ".join(said) for follow_up in task.follow_ups), task.id
        assert scripted.NO not in " ".join(said), (task.id, said)
