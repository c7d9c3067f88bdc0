"""Each procedure against scipy or a closed form, and its level, coverage and power by simulation."""

import numpy as np
import pytest
from scipy import stats

from qagent_mlflow.analysis.compare.differences import interval
from qagent_mlflow.analysis.stats.fieller import fieller
from qagent_mlflow.analysis.stats.gaffke import gaffke_bounds, lower_bound
from qagent_mlflow.analysis.stats.holm import holm
from qagent_mlflow.analysis.stats.profile import profile_shift
from qagent_mlflow.analysis.stats.signflip import max_t, sign_flip
from qagent_mlflow.analysis.stats.size import tasks_for_bound
from tests.support.simulation import Agent, at_most, draw, rate

AMPLIFIED = Agent(factors={"unknown_tool": 2.5})


def by_task(random, measure, candidate, tasks=114, trials=4, baseline=None):
    return [arm[measure].mean(axis=1) for arm in draw(random, tasks, trials, baseline or Agent(), candidate)]


def changes(*arguments, **options):
    before, after = by_task(*arguments, **options)
    return after - before


def curve_gaps(random, candidate):
    before, after = draw(random, 114, 4, Agent(), candidate)
    return np.column_stack(
        [(after[f"budget/{b}"] - before[f"budget/{b}"]).mean(axis=1) for b in range(1, 11)]
    )


@pytest.mark.parametrize("seed", range(5))
def test_sign_flip_is_scipys_exact_permutation_test(seed):
    values = np.random.default_rng(seed).integers(-3, 6, 11) / 3
    exact = stats.permutation_test(
        [np.rint(3 * values)], np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert sign_flip(values) == pytest.approx(exact.pvalue)


def test_sign_flip_reaches_small_p_values():
    values = np.array([1.0] * 60 + [-1.0] * 15)
    assert sign_flip(values) == pytest.approx(stats.binomtest(15, 75).pvalue, rel=1e-4)


@pytest.mark.parametrize("trials", [1, 8])
def test_sign_flip_holds_its_level_when_tasks_and_precision_interact(trials):
    agent = Agent(interaction=2)
    alarms = rate(1000, lambda r: sign_flip(changes(r, "success", agent, 114, trials, agent)) <= 0.05)
    assert 0.02 < alarms <= at_most(0.05, 1000)


def test_sign_flip_finds_an_amplified_channel_even_in_a_family_of_a_hundred():
    assert rate(100, lambda r: sign_flip(changes(r, "errors/unknown_tool", AMPLIFIED)) <= 0.05 / 100) > 0.95


def test_holm_steps_down_and_counts_a_curve_once():
    assert holm([0.01, 0.04, 0.03, 0.005], "abcd") == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.01, 0.02, 0.5], "aab") == pytest.approx([0.02, 0.04, 0.5])
    assert rate(2000, lambda r: min(holm(list(r.random(30)), range(30))) <= 0.05) <= at_most(0.05, 2000)


def test_the_budget_band_covers_the_whole_curve_and_its_test_finds_a_gap():
    found = []
    random = np.random.default_rng(0)
    for _ in range(400):
        together = max_t(gaps := curve_gaps(random, Agent()), 0.05, 999)
        found.append((together.p.min() <= 0.05, (abs(gaps.mean(axis=0)) > together.half_width).any()))
    alarms, misses = np.mean(found, axis=0)
    assert 0.02 < alarms <= at_most(0.05, 400)
    assert misses <= at_most(0.05, 400)
    assert rate(100, lambda r: max_t(curve_gaps(r, AMPLIFIED), 0.05, 999).p.min() <= 0.05) > 0.75


@pytest.mark.parametrize(
    ("channel", "tasks"), [("unknown_tool", 114), ("bad_arguments", 114), ("unknown_tool", 20)]
)
def test_fieller_covers_the_true_ratio(channel, tasks):
    def missed(random):
        before, after = by_task(random, f"errors/{channel}", Agent(factors={channel: 2.5}), tasks)
        found = fieller(after, before, 0.05)
        return not found.low <= 2.5 <= (found.high or np.inf)

    assert rate(1000, missed) <= at_most(0.05, 1000)


