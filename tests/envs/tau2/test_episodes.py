import asyncio
import logging

import pytest

from qagent_mlflow.envs.tau2 import calculator, criteria
from qagent_mlflow.envs.tau2.process import PLAYER, SCORER
from qagent_mlflow.episode import Channel, Message, Termination
from qagent_mlflow.errors import RunError
from tests.envs.tau2.players import ROAMING, STOP, all_tasks, gold_calls, play, solo_script, suite_of, task_of
from tests.support.server import Raw, in_turn, says, turn_of

FIX = [("toggle_data_saver_mode", {}), ("toggle_roaming", {})]
DONE = says(None, ("done", {}))


def telecom(user=None, **options):
    suite = suite_of("telecom", user, **options)
    return suite, task_of(suite, ROAMING)


def test_each_failed_call_has_its_channel_and_does_not_spoil_the_score(server, user):
    """The telecom manual names the user's tools to the agent, and tau2 loses calls with malformed JSON."""
    calls = {
        Channel.MALFORMED_CALL: ("get_customer_by_id", '{"customer_id": '),
        Channel.UNKNOWN_TOOL: ("done", {}),
        Channel.WRONG_SIDE_TOOL: ("toggle_roaming", {}),
        Channel.BAD_ARGUMENTS: ("get_customer_by_id", {"customer_id": "C1001", "requestor": "user"}),
        Channel.ENTITY_NOT_FOUND: ("get_customer_by_id", {"customer_id": "C0"}),
        Channel.RULE_VIOLATION: ("resume_line", {"customer_id": "C1001", "line_id": "L1002"}),
    }
    server.script = in_turn(*(says(None, call) for call in calls.values()), says("Try your settings."))
    user.script = in_turn(says("Help."), says(None, ("refuel_data", {}), *FIX), says(STOP))

    [episode] = play(server, *telecom(user))

    assert [call.error for call in episode.calls] == [*calls, Channel.USER_SIDE, None, None]
    assert (episode.termination, episode.reward) == (Termination.USER_STOP, 1)
    assert "France" in user.requests[0]["messages"][0]["content"]
    assert "France" not in str(server.requests[-1]["messages"][1:])


@pytest.mark.parametrize("calls", [[], FIX[:1]])
def test_doing_nothing_or_half_gets_nothing(server, calls):
    suite, task = telecom()
    server.script = solo_script(task, calls)
    [episode] = play(server, suite, task)
    assert (episode.termination, episode.reward) == (Termination.AGENT_STOP, 0)


@pytest.mark.parametrize(
    ("last", "termination"),
    [(says(""), Termination.EMPTY_REPLY), (says(None, ("done", {}), ("x", {})), Termination.ERROR_BUDGET)],
)
def test_an_improper_ending_is_not_scored(server, monkeypatch, last, termination):
    monkeypatch.setattr(SCORER, "ask", lambda *arguments, **more: pytest.fail("it was scored"))
    server.script = in_turn(says(None, *FIX), last)
    [episode] = play(server, *telecom(max_errors=1), max_errors=1)
    assert (episode.termination, episode.reward) == (termination, 0)


def test_a_user_who_says_nothing_is_asked_again(server, user):
    said = iter([says("Help."), says(""), says(None, *FIX), says(STOP)])
    user.script = lambda body: next(said)
    assert play(server, *telecom(user))[0].success


def test_a_user_who_stops_while_agreeing_lets_the_agent_act(server, user):
    suite = suite_of("telecom", user)
    task = task_of(
        suite, "[mobile_data_issue]data_usage_exceeded|user_abroad_roaming_enabled_off[PERSONA:Easy]"
    )
    refuel = next(call for call in gold_calls(task) if call[0] == "refuel_data")
    server.script = in_turn(says("May I add 2 GB?"), says(None, refuel), says("Added."))
    user.script = in_turn(says("Help."), says(None, FIX[1]), says(f"Yes, go ahead. {STOP}"), says(STOP))
    assert play(server, suite, task)[0].success


def test_a_refused_request_costs_one_episode_which_is_kept_unscored(server):
    suite, task = telecom()
    other = next(each for each in all_tasks(suite) if each.prompt != task.prompt)
    solve = solo_script(task)
    server.script = lambda body: (
        solve(body) if body["messages"][1]["content"] == task.prompt else Raw(400, "no")
    )
    lost, solved = play(server, suite, other, task)
    assert (lost.reward, lost.termination, solved.reward) == (None, Termination.SETUP_FAULT, 1)


