import json
import random
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.early_stop import EarlyStop
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Engine, Sampling, Weights
from qagent_mlflow.report import gate as report
from qagent_mlflow.report.release.notices import decision_warnings
from tests.support.episodes import episode, manifest_of
from tests.support.gating import causes, choice_of
from tests.support.simulation import Agent, runs

DEFAULT = load_policy()


def steady(name, tasks=100, changed=0, suite="suite", **fields):
    """It solves every task with one valid call, but the first few, which have `fields`."""
    usual = {"runs": [""], "suite": suite, "completion_tokens": 100}
    return of(name, [episode(f"{n:04}", **usual | (fields if n < changed else {})) for n in range(tasks)])


def of(name, episodes, **manifest):
    return Run(name, episodes, manifest_of(episodes, **manifest))


def with_manifest(run, **changes):
    return replace(run, manifest=run.manifest.model_copy(update=changes))


def with_suite(run, **changes):
    return with_manifest(run, suites={"suite": run.manifest.suites["suite"].model_copy(update=changes)})


def outcome(*arguments, **options):
    found = decide(*arguments, **options)
    json.dumps(report.document(found), allow_nan=False)
    return found.verdict, " ".join([*(cause.name for cause in causes(found)), *report.reasons(found)])


def test_a_pass_states_its_margins_and_warns_of_a_change_inside_them():
    found = decide(steady("a", 1000), steady("b", 1000, 30, reward=0), DEFAULT)
    first = found.checks[0].figures
    assert (found.verdict, first.estimate, first.margin) == ("PASS", -0.03, -0.075)
    assert -0.045 < first.bound < -0.035
    assert report.reasons(found)[0].endswith("the policy allows 7.5.")
    assert "Success went from 100.0% to 97.0%" in " ".join(decision_warnings(found))


@pytest.mark.parametrize(("tasks", "verdict"), [(1, "INCONCLUSIVE"), (38, "INCONCLUSIVE"), (39, "PASS")])
def test_runs_that_agree_on_everything_still_need_39_tasks(tasks, verdict):
    assert outcome(steady("a", tasks), steady("b", tasks), DEFAULT)[0] == verdict


def test_inconclusive_says_how_many_tasks_would_decide():
    needed = decide(steady("a", 60), steady("b", 60, 2, reward=0), DEFAULT).tasks_needed["suite"]
    assert needed > 60
    assert outcome(steady("a", needed), steady("b", needed, needed // 30, reward=0), DEFAULT)[0] == "PASS"


def test_a_rare_error_that_multiplies_trips_a_wire_inside_every_margin():
    found = decide(steady("a", 1000, 10, errors=["other"]), steady("b", 1000, 40, errors=["other"]), DEFAULT)
    assert (found.verdict, {each.kind for each in causes(found)}) == ("FAIL", {"tripwire"})


def with_settings(run, **settings):
    return with_manifest(run, engine=run.manifest.engine.model_copy(update={"settings": settings}))


def test_two_tasks_trip_no_wire():
    assert outcome(steady("a", 2), steady("b", 2, 2, errors=["other"]), DEFAULT)[0] == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("change", "aspect"),
    [
        (lambda run: with_suite(run, prompt_hash="other"), "prompts"),
        (lambda run: with_suite(run, tasks_hash="other"), "tasks"),
        (lambda run: with_suite(run, user_simulator="llm"), "simulator"),
        (lambda run: with_suite(run, environment={"python": "pypy"}), "environment"),
        (lambda run: with_manifest(run, sampling=Sampling(temperature=1)), "sampling"),
        (lambda run: with_manifest(run, engine=Engine(backend="server", tool_format="prompted")), "template"),
        (
            lambda run: with_manifest(
                run, engine=run.manifest.engine.model_copy(update={"context_length": 9})
            ),
            "budget",
        ),
        (lambda run: with_settings(run, sampling_not_sent=["top_k"]), "sampling"),
        (lambda run: with_settings(run, chat_template_kwargs='{"enable_thinking": true}'), "template"),
    ],
)
def test_runs_that_differ_pass_only_if_the_policy_says_so(policy, change, aspect):
    pair = steady("a"), change(steady("b"))
    verdict, reasons = outcome(*pair, DEFAULT)
    assert (verdict, f"same {aspect}" in reasons) == ("INCONCLUSIVE", True)
    allowed = decide(*pair, policy(f"allow_differences: [{aspect}]"))
    assert (allowed.verdict, "more than precision" in decision_warnings(allowed)[0]) == ("PASS", True)


@pytest.mark.parametrize(
    ("baseline", "candidate", "reason"),
    [
        (steady("a"), with_manifest(steady("b"), finished=False), "b is finished"),
        (with_manifest(steady("a"), trials=2), steady("b"), "a is finished"),
        (
            of("a", steady("a").episodes + steady("a", suite="more").episodes),
            steady("b"),
            "On more: The runs share no task of this suite",
        ),
        (*[steady("a", 500, 60, reward=0, termination="cut_off")] * 2, "baseline is not cut off"),
        (*[steady("a", 500, 500, runs=[], errors=["malformed_call"])] * 2, "baseline makes valid calls"),
        (*[steady("a", 500, 500, runs=[])] * 2, "baseline makes valid calls"),
        (*[steady("a", 500, 500, reward=0)] * 2, "success within 25%"),
        (steady("a", 5000), steady("b", 5000, 260, reward=None), "candidate is scored"),
        (steady("a"), steady("b", 100, 100, reward=None), "candidate is scored"),
        (steady("a"), steady("b", 100, 100, max_errors=1), "do not both record budget/2"),
    ],
)
def test_the_gate_fails_closed(baseline, candidate, reason):
    verdict, reasons = outcome(baseline, candidate, DEFAULT)
    assert (verdict, reason in reasons) == ("INCONCLUSIVE", True)


@pytest.mark.parametrize("seed", range(12))
def test_hiding_the_worst_episodes_never_gives_a_pass(seed):
    agent = Agent(0.41) if seed % 2 else Agent(factors={"bad_arguments": 2})
    baseline, candidate = runs(300, 2, seed, a=Agent(), b=agent)
    before = decide(baseline, candidate, DEFAULT).verdict
    ranked = sorted(
        candidate.episodes, key=lambda each: (each.success * seed % 2, -each.errors["bad_arguments"])
    )
    worst, rest = ranked[: 2 * seed + 4], ranked[2 * seed + 4 :]
    unscored = [episode(each.task_id, each.trial, None) for each in worst]
    for episodes in (rest, rest + unscored):
        assert decide(baseline, Run("b", episodes, None), DEFAULT).verdict in (before, "INCONCLUSIVE")


def test_a_missing_trial_or_task_is_noticed_without_a_manifest():
    baseline, candidate = runs(500, 2, a=Agent(), b=Agent())
    assert outcome(baseline, candidate, DEFAULT)[0] == "PASS"
    for kept in (candidate.episodes[::2], candidate.episodes[2:]):
        assert outcome(baseline, Run("b", kept, None), DEFAULT)[0] == "INCONCLUSIVE"


def test_each_extension_and_each_candidate_costs_alpha():
    assert outcome(steady("a", 45), steady("b", 45), DEFAULT)[0] == "PASS"
    found = decide(steady("a", 45), with_manifest(steady("b", 45), extensions=1), DEFAULT)
    assert (found.verdict, found.alpha) == ("INCONCLUSIVE", pytest.approx(0.005))
    assert "corrected for earlier attempts on fewer tasks" in " ".join(report.reasons(found))
    assert outcome(steady("a", 45), steady("b", 45), DEFAULT, candidates=2)[0] == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("text", "fields", "verdict"),
    [
        ("floors: {success: 99%}", {"reward": 0}, "FAIL"),
        ("floors: {success: 90%}", {"reward": 0}, "PASS"),
        ("floors: {success: 99%}\nwarn_only: [budget/2]", {"reward": 0}, "FAIL"),
        ("relative_margins: {output_tokens: 5%}", {"completion_tokens": 600}, "FAIL"),
        ("relative_margins: {output_tokens: 50%}", {"completion_tokens": 600}, "PASS"),
        ("margins: {output_tokens: 5}\nwarn_only: [output_tokens]", {"completion_tokens": 600}, "PASS"),
        ("margins: {output_tokens: 50}", {"completion_tokens": 0}, "PASS"),
        ("suites: {other: {margins: {success: 5%}}}", {}, "INCONCLUSIVE"),
        ("min_tasks: 2000", {}, "INCONCLUSIVE"),
    ],
)
def test_a_policys_own_checks(policy, text, fields, verdict):
    assert outcome(steady("a", 1000), steady("b", 1000, 40, **fields), policy(text))[0] == verdict


