import pytest

from qagent_mlflow import RunError
from qagent_mlflow.agent.progress import RunProgress
from tests.support.episodes import CODE, TOOLS, episode, jobs


def tally_of(todo):
    return RunProgress(todo, (), None, lambda episode: None, None)


def test_suites_are_spread_over_the_run_and_each_keeps_its_order():
    tools, code = jobs(TOOLS, 64), jobs(CODE, 32)
    pending = tally_of(tools + code).pending
    assert [job for job in pending if job.suite_name == CODE] == code
    assert [sum(job.suite_name == CODE for job in pending[at : at + 24]) for at in (0, 24, 48, 72)] == [8] * 4


def test_a_sound_suite_does_not_hide_that_another_is_down():
    tools, code = jobs(TOOLS, 16), jobs(CODE, 16)
    tally = tally_of(tools + code)

    def end(job, **outcome):
        tally.add(episode(job.task.id).model_copy(update={"suite": job.suite_name} | outcome))

    for sound, broken in zip(tools[1:], code[1:], strict=True):
        end(broken, reward=None, fault="no judge")
        end(sound)
    with pytest.raises(RunError, match=r"16 episodes in a row .*\n16 unscored: no judge"):
        end(code[0], reward=None, fault="no judge")
