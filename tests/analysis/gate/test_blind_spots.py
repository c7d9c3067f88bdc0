"""Ways in which a worse agent could pass the gate, or a better one fail it. The episodes are made up."""

from dataclasses import replace
from pathlib import Path

import pytest

from qagent_mlflow import compare
from qagent_mlflow.analysis.compare.examples import examples_of
from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Origin, Run
from qagent_mlflow.episode import Failure, Message, ToolCall
from qagent_mlflow.manifest import Engine, Weights
from qagent_mlflow.report import comparison_tables, data
from qagent_mlflow.report import gate as report
from qagent_mlflow.report.commands import next_commands
from qagent_mlflow.report.release.build import release_of_choices
from qagent_mlflow.report.release.notices import decision_warnings
from qagent_mlflow.report.release.sentences import main_reason
from qagent_mlflow.role import Role
from tests.support.episodes import episode, manifest_of
from tests.support.gating import causes, choice_of

DEFAULT = load_policy()
MISSED = {"reward": 0, "failure": Failure(cause="missing_write")}
WRONG = {"reward": 0, "failure": Failure(cause="wrong_write")}
AGAIN = "qagent sweep --config out/config.yaml"


def agent(name, behaviour=lambda number: {}, tasks=400, kinds=20, **manifest):
    """It solves each task with one valid call, except where `behaviour` returns other fields."""
    usual = {"runs": [""], "completion_tokens": 100}
    episodes = [
        episode(f"{number:04}", **usual | {"labels": {"kind": f"k{number % kinds}"}} | behaviour(number))
        for number in range(tasks)
    ]
    return Run(name, episodes, manifest_of(episodes, **manifest), manifest.get("role"))


def failed(decision):
    return {each.measure for each in causes(decision)} if decision.verdict == "FAIL" else decision.verdict


def said(decision):
    return " ".join([*report.reasons(decision), *decision_warnings(decision)])


def test_failing_the_same_tasks_by_wrong_writes_fails_and_the_reverse_passes(policy):
    idle, reckless = (agent("a", lambda n, how=how: how if n < 142 else {}) for how in (MISSED, WRONG))
    assert failed(decide(idle, reckless, DEFAULT)) == {"failure/wrong_write"}
    assert decide(reckless, idle, DEFAULT).verdict == "PASS"
    for text in ("schema: 1", "alpha: 5%"):
        assert failed(decide(idle, reckless, policy(text))) == {"failure/wrong_write"}


def test_a_cause_that_an_old_run_cannot_tell_is_skipped_and_is_not_zero():
    old = agent("a", lambda n: {"reward": 0, "labels": {}} if n < 100 else {"labels": {}})
    new = agent("b", lambda n: WRONG if n < 100 else {})
    assert "failure/wrong_write" not in old.summary["suite"].measures
    assert "failure/wrong_write" not in compare(old, new).contrasts[0].differences
    found = decide(old, new, DEFAULT)
    assert (found.verdict, "skipped the checks of failure/wrong_write, deleted_records" in said(found)) == (
        "PASS",
        True,
    )


def test_a_lost_kind_fails_by_name_though_the_score_is_flat():
    baseline = agent("a", lambda n: MISSED if n % 20 != 7 and n < 21 else {})
    candidate = agent("b", lambda n: MISSED if n % 20 == 7 else {})
    assert baseline.summary["suite"].success == candidate.summary["suite"].success
    found = decide(baseline, candidate, DEFAULT)
    assert failed(found) == {"kind/success"}
    assert "k7 (from 100% to 0%)" in causes(found)[0].reason
    assert main_reason(found).endswith(
        "tasks of the kind k7 fell from 100% to 0%; the policy requires 80% of the baseline's."
    )
    assert all(-1 <= end <= 1 for check in found.checks if check.group for end in check.figures.interval)

    comparison = compare(baseline, candidate)
    rows = {row["measure"]: row for row in data.document(comparison)["comparisons"]}
    assert (rows["kind/k7/success"]["difference"], rows["kind/k7/success"]["tasks"]) == (-1, 20)
    assert rows["success"]["low_by_kind"] < 2 * rows["success"]["low"] < 0
    assert comparison.findings[0].kind == "kind_dropped"
    assert len(examples_of(comparison.contrasts[0].paired, "kind/k7/success")) == 20
    assert candidate.summary["suite"].measures["kind/k7/failure/missing_write"] == 1