def test_a_worker_that_dies_is_replaced_and_the_episode_retried(server):
    suite, task = telecom()
    solve = solo_script(task)

    def script(body):
        if len(server.requests) == 2:
            PLAYER._process.kill()
        return solve(body)

    server.script = script
    assert play(server, suite, task)[0].success
    assert [turn_of(body) for body in server.requests] == [0, 1, 2]


def test_an_episode_goes_on_while_another_is_being_scored():
    suite, task = telecom()
    scorer_is_free = asyncio.Event()

    async def both():
        loop = asyncio.get_running_loop()
        # Keeps the scorer busy for as long as the second episode plays.
        SCORER._thread.submit(lambda: asyncio.run_coroutine_threadsafe(scorer_is_free.wait(), loop).result())
        try:
            first, second = suite.environment(task), suite.environment(task)
            await first.start(task)
            for name, arguments in [*FIX, ("done", {})]:
                await first.call(name, arguments)
            scoring = asyncio.create_task(first.score([Message(role="assistant", content="")]))
            await second.start(task)
            outcome = await second.call(*FIX[0])
            assert not scoring.done()
        finally:
            scorer_is_free.set()
        return outcome, await scoring

    outcome, score = asyncio.run(both())
    # Its own phone, where data saver was still on.
    assert "OFF" in outcome.result
    assert score.reward == 1


def test_a_new_bill_has_the_same_name_when_the_evaluator_replays(server):
    """tau2 draws the name at random, for a customer who has no draft bill."""
    line = {"customer_id": "C1002", "line_id": "L1008"}
    detour = [("refuel_data", line | {"gb_amount": 1}), ("get_bills_for_customer", {"customer_id": "C1002"})]
    server.script = in_turn(says(None, *detour, *FIX), DONE)
    [episode] = play(server, *telecom())
    assert "Data refueling" in list(episode.calls)[1].result
    assert episode.success


def test_the_order_of_items_does_not_matter_but_their_pairing_does(server):
    suite = suite_of("retail")
    task, (name, gold) = next(
        (task, call)
        for task in all_tasks(suite)
        for call in gold_calls(task)
        if call[0] == "modify_pending_order_items"
        and len(set(call[1]["item_ids"])) > 1
        and not criteria.judged_assertions(task.content["task"])
    )
    rewards = []
    for lists in (("item_ids", "new_item_ids"), ("item_ids",)):
        turned = name, gold | {key: gold[key][::-1] for key in lists}
        server.script = solo_script(
            task, [turned if call == (name, gold) else call for call in gold_calls(task)]
        )
        rewards += [episode.reward for episode in play(server, suite, task)]
    assert rewards == [1, 0]


def test_a_fact_inside_a_prompted_call_was_not_told(server, edited):
    suite, task = edited(reward_basis=["COMMUNICATE"], communicate_info=["C1001"])
    lookup = '<tool_call>{"name": "get_customer_by_id", "arguments": {"customer_id": "C1001"}}</tool_call>'
    rewards = []
    for last in ("Done.", "You are C1001."):
        server.script = in_turn(says(lookup), says(last))
        rewards += [episode.reward for episode in play(server, suite, task, tool_format="prompted")]
    assert rewards == [0, 1]


def test_a_task_that_checks_nothing_is_not_rewarded(server, edited, caplog):
    with caplog.at_level(logging.WARNING):
        suite, task = edited(reward_basis=["ENV_ASSERTION"], env_assertions=None)
    assert "1 of 1 tau2 telecom tasks will be unscored" in caplog.text
    with pytest.raises(RunError, match="checks nothing"):
        play(server, suite, task)
    assert server.requests == []


def test_a_task_without_actions_still_checks_the_database(server, edited):
    suite, task = edited(reward_basis=["DB"], actions=None, env_assertions=None)
    rewards = []
    for calls in ([], FIX):
        server.script = solo_script(task, calls)
        rewards += [episode.reward for episode in play(server, suite, task)]
    assert rewards == [1, 0]


def test_the_calculator_refuses_a_power_that_would_never_end(server):
    suite = suite_of("retail")
    sums = [("calculate", {"expression": text}) for text in ("9**9**9**9", " 2**3 + 10 ** -1", "2 *")]
    server.script = in_turn(says(None, *sums), says(""))
    [episode] = play(server, suite, next(task for task in all_tasks(suite) if not task.labels))
    assert [call.error for call in episode.calls] == [Channel.BAD_ARGUMENTS, None, Channel.BAD_ARGUMENTS]
    assert list(episode.calls)[1].result == "8.1"
    assert all(map(calculator.is_too_large, ["9**(9999*9999)", "((9**999)**999)**999", "9**99999999"]))