def test_fieller_excludes_one_for_an_amplified_channel_and_says_when_it_is_unbounded():
    assert (
        rate(100, lambda r: fieller(*by_task(r, "errors/unknown_tool", AMPLIFIED)[::-1], 0.05).low > 1) > 0.95
    )
    found = fieller(np.array([1.0, 2, 0, 1] * 5), np.zeros(20), 0.05)
    assert (found.value, found.high) == (None, None)


@pytest.mark.parametrize("tasks", [1, 5, 200, 20_000])
@pytest.mark.parametrize("alpha", [0.05, 1e-4])
def test_gaffke_has_its_closed_forms(tasks, alpha):
    reach = 1 - alpha ** (1 / tasks)
    assert gaffke_bounds(np.zeros(tasks), alpha, low=-1, high=1) == pytest.approx((-reach, reach), rel=1e-3)
    solved = tasks // 3 + 1
    exact = stats.beta.ppf(alpha, solved, tasks - solved + 1)
    assert lower_bound((np.arange(tasks) < solved) * 1.0, alpha, 0) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("counts", [(0, 1, 1), (2, 20, 8), (0, 20_000, 1), (1, 3000, 2), (150, 700, 150)])
@pytest.mark.parametrize("alpha", [0.05, 0.002])
def test_gaffke_is_the_quantile_of_dirichlet_weighted_means(counts, alpha):
    points = np.array([-1, 0, 0.25])
    drawn = np.random.default_rng(0).dirichlet(np.add(counts, (1, 0, 0)), 400_000) @ points
    below = (drawn < lower_bound(np.repeat(points, counts), alpha, -1)).mean()
    assert below == pytest.approx(alpha, abs=4 * np.sqrt(alpha / len(drawn)))


@pytest.mark.parametrize("tasks", [5, 30, 232])
def test_intervals_cover_damage_that_sits_in_a_few_tasks(tasks):
    assert rate(500, lambda r: lower_bound(-1.0 * (r.random(tasks) < 0.05), 0.05, -1) > -0.05) <= at_most(
        0.05, 500
    )


@pytest.mark.parametrize(
    ("measure", "candidate", "truth"),
    [("success", Agent(0.33), -0.17), ("errors/unknown_tool", AMPLIFIED, 0.525)],
)
def test_intervals_cover_the_true_difference(measure, candidate, truth):
    def missed(random):
        low, high = interval(changes(random, measure, candidate), 0.05)
        return not low <= truth <= high

    assert rate(400, missed) <= at_most(0.05, 400)


def test_equivalence_is_seldom_claimed_at_the_margin_and_mostly_for_equals():
    def equivalent(random, candidate):
        low, high = interval(changes(random, "success", candidate, 500, 1), 0.1)
        return low > -0.075 and high < 0.075

    assert rate(400, lambda r: equivalent(r, Agent(0.425))) <= at_most(0.05, 400)
    assert rate(100, lambda r: equivalent(r, Agent())) > 0.7


def test_more_failures_of_the_same_kinds_are_no_shift_and_other_kinds_are():
    def shifted(random, failing, kinds):
        before = random.multinomial(random.binomial(3, 0.5, 232), [0.3, 0.5, 0.2])
        after = random.multinomial(random.binomial(3, failing, 232), kinds)
        return profile_shift(before / 3, after / 3, 0.05, 999).min() <= 0.05

    assert rate(400, lambda r: shifted(r, 0.8, [0.3, 0.5, 0.2])) <= at_most(0.05, 400)
    assert rate(20, lambda r: shifted(r, 0.5, [0.45, 0.3, 0.25])) > 0.9


def test_the_number_of_tasks_that_is_asked_for_does_settle_the_question():
    sample = np.array([0.0] * 28 + [1.0, -1.0] * 6)
    needed = tasks_for_bound(sample + 0.075, -0.925, 0.05)
    assert 0.7 < rate(200, lambda r: interval(r.choice(sample, needed), 0.1)[0] > -0.075) < 0.97
