import numpy as np
import pytest

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.trace_selection import differing_episodes, representative_sample
from tests.support.episodes import episode


def of(name, *episodes):
    return Run(name, episodes, None)


def success(run, keys=None):
    return np.mean([each.success for each in run.facts if each.scored and (not keys or each.key in keys)])


def test_a_loss_of_four_tasks_in_sixty_is_not_shown_as_twenty_points():
    baseline = of("a", *(episode(str(task)) for task in range(60)))
    candidate = of("b", *(episode(str(task), reward=task >= 4) for task in range(60)))
    chosen = representative_sample([baseline, candidate], 20)
    assert (len(chosen), success(candidate, chosen)) == (20, 0.95)


@pytest.mark.parametrize("seed", range(12))
def test_the_sample_has_each_runs_success_and_loss_to_within_one_trace(seed):
    random = np.random.default_rng(seed)
    solved = random.random(200) < random.uniform(0.1, 0.9)
    outcomes = [solved, *(solved ^ (random.random(200) < share) for share in (0.05, 0.3))]
    runs = [
        of(
            str(arm),
            *(
                episode(str(task), reward=bool(each), suite="ab"[task < 50], errors=["other"] * (task % 3))
                for task, each in enumerate(outcome)
            ),
        )
        for arm, outcome in enumerate(outcomes)
    ]
    chosen = representative_sample(runs, 20)
    errors = np.array([success(run, chosen) - success(run) for run in runs])
    assert max(*abs(errors), *abs(errors - errors[0])) <= 0.05 + 1e-9
    assert sum(key[0] == "b" for key in chosen) in (4, 5, 6)


def test_small_and_unscored_runs_are_taken_as_they_are():
    runs = [
        of("a", episode("x"), episode("y"), episode("z", reward=None)),
        of("b", episode("x", reward=None)),
    ]
    assert [len(representative_sample(runs, count)) for count in (1, 20)] == [1, 2]


def test_changed_outcomes_come_before_changed_errors():
    ours = of("a", episode("a"), episode("b", reward=0), episode("c"), episode("d"), episode("e"))
    theirs = [episode("a", errors=["other"]), episode("b"), episode("c"), episode("d", reward=0)]
    found = differing_episodes(ours, [of("b", *theirs, episode("e", reward=None))])
    assert [(each.baseline.task_id, each.change) for each in found] == [
        ("b", "gained"),
        ("d", "lost"),
        ("a", "more errors"),
    ]