def test_small_kinds_are_named_and_take_no_alpha_from_the_large_ones():
    def kind(number):
        return {"labels": {"kind": "large" if number < 10 else f"small{number // 2}"}}

    baseline = agent("a", kind, tasks=1000)
    equal = decide(baseline, agent("b", lambda n: kind(n) | (MISSED if n // 2 == 99 else {}), 1000), DEFAULT)
    assert equal.verdict == "PASS"
    assert "too few solved tasks to judge on their own: small99," in said(equal)
    assert "covers the suite's own 496 kinds" in said(equal)
    lost = decide(baseline, agent("b", lambda n: kind(n) | (MISSED if n < 10 else {}), 1000), DEFAULT)
    assert failed(lost) == {"kind/success"}


def test_an_outage_that_hides_a_kind_gives_no_pass():
    candidate = agent("b", lambda n: {"reward": None} if n % 50 == 7 else {}, tasks=1000, kinds=50)
    assert decide(agent("a", tasks=1000, kinds=50), candidate, DEFAULT).verdict == "INCONCLUSIVE"


def test_ten_times_the_tokens_fails_even_if_a_few_episodes_have_no_count():
    wordy = agent("b", lambda n: {"completion_tokens": 1000 if n else 0})
    assert failed(decide(agent("a"), wordy, DEFAULT)) == {"output_tokens"}
    uncounted = agent("a", lambda n: {"completion_tokens": 0})
    found = decide(uncounted, wordy, DEFAULT)
    assert (found.verdict, "skipped the checks of output_tokens" in said(found)) == ("PASS", True)


def test_going_round_in_circles_fails():
    step = Message(role="assistant", content="", calls=[ToolCall(raw="")])
    assert failed(decide(agent("a"), agent("b", lambda n: {"messages": [step] * 3}), DEFAULT)) == {"turns"}


def test_working_longer_on_tasks_that_the_baseline_gave_up_on_passes(policy):
    quitter = agent("a", lambda n: MISSED | {"completion_tokens": 5} if n < 300 else {})
    assert decide(quitter, agent("b"), DEFAULT).verdict == "PASS"
    strict = policy("schema: 2\ncredit_improvements: off")
    assert failed(decide(quitter, agent("b"), strict)) == {"output_tokens"}


def test_a_new_rare_error_only_warns_if_the_candidate_makes_far_fewer_in_all():
    clumsy = agent("a", lambda n: {"errors": ["malformed_call"]})
    candidate = agent("b", lambda n: {"errors": ["entity_not_found"]} if n < 20 else {})
    found = decide(clumsy, candidate, DEFAULT)
    assert (found.verdict, "fewer errors in all" in said(found)) == ("PASS", True)
    assert "errors/entity_not_found" in failed(decide(agent("a"), candidate, DEFAULT))


def coder(name, behaviour):
    return agent(name, lambda n: {"kind": "coding", "verdict": "AC", "program": "last"} | behaviour(n))


def test_a_coder_that_needs_the_executor_less_passes_and_one_that_breaks_its_calls_fails():
    looping = coder("a", lambda n: {"runs": ["first", "last"]})
    assert decide(looping, coder("b", lambda n: {"runs": []}), DEFAULT).verdict == "PASS"
    broken = coder("b", lambda n: {"runs": [], "errors": ["malformed_call"]})
    assert failed(decide(looping, broken, DEFAULT)) == {"errors/all"}


def talker(name, changed=(), **manifest):
    def reply(number):
        call = ToolCall(raw=name, id=name, name="find", arguments={"id": number})
        text = "Done." if number not in changed else "Done!"
        return {"messages": [Message(role="assistant", content=text, calls=[call], seconds=len(name))]}

    return agent(name, reply, **manifest)


def test_identical_replies_pass_only_from_a_stack_that_is_known_to_differ(policy):
    def served(name, **more):
        weights = Weights(model=name, checkpoint_hash=name, declared=True)
        engine = Engine(backend="server", tool_format="native", served_model=name)
        return talker(name, weights=weights, engine=engine, **more)

    def loaded(name, digest):
        engine = Engine(backend="hf", tool_format="native")
        return talker(name, weights=Weights(model="model", checkpoint_hash=digest), engine=engine)

    same = decide(served("a"), served("bb"), DEFAULT)
    assert (same.verdict, "allow_identical: true" in said(same)) == ("INCONCLUSIVE", True)
    assert decide(loaded("a", "1"), loaded("bb", "1"), DEFAULT).verdict == "INCONCLUSIVE"
    for decision in (
        decide(served("a"), served("bb"), policy("schema: 2\nallow_identical: true")),
        decide(served("a"), served("bb", changed=[3]), DEFAULT),
        decide(served("a"), served("bb", role=Role.CONTROL), DEFAULT),
        decide(loaded("a", "1"), loaded("bb", "2"), DEFAULT),
    ):
        assert decision.verdict == "PASS"


def test_a_control_is_never_chosen_and_its_fail_blames_the_noise():
    control = agent("rerun", lambda n: MISSED if n < 100 else {}, role=Role.CONTROL)
    found = choice_of([agent("a"), agent("b"), control], DEFAULT, 1)
    assert (list(found.decisions), found.smallest) == (["b"], "b")
    assert "the set-up is too noisy for the policy" in release_of_choices([found]).control.reason
    assert choice_of([agent("a"), agent("rerun", role=Role.CONTROL)], DEFAULT, 1).smallest is None
    comparison = compare(agent("a"), agent("b"), control)
    assert [each.candidate for each in comparison.contrasts] == ["b"]
    text = comparison_tables.markdown(comparison).replace("\\", "")
    assert all(part in text for part in ("by -25.0 points", "only the engine's own noise", "noise (rerun)"))


def test_the_gate_uses_the_number_of_candidates_that_the_sweep_stored():
    assert decide(agent("a", tasks=45), agent("b", tasks=45), DEFAULT).verdict == "PASS"
    assert (
        decide(agent("a", tasks=45), agent("b", tasks=45, sweep_candidates=3), DEFAULT).verdict
        == "INCONCLUSIVE"
    )


def test_the_comparison_and_the_command_have_the_gates_estimate():
    origin = Origin("sweep", Path("out"))
    baseline = replace(agent("a", lambda n: MISSED if n < 4 else {}, 40), origin=origin)
    candidate = replace(agent("b", lambda n: MISSED if 4 <= n < 8 else {}, 40), origin=origin)
    found = decide(baseline, candidate, DEFAULT)
    needed = found.tasks_needed["suite"]
    assert compare(baseline, candidate).findings[0].tasks_needed == needed > 40
    assert next_commands(found) == [f"{AGAIN} --output out --limit auto"]

    def with_manifest(**changes):
        return replace(candidate, manifest=candidate.manifest.model_copy(update=changes))

    small = candidate.manifest.suites["suite"].model_copy(update={"available_tasks": 40})
    assert next_commands(decide(baseline, with_manifest(suites={"suite": small}), DEFAULT)) == []
    assert next_commands(decide(baseline, with_manifest(finished=False), DEFAULT)) == [
        f"{AGAIN} --output out"
    ]


@pytest.mark.parametrize(("available", "commands"), [(40, []), (50, [f"{AGAIN} --output out --limit auto"])])
def test_a_suite_that_is_far_too_small_is_named_with_the_tasks_that_it_lacks(available, commands):
    origin = Origin("sweep", Path("out"))
    baseline = replace(agent("a", lambda n: MISSED if n < 8 else {}, 40), origin=origin)
    candidate = replace(agent("b", lambda n: MISSED if 8 <= n < 18 else {}, 40), origin=origin)
    suites = {"suite": candidate.manifest.suites["suite"].model_copy(update={"available_tasks": available})}
    candidate = replace(candidate, manifest=candidate.manifest.model_copy(update={"suites": suites}))
    found = decide(baseline, candidate, DEFAULT)
    assert (needed := found.tasks_needed["suite"]) > 10 * available
    assert next_commands(found) == commands
    assert main_reason(found).endswith(
        f"it would take about {needed:,} tasks, which is {needed - available:,} more than the suite has."
    )


def test_pass_hat_k_never_rises_when_the_hard_tasks_lose_trials():
    episodes = [episode("easy", trial) for trial in range(3)]
    episodes += [episode("hard", 0, 0), episode("hard", 1, None), episode("hard", 2, None)]
    summary = Run("a", episodes, None).summary["suite"]
    assert summary.pass_hat_k == summary.pass_at_k | {2: 0.5, 3: 0.5} == {1: 0.5, 2: 0.5, 3: 0.5}
    assert sorted(summary.pass_at_k.values()) == list(summary.pass_at_k.values())


def test_errors_are_counted_by_turn():
    def late(number):
        calls = [ToolCall(raw="", error="other" if turn == 6 else None) for turn in range(7)]
        return {"messages": [Message(role="assistant", content="", calls=[call]) for call in calls]}

    found = compare(agent("a", tasks=10), agent("b", late, 10)).contrasts[0].errors_by_turn
    assert [(each.turns, each.candidate_replies, each.candidate_errors) for each in found[-2:]] == [
        ("5", 10, 0),
        ("6-10", 20, 10),
    ]


def test_identical_files_of_results_pass_only_if_the_policy_allows_it(policy):
    def table(run, content):
        labels = {"results_id": run, "results_hash": content}
        episodes = [episode(str(task), kind="outcomes", messages=[], labels=labels) for task in range(100)]
        return Run(run, episodes, None)

    baseline, lenient = table("a", "bytes"), policy("allow_identical: true")
    copied = decide(baseline, table("b", "bytes"), DEFAULT)
    assert (copied.verdict, "may be a copy" in main_reason(copied)) == ("INCONCLUSIVE", True)
    assert decide(baseline, table("b", "bytes"), lenient).verdict == "PASS"
    assert decide(baseline, table("b", "other bytes"), DEFAULT).verdict == "PASS"
    assert decide(baseline, baseline, lenient).verdict == "INCONCLUSIVE"
