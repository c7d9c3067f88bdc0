"""Episodes in BFCL's real environments, scored by its real checker."""

from itertools import groupby

import pytest

from qagent_mlflow.envs.bfcl.environment import WORKER
from qagent_mlflow.episode import Channel, FailureCause, Termination
from tests.envs.bfcl.players import NAME, Player, all_tasks, play, play_scripts, reference
from tests.support.episodes import suite

# Alex lists a folder, moves workspace/log.txt into workspace/archive, searches it, and prints its end.
LOG = "multi_turn_base_1"
WITHHELD_MV = "multi_turn_miss_func_1"


def solution(task=LOG):
    return reference(all_tasks()[task])


def task_with(class_name, set_name="base"):
    return next(
        task.id
        for task in all_tasks().values()
        if task.labels["kind"] == set_name and class_name in task.content["entry"]["involved_classes"]
    )


@pytest.mark.parametrize("count", [50, pytest.param(800, marks=pytest.mark.slow)])
def test_every_reference_solution_passes_without_an_error(count):
    """The first 200 tasks hold every scenario, and 50 of each set."""
    episodes = play_scripts(Player({task.id: reference(task) for task in suite(NAME).tasks(0, count)}))
    assert len(episodes) == count
    assert [each.task_id for each in episodes if not each.success or each.errors] == []


def test_an_agent_that_only_talks_fails():
    episodes = play_scripts(Player({task.id: [] for task in suite(NAME).tasks(1, 24)}))
    assert {(each.reward, each.termination) for each in episodes} == {(0, Termination.USER_STOP)}
    assert all(each.failure.cause in (FailureCause.MISSING_WRITE, FailureCause.NOT_TOLD) for each in episodes)


def test_the_user_says_each_fixed_turn_and_an_empty_reply_only_ends_one():
    episode = play(LOG, ["" if reply == "Done." else reply for reply in solution()])
    assert episode.success
    said = [each.content for each in episode.messages if each.role != "assistant"]
    assert said == all_tasks()[LOG].content["requests"]


@pytest.mark.parametrize("tool_format", ["native", "prompted"])
def test_a_task_offers_only_its_own_tools_and_adds_the_withheld_one(tool_format):
    player = Player({WITHHELD_MV: []}, tool_format)
    play_scripts(player)

    def offers(request, name):
        return name in [tool.name for tool in request.tools] or f"- {name}(" in request.turns[0].content

    assert [offers(each, "mv") for each in player.requests] == [False, False, True, True, True]
    assert all(offers(each, "ls") and not offers(each, "post_tweet") for each in player.requests)
    assert "more functions" in player.requests[2].turns[-1].content


def test_a_wrong_write_names_the_file():
    replies = solution()
    replies[2] = [*replies[2], ("touch", {"file_name": "stray.txt"})]
    failure = play(LOG, replies).failure
    assert failure.cause is FailureCause.WRONG_WRITE
    assert [each.path for each in failure.differences] == ["GorillaFileSystem/root/alex/workspace/stray.txt"]


def test_a_write_that_comes_a_turn_late_is_missing():
    replies = solution()
    change_folder, move = replies[2]
    replies[2], replies[4] = [change_folder], [move, *replies[4]]
    assert play(LOG, replies).failure.cause is FailureCause.MISSING_WRITE


def test_a_lookup_that_was_not_made_is_not_told():
    failure = play(LOG, [[("ls", {"a": False})], "Done.", *solution()[2:6], [("pwd", {})]]).failure
    assert failure.cause is FailureCause.NOT_TOLD
    assert "last_lines" in failure.untold[0]


def test_failed_calls_get_their_channels_and_count_against_the_budget():
    mistakes = {
        Channel.UNKNOWN_TOOL: ("post_tweet", {"content": "Hello"}),
        Channel.BAD_ARGUMENTS: ("ls", {"folder": "workspace"}),
        Channel.ENTITY_NOT_FOUND: ("cat", {"file_name": "absent.txt"}),
        Channel.RULE_VIOLATION: ("mkdir", {"dir_name": "workspace"}),
    }
    replies = [list(mistakes.values()), *solution()]
    episode = play(LOG, replies)
    assert episode.success
    assert [call.error for call in episode.messages[1].calls] == list(mistakes)
    spent = play(LOG, replies, max_errors=4)
    assert (spent.reward, spent.termination) == (0, Termination.ERROR_BUDGET)


@pytest.mark.parametrize(("steps", "ending"), [(20, Termination.USER_STOP), (21, Termination.MAX_TURNS)])
def test_a_turn_may_have_twenty_replies_with_calls(steps, ending):
    episode = play(LOG, [[("pwd", {})]] * (steps - 1) + solution())
    assert (episode.termination, episode.success) == (ending, steps == 20)


def test_a_models_text_is_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    calls = [
        (code, {}),
        ("exec", {"source": code}),
        ("_load_scenario", {"scenario": {}}),
        ("ls", {f"a={code},a": 1}),
    ]
    episode = play(LOG, [calls, [("echo", {"content": f"' + str({code}) + '"})]])
    assert [call.error for call in episode.calls] == [
        *[Channel.UNKNOWN_TOOL] * 3,
        Channel.BAD_ARGUMENTS,
        None,
    ]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (("power", {"base": 7, "exponent": 10**9}), "seconds"),
        (("square_root", {"number": 2, "precision": 10**11}), "memory"),
        (("square_root", {"number": 2, "precision": 600_000}), "characters|seconds"),
    ],
)
def test_a_call_that_takes_too_much_is_stopped_and_the_episode_goes_on(call, limit):
    task = task_with("MathAPI")
    episode = play(task, [[call], *solution(task)])
    stopped = next(episode.calls)
    assert stopped.error is Channel.BAD_ARGUMENTS
    assert any(word in stopped.result for word in limit.split("|"))
    assert episode.success


def test_no_episode_changes_what_another_sees():
    """BFCL links the long-context cards into every episode's state without copying them."""
    task = task_with("TravelAPI", "long_context")
    token = all_tasks()[task].content["entry"]["initial_config"]["TravelAPI"]["access_token"]
    card = {"access_token": token, "card_id": "1234567812345678"}
    flight = {
        "travel_date": "2026-01-01",
        "travel_from": "SFO",
        "travel_to": "LAX",
        "travel_class": "economy",
    }
    balance = ("get_credit_card_balance", card)
    first, second = (
        [call.result for call in play(task, [[balance, ("book_flight", card | flight), balance]]).calls]
        for _ in range(2)
    )
    assert first[0] != first[2]
    assert second == first


def test_an_episode_survives_the_death_of_the_worker():
    play(LOG, [])
    WORKER._process.kill()
    assert play(LOG, solution()).success


def test_an_episode_keeps_its_slot_while_a_tool_runs():
    player = Player({task: solution(task) for task in (LOG, WITHHELD_MV)})
    play_scripts(player, concurrency=1)
    assert len(list(groupby(request.conversation for request in player.requests))) == 2
