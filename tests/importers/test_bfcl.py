import json

import pytest

from qagent_mlflow import InputError, load_run
from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.envs.bfcl.python_calls import parse_call
from qagent_mlflow.envs.bfcl.wheel import find_wheel
from qagent_mlflow.importers.bfcl.episodes import SUITE, WRITING_TOOLS
from tests.importers.bfcl_files import called, crashed, rejection, result, save, step, wrong_state
from tests.support.commands import run, runs_by_name
from tests.support.episodes import suite
from tests.support.gating import causes


def imported(folder, row, rejected=None):
    save(folder, [row], [rejected] if rejected else [])
    [episode] = load_run(folder).episodes
    return episode


def test_a_task_that_the_score_file_does_not_list_is_solved(tmp_path):
    token = "access_token_abc123"
    failed = called("cat", '{"error": "cat: x: No such file or directory"}', access_token=token)
    episode = imported(tmp_path, result("base_7", failed, called("touch")))
    assert (episode.reward, episode.labels) == (1, {"kind": "base", "scenario": "7"})
    assert [(call.name, call.arguments, call.error) for call in episode.calls] == [
        ("cat", {"access_token": token}, "entity_not_found"),
        ("touch", {}, None),
    ]
    assert [each.content for each in episode.messages] == ["Make new.txt.", "", "", "Done."]
    assert (episode.prompt_tokens, episode.completion_tokens) == (300, 21)


def test_calls_that_were_prompted_or_could_not_be_read(tmp_path):
    steps = [
        step("[ls(a=True), cd('x')]", "{}", "{}", decoded=["ls(a=True)", "cd('x')"]),
        step("[ls(a=True"),
        step([{"ls": '{"a": '}]),
        step([{"ls": "[1]"}]),
        step("I used ls(a=True) \ud83d"),
    ]
    episode = imported(tmp_path, result("base_0", *steps))
    assert [call.error for call in episode.calls] == [None, None, *["malformed_call"] * 3]
    assert next(episode.calls).arguments == {"a": True}
    assert episode.to_json()


@pytest.mark.parametrize(
    ("reject", "cause", "paths"),
    [
        (lambda row: wrong_state(row, "old.txt"), "missing_write", ["GorillaFileSystem/root/home/new.txt"]),
        (lambda row: wrong_state(row, "new.txt"), "wrong_write", ["GorillaFileSystem/root/home/old.txt"]),
        (lambda row: rejection(row, "execution_response_mismatch", missing_items=["{}"]), "not_told", []),
        (
            lambda row: rejection(row, "empty_turn_model_response", execution_result=[{}]),
            "missing_write",
            ["touch"],
        ),
        (
            lambda row: rejection(
                row, "empty_turn_model_response", "ls()", execution_result=[{"ground_truth": ["{}"]}]
            ),
            "not_told",
            [],
        ),
    ],
)
def test_the_cause_of_a_failure(tmp_path, reject, cause, paths):
    row = result("base_0")
    failure = imported(tmp_path, row, reject(row)).failure
    assert (failure.cause, [each.path for each in failure.differences]) == (cause, paths)


def test_the_writing_tools_are_those_that_change_the_real_state(monkeypatch):
    monkeypatch.syspath_prepend(find_wheel(None))
    from qagent_mlflow.envs.bfcl import simulation

    # Its timer is meant for a forked process.
    monkeypatch.setattr(simulation, "restart_clock", lambda: None)
    writing = set()
    for task in suite("qagent_bfcl_base").tasks(0, 200):
        objects = simulation.Simulation(task.content["entry"])
        for call in (parse_call(text) for turn in task.content["solution"] for text in turn):
            before = objects.state()
            objects.run(call)
            if objects.state() != before:
                writing.add(call.name)
    assert writing == WRITING_TOOLS


def test_a_forced_quit_ends_in_max_turns(tmp_path):
    quit_note = {"role": "handler_log", "content": "Model has been forced to quit after 20 steps."}
    row = result("base_0", [*called("pwd"), quit_note])
    assert imported(tmp_path, row, rejection(row)).termination == "max_turns"


@pytest.mark.parametrize(
    ("error", "termination", "reward"),
    [
        ("Error code: 500 - unexpected tokens remaining in message header", "agent_error", 0),
        ("Error code: 400 - This model's maximum context length is 4096 tokens", "context_overflow", 0),
        ("Holdout turn should not have user message.", "user_stop", 0),
        ("Connection error.", "setup_fault", None),
        ("Error code: 401 - Incorrect API key provided: sk-" + "a1" * 20, "setup_fault", None),
    ],
)
def test_a_crash_is_unscored_if_the_set_up_caused_it(tmp_path, error, termination, reward):
    row = crashed("base_0", error)
    episode = imported(tmp_path, row, rejection(row, "inference_error"))
    assert (episode.termination, episode.reward) == (termination, reward)
    assert "a1a1" not in episode.to_json()


