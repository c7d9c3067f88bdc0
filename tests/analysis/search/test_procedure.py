import numpy as np
import pytest

from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.early_stop import EarlyStop
from qagent_mlflow.analysis.gate.policy import restore_policy
from qagent_mlflow.analysis.order import TaskLabels, deal, order_of
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import (
    Attempt,
    Outcome,
    search_verdict,
    share_of_budget,
    tasks_within,
)
from qagent_mlflow.manifest import StoredPolicy
from qagent_mlflow.report.conditions import stop_reason
from tests.support.episodes import episode, manifest_of
from tests.support.gating import POLICY
from tests.support.searching import LADDERS, Ladders, walk
from tests.support.simulation import Agent, runs

PASS, FAIL, UNDECIDED, DROPPED, ERROR, SKIPPED = Outcome


def trail(results):
    """Search rungs whose outcome and cost, of a run of 100 episodes, are known."""
    return walk(len(results), 100, lambda rung, attempts: results[rung])


def order(results):
    return [attempt.rung for attempt in trail(results)]


def test_cheap_rejections_are_climbed_and_the_first_pass_ends_the_search():
    assert order([(DROPPED, 5)] * 4 + [(PASS, 100)] * 4) == [0, 1, 2, 3, 4]


def test_costly_rejections_turn_to_bisecting_and_then_to_the_rungs_that_were_passed_over():
    assert order([(DROPPED, 70)] * 6 + [(PASS, 100)] * 2) == [0, 4, 6, 5, 3, 2, 1]
    assert order([(UNDECIDED, 100), (PASS, 100), (FAIL, 50), (FAIL, 50), (FAIL, 50)]) == [0, 2, 3, 4, 1]


def test_a_rung_that_cannot_run_says_nothing_about_smaller_ones():
    assert order([(UNDECIDED, 100), (PASS, 100), (ERROR, 0), (PASS, 100), (PASS, 100)]) == [0, 2, 3, 1]


def test_a_rung_leaves_a_run_for_larger_ones_until_something_has_passed():
    assert share_of_budget(0, 3, [], 4000, 1000) == 3000
    assert share_of_budget(0, 3, [], 1500, 1000) == 1500
    assert share_of_budget(2, 3, [], 4000, 1000) == 4000
    assert share_of_budget(0, 3, [Attempt(1, PASS, 500)], 4000, 1000) == 4000


@pytest.mark.parametrize(
    ("episodes", "trials", "has", "tasks"),
    [(100, 1, (0, 0), 50), (100, 1, (300, 0), 100), (400, 2, (100, 0), 150)],
)
def test_the_budget_pays_for_the_baseline_only_where_it_has_not_played(episodes, trials, has, tasks):
    assert tasks_within(episodes, trials, *has) == tasks


@pytest.mark.parametrize(
    ("outcomes", "verdict"),
    [
        ([ERROR, PASS], "PASS"),
        ([DROPPED, FAIL], "FAIL"),
        ([FAIL, SKIPPED], "FAIL"),
        ([UNDECIDED, FAIL], "INCONCLUSIVE"),
        ([ERROR, FAIL], "INCONCLUSIVE"),
        ([FAIL, DROPPED], "INCONCLUSIVE"),
        ([FAIL], "INCONCLUSIVE"),
    ],
)
def test_a_fail_needs_the_largest_rung_to_fail_and_no_other_to_be_open(outcomes, verdict):
    assert search_verdict([Attempt(rung, each, 1) for rung, each in enumerate(outcomes)], 2) == verdict


def test_simulated_searches_find_the_harmless_rung_and_no_bad_one():
    """`make bench-gate` runs many more, on more ladders."""
    cliff, hopeless = LADDERS["A cliff"], LADDERS["All at the margin"]
    ladders = Ladders(np.random.default_rng(0), is_greedy=True)
    found, fixed, nothing = ladders.search(cliff), ladders.fixed_search(cliff, 1000), ladders.search(hopeless)
    assert (found.rung, fixed.rung, nothing.rung) == (4, 4, None)
    assert found.episodes <= fixed.episodes / 2
    assert nothing.episodes <= 4500


def stopped_after(baseline, episodes):
    watch = EarlyStop(baseline, POLICY, 1, ["suite"], may_drop=True)
    return next((count for count, each in enumerate(episodes, 1) if watch(each)), None), watch.stop()


def in_order(run):
    positions = order_of(deal("suite", (TaskLabels(each.task_id, {}) for each in run.episodes))).positions
    return sorted(run.episodes, key=lambda each: positions[each.task_id])


def test_damage_that_cannot_pass_is_stopped_early_and_an_equal_agent_is_not():
    agents = {"equal": Agent(), "worse": Agent(0.3), "sloppy": Agent(factors={"unknown_tool": 4})}
    baseline, equal, worse, sloppy = runs(400, 1, baseline=Agent(), **agents)
    assert stopped_after(baseline, in_order(equal)) == (None, None)
    for run, words in ((worse, "unlikely to pass"), (sloppy, "sure to fail")):
        count, stop = stopped_after(baseline, in_order(run))
        assert count <= 120
        assert f"After {count} tasks, it is {words}" in stop_reason(stop)


def test_failures_that_finish_first_drop_nothing():
    baseline, equal = runs(400, 1, baseline=Agent(), equal=Agent())
    assert stopped_after(baseline, sorted(equal.episodes, key=lambda each: each.reward)) == (None, None)


def test_a_pass_that_rests_on_the_tasks_which_shaped_the_candidate_does_not_stand():
    def run(name, failed, seen=()):
        episodes = [
            episode(f"task{task}", 0, task not in failed, suite="suite", runs=[name]) for task in range(100)
        ]
        scenarios = tuple(("suite", f"task{task}") for task in seen)
        return Run(name, episodes, manifest_of(episodes, seen_scenarios=scenarios))

    def verdict(seen):
        return decide(run("baseline", range(10)), run("mixed", range(90, 97), seen), POLICY).verdict

    assert [verdict(seen) for seen in ((), (50, 51), range(10))] == ["PASS", "PASS", "INCONCLUSIVE"]


@pytest.mark.parametrize(
    ("seen", "min_tasks", "verdict"), [(10, 90, "PASS"), (11, 90, "INCONCLUSIVE"), (100, 20, "INCONCLUSIVE")]
)
def test_every_suite_needs_enough_tasks_that_did_not_shape_the_candidate(seen, min_tasks, verdict):
    episodes = [episode(str(task), suite=suite, runs=[""]) for suite in "ab" for task in range(100)]
    scenarios = tuple(("a", str(task)) for task in range(seen))
    baseline = Run("baseline", episodes, manifest_of(episodes))
    candidate = Run("mixed", episodes, manifest_of(episodes, seen_scenarios=scenarios))
    policy = restore_policy(StoredPolicy(name="policy", settings={"min_tasks": min_tasks}))
    assert decide(baseline, candidate, policy).verdict == verdict
