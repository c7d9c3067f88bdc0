from dataclasses import replace

import pytest

from qagent_mlflow.envs.tau2.judge import ATTEMPTS
from qagent_mlflow.errors import RunError
from tests.envs.tau2.players import ROAMING, play, solo_script, suite_of, task_of
from tests.support.server import Raw, says

JUDGED = {"reward_basis": ["ENV_ASSERTION", "NL_ASSERTION"], "nl_assertions": ["Was kind.", "Was brief."]}
TRUE = says("It was.\n**VERDICT: true**")


@pytest.mark.parametrize(("second", "reward"), [(TRUE, 1), (says("Not VERDICT: TRUE.\nVERDICT: FALSE"), 0)])
def test_every_assertion_must_hold(server, judge, edited, second, reward):
    suite, task = edited(judge, **JUDGED)
    server.script = solo_script(task)
    judge.script = lambda body: second if "Was brief." in body["messages"][1]["content"] else TRUE
    assert play(server, suite, task)[0].reward == reward
    assert "toggle_roaming" in judge.requests[0]["messages"][1]["content"]
    assert suite.describe()["judge_model"].startswith("scripted:")


def test_the_judge_cannot_rescue_a_failed_episode_and_is_not_asked(server, judge, edited):
    suite, task = edited(judge, **JUDGED)
    server.script = solo_script(task, [])
    assert (play(server, suite, task)[0].reward, judge.requests) == (0, [])


def test_a_failing_judge_is_asked_again_without_replaying_the_conversation(server, judge, edited):
    suite, task = edited(judge, **JUDGED)
    server.script = solo_script(task)
    answers = iter([Raw(400, "no"), says("Hard to say."), TRUE, TRUE])
    judge.script = lambda body: next(answers)
    assert play(server, suite, task)[0].success
    assert len(server.requests) == 3


def test_a_judge_that_never_decides_leaves_the_episode_unscored(server, judge, edited):
    suite, task = edited(judge, **JUDGED)
    server.script = solo_script(task)
    with pytest.raises(RunError, match="the judge model gave no verdict"):
        play(server, suite, task)
    assert (len(server.requests), len(judge.requests)) == (3, ATTEMPTS)


def test_with_no_judge_such_a_task_is_reported_and_not_played(server, edited, caplog):
    plain = task_of(suite_of("telecom"), ROAMING)
    suite, task = edited(**JUDGED)
    assert "1 of 1 tau2 telecom tasks will be unscored: the task needs a judge model" in caplog.text
    assert suite.describe().items() >= {"judge_model": "none", "tasks_needing_judge": "1"}.items()
    server.script = solo_script(plain)

    unscored, solved = play(server, suite, replace(task, id="judged"), plain)

    assert (unscored.reward, solved.reward, len(server.requests)) == (None, 1, 3)
    assert "--judge-model" in unscored.fault


def test_many_tasks_without_a_judge_do_not_stop_the_run(server, edited):
    plain = task_of(suite_of("telecom"), ROAMING)
    suite, task = edited(**JUDGED)
    server.script = solo_script(plain)
    episodes = play(server, suite, *(replace(task, id=str(number)) for number in range(40)), plain)
    assert [episode.reward for episode in episodes] == [None] * 40 + [1]


def test_assertions_outside_the_reward_basis_need_no_judge():
    suite = suite_of("airline")
    [task] = suite.tasks(0, 1)
    assert task.content["task"]["evaluation_criteria"]["nl_assertions"]
    assert (task.labels, suite.describe()["tasks_needing_judge"]) == ({}, "0")