def without_last_line(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def replaced(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda results, scores: without_last_line(scores), "states 1 of 2 solved.*give 2 of 2"),
        (lambda results, scores: without_last_line(results), "states 1 of 2 solved.*give 1 of 1"),
        (lambda results, scores: replaced(results, "new.txt", "other.txt"), "not the result that .* scored"),
        (lambda results, scores: replaced(results, "base_1", "base_0"), "repeats multi_turn_base_0"),
        (
            lambda results, scores: replaced(results, "inference_log", "log"),
            "Line 1 .* not as BFCL writes it",
        ),
        (lambda results, scores: replaced(results, '"id"', '"name"'), "has no id"),
        (lambda results, scores: results.write_text(results.read_text()[:-9]), "Line 2 .* not complete JSON"),
        (lambda results, scores: scores.write_text(""), "does not begin with BFCL's totals"),
        (lambda results, scores: scores.unlink(), "no score file.*bfcl evaluate"),
        (lambda results, scores: results.unlink(), "none of BFCL's result files"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(tmp_path, damage, message):
    rows = [result("base_0"), result("base_1")]
    damage(*save(tmp_path, rows, [wrong_state(rows[1])]))
    with pytest.raises(InputError, match=message):
        load_run(tmp_path)


def test_one_of_several_models_is_named_by_its_folder(tmp_path):
    for model in ("small", "large"):
        save(tmp_path / "run", [result("base_0")], model=model)
    with pytest.raises(InputError, match=r"of 2 models\. Name one of their folders: .*result/large"):
        load_run(tmp_path / "run")
    assert load_run(tmp_path / "run/result/small").name == "run-small"


def test_single_turn_sets_are_named_as_left_out(tmp_path, caplog):
    results, _ = save(tmp_path, [result("base_0")])
    results.with_name("BFCL_v4_live_simple_result.json").write_text("{}")
    assert len(load_run(tmp_path).episodes) == 1
    assert "left out live_simple" in caplog.text


def test_runs_on_other_releases_of_the_data_do_not_pass(tmp_path):
    row = result("base_0")
    for name in ("old", "new"):
        save(
            tmp_path / name, [row, result("base_1")], [rejection(row, solution=f"touch(file_name='{name}')")]
        )
    decision = decide(load_run(tmp_path / "old"), load_run(tmp_path / "new"), load_policy())
    assert "same tasks" in [each.name for each in causes(decision)]


def test_the_commands_take_the_folder(tmp_path):
    debris = called("touch<|channel|>commentary", "Error during execution: invalid syntax (<string>, line 1)")
    for name, broken in (("good", 0), ("bad", 20)):
        for set_name in ("base", "miss_param"):
            rows = [result(f"{set_name}_{n}", *[debris] * (n < broken)) for n in range(40)]
            save(tmp_path / name, rows, [wrong_state(row, "old.txt") for row in rows[:broken]], set_name)
    summary = run("qagent", "summarize", "bad", cwd=tmp_path).stdout
    assert "kind/miss_param/success" in summary
    compared = run("qagent", "compare", "good", "bad", cwd=tmp_path).stdout
    gated = run("qagent", "gate", "good", "bad", cwd=tmp_path, expect=1).stdout
    for text in (summary, compared, gated):
        assert "40 unknown_tool errors have a leftover of the call format" in " ".join(text.split())
    assert json.loads(run("qagent", "import", "bad", "--json", cwd=tmp_path).stdout)
    assert runs_by_name(tmp_path)["bad"].data.metrics[f"{SUITE}/success"] == 0.5


def test_an_error_that_a_shared_cache_can_cause_fails_no_model(tmp_path):
    solved = [result(f"base_{number}") for number in range(200)]
    error = "Error code: 500 - {'error': {'code': 500, 'message': 'Context size has been exceeded.'}}"
    lost = [crashed(f"base_{number}", error) for number in range(140, 200)]
    save(tmp_path / "first", solved)
    save(tmp_path / "second", solved[:140] + lost, [rejection(row, "inference_error") for row in lost])
    first, second = load_run(tmp_path / "first"), load_run(tmp_path / "second")
    assert [episode.scored for episode in second.episodes].count(False) == 60
    assert decide(first, second, load_policy()).verdict == "INCONCLUSIVE"
