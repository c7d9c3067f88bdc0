import numpy as np
import pytest

from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.early_stop import shuffle_key
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.forecast import Forecast, hopeless_rule, is_promising
from qagent_mlflow.analysis.search.procedure import (
    Attempt,
    Outcome,
    search_verdict,
)
from qagent_mlflow.manifest import StopKind
from qagent_mlflow.report.conditions import stop_reason
from tests.support.episodes import episode, manifest_of
from tests.support.gating import POLICY
from tests.support.replay_simulation import Replayer, replay_evidence
from tests.support.searching import LADDERS, searched, walk
from tests.support.simulation import RATES, Agent, runs

PASS, FAIL, UNDECIDED, DROPPED, PAUSED, ERROR, SKIPPED = Outcome


def trail(results, budget=None, steps=None):
    """Search rungs whose outcome and cost, of a run of 100 episodes, are known. A long try can be paused."""

    def play(step):
        (steps if steps is not None else []).append(step.rung)
        return (PAUSED, 30) if step.may_pause and results[step.rung][1] > 90 else results[step.rung]

    return walk(len(results), 100, play, budget)


def order(results, budget=None):
    trail(results, budget, steps := [])
    return steps


def test_cheap_rejections_are_climbed_and_the_first_pass_ends_the_search():
    assert order([(DROPPED, 5)] * 4 + [(PASS, 100)] * 4) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("bad", "steps"), [(6, [0, 4, 6, 5, 6, 3]), (3, [0, 4, 2, 3, 1])])
def test_costly_rejections_turn_to_bisecting_and_only_the_winner_is_played_out(bad, steps):
    results = [(DROPPED, 40)] * bad + [(PASS, 100)] * (8 - bad)
    assert order(results) == steps
    assert [each.rung for each in trail(results) if each.outcome is PASS] == [bad]


def test_rungs_that_were_passed_over_get_the_rest_of_a_large_budget():
    results = [(UNDECIDED, 100), (PASS, 100), (FAIL, 50), (FAIL, 50), (FAIL, 50)]
    assert order(results, 1000) == [0, 2, 3, 4, 1]


def test_a_rung_that_cannot_run_says_nothing_about_smaller_ones():
    assert order([(UNDECIDED, 100), (PASS, 100), (ERROR, 0), (PASS, 100), (PASS, 100)], 1000) == [0, 2, 3, 1]


def test_no_search_of_eight_rungs_plays_over_half_a_sweep():
    random = np.random.default_rng(0)
    for _ in range(300):
        outcomes = [[PASS, FAIL, UNDECIDED, DROPPED, ERROR][index] for index in random.integers(5, size=8)]
        attempts = trail([(each, 100 if each is PASS else random.integers(101)) for each in outcomes])
        assert 100 + sum(each.episodes for each in attempts) <= 900 / 2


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
    random = np.random.default_rng(0)
    cliff, hopeless = LADDERS["A cliff"], LADDERS["All at the margin"]
    found = [searched(random, 1000, cliff, hopeless) for _ in range(6)]
    assert sum(first.is_right(cliff) for first, _ in found) >= 5
    assert [second.rung for _, second in found] == [None] * 6


def stopped_after(baseline, episodes, **options):
    watch = Forecast(baseline, POLICY, 8, ["suite"], **options)
    return next((count for count, each in enumerate(episodes, 1) if watch(each)), None), watch.stop


def in_order(run):
    return sorted(run.episodes, key=lambda each: shuffle_key("suite", each.task_id))


def test_damage_that_cannot_pass_is_dropped_early_and_an_equal_agent_is_not():
    agents = {"equal": Agent(), "worse": Agent(0.3), "sloppy": Agent(factors={"unknown_tool": 4})}
    baseline, equal, worse, sloppy = runs(400, 1, baseline=Agent(), **agents)
    assert stopped_after(baseline, in_order(equal)) == (None, None)
    for run, measure in ((worse, "success"), (sloppy, "unknown_tool")):
        count, stop = stopped_after(baseline, in_order(run))
        reason = stop_reason(stop)
        assert count < 120
        assert f"After {count} tasks, it is unlikely to pass" in reason
        assert measure in reason or "budget/2" in reason


def test_an_agent_that_is_likely_to_pass_may_be_paused():
    baseline, better = runs(400, 1, baseline=Agent(), better=Agent(0.65, factors=dict.fromkeys(RATES, 0.3)))
    count, stop = stopped_after(baseline, in_order(better), may_pause=True)
    assert (40 <= count < 300, stop.kind) == (True, StopKind.PAUSED)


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


def test_a_replay_is_forecast_though_some_conversations_have_no_call():
    random = np.random.default_rng(0)
    equal, damaged = (replay_evidence(random, 300, 3, each) for each in (Replayer(), Replayer(40)))
    assert (hopeless_rule(equal, 2000, POLICY, 2), is_promising(equal, 2000, POLICY, 2)) == (None, True)
    assert hopeless_rule(damaged, 2000, POLICY, 2).measure in ("success", "agreement/arguments")
    assert not is_promising(damaged, 2000, POLICY, 2)
