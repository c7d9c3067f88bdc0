import pytest

from qagent_mlflow.episode import Channel
from tests.envs.tau2.players import all_tasks, gold_dialogue, play, play_dialogues, solo_script, suite_of
from tests.support.server import says

SETS = [
    ("telecom", 4),
    ("retail", 2),
    ("airline", 2),
    pytest.param("telecom", 114, marks=pytest.mark.slow),
    pytest.param("retail", 114, marks=pytest.mark.slow),
    pytest.param("airline", 50, marks=pytest.mark.slow),
]


def check(episodes, count):
    assert len(episodes) == count
    assert [(each.task_id, each.termination, each.fault) for each in episodes if not each.success] == []
    # Some gold actions look up what does not exist, or try what is refused.
    channels = {channel for episode in episodes for channel in episode.errors}
    assert channels <= {Channel.ENTITY_NOT_FOUND, Channel.RULE_VIOLATION}


@pytest.mark.parametrize(("domain", "count"), SETS)
def test_gold_actions_reach_the_goal_with_a_user(server, user, judge, domain, count):
    judge.script = lambda body: says("VERDICT: TRUE")
    suite = suite_of(domain, user, judge)
    dialogues = [(task, *gold_dialogue(task)) for task in all_tasks(suite)[:count]]
    check(play_dialogues(server, user, suite, dialogues), count)


@pytest.mark.parametrize(("domain", "count"), SETS)
def test_gold_actions_reach_the_goal_solo(server, judge, domain, count):
    judge.script = lambda body: says("VERDICT: TRUE")
    suite = suite_of(domain, judge=judge)
    episodes = []
    for task in all_tasks(suite)[-count:]:
        server.script = solo_script(task)
        episodes += play(server, suite, task)
        server.requests.clear()
    check(episodes, count)