def test_a_policy_with_no_bound_left_cannot_pass(policy):
    coder = steady("a", 100, 100, kind="coding")
    assert "policy has a bound" in outcome(coder, coder, policy("warn_only: [success, path/one_shot]"))[1]


def test_an_early_stop_ignores_the_order_of_arrival_and_is_checked_again(policy):
    baseline, candidate = runs(200, 2, a=Agent(), b=Agent(0.2))
    reasons = set()
    for seed in range(3):
        watch = EarlyStop(baseline, DEFAULT, 2, ["suite"])
        reasons |= set(map(watch, random.Random(seed).sample(candidate.episodes, 400)))
    assert len(reasons - {None}) == 1
    stopped = of("b", candidate.episodes, finished=False, watched=True, stopped_early="yes")
    assert re.search(
        r"early stop .*After \d+ tasks, it is sure to fail", outcome(baseline, stopped, DEFAULT)[1]
    )
    lenient = policy(
        "margins: {success: 60%}\nrelative_margins: {success: off}\n"
        "tools: {margins: {budget/2: off}, tripwires: {kind/success: off}}"
    )
    assert outcome(baseline, stopped, lenient)[0] == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("labels", "smallest", "by_size"),
    [("gptq4 gptq8", "gptq4", True), ("int4 w8a16 nvfp8", "int4", True), ("gptq4 mine", "mine", False)],
)
def test_the_smallest_that_passes_is_chosen(labels, smallest, by_size):
    tried = [steady("bf16"), steady("awq2", 100, 40, reward=0)]
    tried += [
        with_manifest(steady(each), weights=Weights(model="model", precision=each)) for each in labels.split()
    ]
    found = choice_of(tried, DEFAULT, 4)
    assert (found.smallest, found.by_size, found.decisions[smallest].alpha) == (smallest, by_size, 0.05 / 4)
    assert choice_of(tried[:2], DEFAULT, 1).smallest is None


def test_junit_and_markdown_keep_names_as_text_and_inconclusive_is_not_green():
    name = '"><x/>\x1b]]> [a](b)'
    found = decide(steady("a", 5, suite=name), steady(name, 5, suite=name), DEFAULT)
    suite = ElementTree.fromstring(report.junit(found))[0]
    assert int(suite.get("errors")) == len(suite.findall("testcase/error")) == len(causes(found)) > 0
    assert int(suite.get("tests")) == len(found.results)
    assert "<x" not in report.markdown(found).replace(r"\<", "")
