import json

import pytest

from qagent_mlflow import InputError, compare
from qagent_mlflow.analysis.compare.comparison import compare_groups
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import Message
from qagent_mlflow.manifest import Weights
from qagent_mlflow.report.data import document
from qagent_mlflow.role import Role
from tests.support.episodes import episode, manifest_of
from tests.support.simulation import Agent, runs

AMPLIFIED = Agent(factors={"unknown_tool": 2.5})


def of(name, *episodes):
    return Run(name, episodes, None)


def texts(finding):
    return " ".join(each.text for each in finding.statements)


@pytest.mark.parametrize(
    ("tasks", "baseline", "candidate", "kind", "words"),
    [
        (114, Agent(), AMPLIFIED, "errors_amplified", "Calls to tools that do not exist went from"),
        (114, Agent(), Agent(0.25), "score_dropped", "Success went from"),
        (500, Agent(), Agent(), "equivalent", "equivalent within 7.5 points"),
        (20, Agent(), Agent(), "too_few_tasks", "on 20 tasks"),
        (232, Agent(0.1, one_shot=0.63), Agent(0.1, one_shot=0), "process_changed", "One-shot solves went"),
        (232, Agent(0.02), Agent(0.02), "too_few_solved", "Success"),
    ],
)
def test_the_finding_names_the_damage(tasks, baseline, candidate, kind, words):
    [finding] = compare(*runs(tasks, 4, a=baseline, b=candidate)).findings
    assert (finding.kind, bool(finding.tasks_needed)) == (kind, kind == "too_few_tasks")
    assert words in texts(finding)


def test_equal_agents_seldom_give_any_significant_change():
    found = [compare(*runs(60, 1, seed, a=Agent(), b=Agent())).contrasts[0] for seed in range(40)]
    assert sum(any(test.significant for test in each.tests) for each in found) <= 4


def test_the_family_spans_models_and_candidates():
    first, second = runs(40, 1, a=Agent(), b=AMPLIFIED), runs(40, 1, 1, c=Agent(), d=Agent(), e=Agent())
    alone, together = compare_groups([first]), compare_groups([first, second])
    assert together.family == alone.family + compare_groups([second]).family
    before, after = (each.contrasts[0].differences["errors/unknown_tool"] for each in (alone, together))
    assert before.p == after.p < before.p_adjusted < after.p_adjusted


@pytest.mark.parametrize("tasks", [1, 2, 30])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 1), (1, 0)])
@pytest.mark.parametrize("errors", [(), ("other",)])
def test_degenerate_runs_give_finite_figures(tasks, before, after, errors):
    ours = of("a", *(episode(str(task), reward=before) for task in range(tasks)))
    theirs = of("b", *(episode(str(task), reward=after, errors=errors) for task in range(tasks)))
    found = json.loads(json.dumps(document(compare(ours, theirs)), allow_nan=False))
    assert all(row["low"] <= row["difference"] <= row["high"] > row["low"] for row in found["comparisons"])
    assert found["findings"][0]["kind"] != "equivalent"


def test_flips_stand_beside_the_baselines_own():
    ours = of("a", *(episode(task, trial, task == "x" or trial) for task in "xy" for trial in (0, 1)))
    theirs = of("b", *(episode(task, trial, task == "y") for task in "xy" for trial in (0, 1)))
    flips = compare(ours, theirs).contrasts[0].flips
    assert (flips.lost, flips.gained, flips.noise) == (1, 0.5, 0.5)


def test_paths_move_and_failures_change_kind():
    def coder(name, failure, runs):
        solved = [episode(f"s{n}", kind="coding", verdict="AC", program="p", runs=runs) for n in range(17)]
        return of(name, *solved, *(episode(f"f{n}", 0, 0, kind="coding", verdict=failure) for n in range(30)))

    [finding] = compare(coder("a", "RE", []), coder("b", "WA", ["p"])).findings
    assert finding.contrast.path_moves["one_shot"]["verified"] == 17
    assert "Failures changed kind: WA from 0% to 100% of them, RE from 100% to 0%" in texts(finding)


def test_signatures_are_ranked_and_novel_ones_counted():
    def erring(name, **counts):
        return of(name, episode(errors=[channel for channel, count in counts.items() for _ in range(count)]))

    ours = erring("a", other=3, unknown_tool=2, bad_arguments=1, user_side=2)
    theirs = erring("b", other=4, unknown_tool=3, bad_arguments=2, rule_violation=1)
    found = compare(ours, theirs).contrasts[0].signatures
    assert (found.rank_correlation, found.novel_share) == pytest.approx((1, 0.1))


def test_unequal_task_sets_are_compared_on_what_they_share():
    changed = episode("c").model_copy(update={"task_hash": "other"})
    ours = of("a", episode("a"), episode("b"), episode("c"), episode("e"))
    theirs = of("b", episode("a", reward=0), changed, episode("d"), episode("e", reward=None))
    found = compare(ours, theirs)
    assert found.contrasts[0].differences["success"].difference == -1
    assert "1 only in a, 1 only in b, 1 with the same id and other content, 1 that one run" in found.notes[0]
    with pytest.raises(InputError, match="share no scored task"):
        compare(ours, of("b", episode("z")))


def test_the_control_of_an_unfinished_repair_arm_is_no_candidate():
    held_out = [episode("held out")]
    manifest = manifest_of(held_out, Weights(model="model", precision="a"))
    control = Run("a+control", held_out, manifest, Role.REPAIR_CONTROL)
    found = compare(of("a", episode()), of("b", episode()), control)
    assert [each.candidate for each in found.contrasts] == ["b"]


def test_runs_without_manifests_are_checked_by_their_episodes():
    ours = of("a", episode(labels={"user_simulator": "one"}))
    other = episode(
        max_errors=3, messages=[Message(role="system", content="Be brief.")], labels={"user_simulator": "two"}
    )
    notes = " ".join(compare(ours, of("b", other)).confounds["b"])
    assert all(words in notes for words in ("user simulator", "max_errors (3 against 10)", "system prompt"))


def test_throughput_leaves_out_the_pause_before_a_resume():
    timed = [
        episode(t, reward=t == "a", completion_tokens=30, started_at=at, seconds=2)
        for t, at in (("a", 0), ("b", 1), ("c", 900))
    ]
    cost = compare(of("a", *timed), of("b", *timed)).costs["a"]
    assert (cost.throughput, cost.tokens_per_solved, cost.latency_median) == (18, 90, None)
