"""What Inspect, Harbor and lm-eval wrote. A test that needs another case edits a copy."""

import shutil
import zipfile

import pytest

from qagent_mlflow import load_run
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import read_results
from qagent_mlflow.importers.outcomes import inspect_log
from tests.importers.outcome_files import WRITTEN, edited, rewards, saved

REFUNDS = {"right": [1, 1], "wrong": [0, 0], "flaky": [1, 0], "partly": [0.5, 0.5], "limit": [0, 0]}
UNSCORED = [None, None]
SAMPLES = WRITTEN / "lm-eval-samples.jsonl"


@pytest.fixture
def job(tmp_path):
    return shutil.copytree(WRITTEN / "harbor", tmp_path / "job")


@pytest.mark.parametrize(
    ("file", "crash"), [("inspect-refunds.eval", UNSCORED), ("inspect-refunds.json", [0, 0])]
)
def test_inspect_s_epochs_are_trials_and_a_crash_counts_if_it_was_scored(file, crash):
    assert rewards(WRITTEN / file) == REFUNDS | {"ungraded": UNSCORED, "outage": UNSCORED, "crash": crash}


def test_inspect_s_two_formats_pair():
    first, second = (read_results(WRITTEN / f"inspect-refunds.{end}") for end in ("eval", "json"))
    tasks = [{(one.suite, one.task_id, one.task_hash) for one in log.episodes} for log in (first, second)]
    assert tasks[0] == tasks[1]
    assert len({task_hash for _, _, task_hash in tasks[0]}) == 8
    assert (first.model, first.episodes[0].suite) == ("mockllm/model", "inspect_refunds")


def test_a_folder_of_logs_is_one_run_only_if_they_are_of_one_model(tmp_path):
    def add(task, model):
        file = tmp_path / f"2027-01-01T10-00-00_{task}.json"
        edited(WRITTEN / "inspect-refunds.json", file, lambda log: log["eval"].update(task=task, model=model))

    add("refunds", "vllm/bf16")
    add("returns", "vllm/bf16")
    suites = {episode.suite for episode in read_results(tmp_path).episodes}
    assert suites == {"inspect_refunds", "inspect_returns"}
    add("returns", "vllm/gptq4")
    with pytest.raises(InputError, match=r"refunds\.json and .*returns\.json are .* different models"):
        read_results(tmp_path)


def test_the_samples_that_inspect_never_reached_are_unscored():
    found = rewards(WRITTEN / "inspect-stopped.eval")
    assert found == {"right": [1], "crash": [None], "wrong": [None], "flaky": [None]}


def test_of_several_scores_inspect_s_headline_counts(tmp_path, caplog):
    source = WRITTEN / "inspect-rubrics.json"
    assert rewards(source) == {"right": [1], "wrong": [0]}
    assert "reads only 'correct'" in caplog.text
    polite = edited(source, tmp_path / "log", lambda log: log["results"]["headline"].update(score="polite"))
    assert rewards(polite) == {"right": [1], "wrong": [1]}
    assert read_results(polite).episodes[0].task_hash != read_results(source).episodes[0].task_hash


def test_a_bad_inspect_log_is_refused(tmp_path, monkeypatch):
    whole = WRITTEN / "inspect-refunds.eval"
    with pytest.raises(InputError, match="cut off or damaged"):
        read_results(saved(tmp_path / "cut", whole.read_bytes()[:5000]))
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
    with pytest.raises(InputError, match="save it as CSV"):
        read_results(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="without --no-log-samples"):
        read_results(
            edited(WRITTEN / "inspect-rubrics.json", tmp_path / "log", lambda log: log.pop("samples"))
        )
    monkeypatch.setattr(inspect_log, "LONGEST_LINE", 100)
    with pytest.raises(InputError, match="over the limit"):
        read_results(whole)


@pytest.mark.parametrize("source", ["harbor", "harbor/result.json"])
def test_a_harbor_job(source):
    scored = {"right": [1, 1], "partly": [0.5, 0.5], "wrong": [0, 0], "slow": [0, 0], "crash": [0, 0]}
    assert rewards(WRITTEN / source) == scored | dict.fromkeys(["outage", "unbuilt", "ungraded"], UNSCORED)
    run = load_run(WRITTEN / source)
    assert (run.name, list(run.summary)) == ("harbor", ["harbor_refunds"])


def test_harbor_s_outage_is_unscored_without_its_own_flag(job):
    for file in job.glob("outage*/result.json"):
        edited(file, file, lambda trial: trial.pop("reward_valid"))
    assert rewards(job)["outage"] == UNSCORED


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda trial: trial["config"]["agent"].update(model_name="other"), "a job for each agent and model"),
        (
            lambda trial: trial["verifier_result"].update(rewards={"a": 1, "b": 0}),
            r"several rewards \(a, b\)",
        ),
        (lambda trial: trial["verifier_result"].update(rewards={"points": 7}), "has the reward '7'"),
        (lambda trial: trial.pop("task_name"), "not the result of a Harbor trial: task_name"),
    ],
)
def test_a_harbor_job_that_could_be_misread_is_refused(job, change, message):
    file = next(job.glob("right*/result.json"))
    edited(file, file, change)
    with pytest.raises(InputError, match=message):
        read_results(job)


def test_an_unfinished_harbor_job_is_refused(job):
    next(job.glob("wrong*/result.json")).unlink()
    with pytest.raises(InputError, match="has 16 trials, and the folder holds the results of 15"):
        read_results(job)


def test_lm_eval_s_samples_are_whole_episodes(tmp_path):
    saved(tmp_path / "model" / "samples_qagent_tools_starter_2027.jsonl", SAMPLES.read_text())
    for source in (SAMPLES, tmp_path / "model", tmp_path):
        episodes = load_run(source).episodes
        assert [(one.suite, one.kind, one.trial) for one in episodes] == [
            ("qagent_tools_starter", "tools", trial) for trial in (0, 1, 0, 1)
        ]
        assert all(episode.completion_tokens and episode.messages for episode in episodes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLES.read_text() * 2, "Line 3 of .* repeats trial 0"),
        (
            '{"doc_id": 0, "doc": {"question": "?"}, "filtered_resps": ["4"]}',
            "not a sample of one of qagent's",
        ),
        ('{"results": {}, "configs": {}, "n-shot": {}}', "holds only lm-eval's totals"),
    ],
    ids=range(3),
)
def test_other_files_of_lm_eval_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_results(saved(tmp_path / "file", text))
