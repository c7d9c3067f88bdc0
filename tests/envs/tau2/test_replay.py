"""Recorded telecom transcripts, with both sides' messages played again through our loop."""

import json

import pytest

from tests.envs.tau2.players import STOP, play_dialogues, suite_of, task_of
from tests.support.commands import PROJECT
from tests.support.server import says

RECORDED = PROJECT.parent / "shared/data/trajectories"
WITH_USER = "tau2_telecom_gpt-4.1.json"
SOLO = "tau2_telecom_solo_gpt-4.1_4trials.json"

pytestmark = pytest.mark.skipif(not RECORDED.is_dir(), reason="the recorded transcripts are not in ../shared")


def replies(messages, role):
    return [
        # tau2 records a call to `done` as its stop word.
        says(None, ("done", {}))
        if role == "assistant" and message["content"] == STOP
        else says(
            message["content"], *((call["name"], call["arguments"]) for call in message["tool_calls"] or ())
        )
        for message in messages
        if message["role"] == role
    ]


@pytest.mark.parametrize(("name", "count", "solved"), [(WITH_USER, 40, 18), (SOLO, 20, 16)])
def test_replays_get_the_recorded_rewards(server, user, name, count, solved):
    recorded = json.loads((RECORDED / name).read_text())["simulations"]
    suite = suite_of("telecom", user if name == WITH_USER else None)
    dialogues = []
    for each in recorded:
        # tau2's fixed greeting is not the model's.
        messages = each["messages"][name == WITH_USER :]
        # Where a user agrees and stops in one message, our loop gives the agent a turn that tau2 did not.
        ours = [*replies(messages, "assistant"), says("Goodbye.")]
        dialogues.append((task_of(suite, each["task_id"]), ours, [*replies(messages, "user"), says(STOP)]))

    episodes = play_dialogues(server, user, suite, dialogues)

    assert [each.reward for each in episodes] == [each["reward_info"]["reward"] for each in recorded]
    assert [each.termination for each in episodes] == [each["termination_reason"] for each in recorded]
    assert (len(episodes), sum(each.success for each in episodes)) == (count, solved)
