"""docs/evidence.md and the README against the SmolLM3 study's stored episodes."""

import functools

import pytest

from qagent_mlflow import compare, load_config, load_run
from tests.support.commands import PROJECT
from tests.support.commands import run as run_command
from tests.support.study_tables import contrast_of, failed_calls, solved, table, verdict_of, with_interval

STUDIES = PROJECT / "studies"


@functools.cache
def study(name):
    return compare(STUDIES / f"smollm3-{name}")


def stack_rows():
    comparison = study("3b")
    for label, run in comparison.runs.items():
        size = f"{run.manifest.weights.checkpoint_bytes / 1e9:.2f}"
        if label == "bf16":
            yield [
                f"`{label}`",
                size,
                "Baseline",
                len(run.episodes),
                f"{solved(run) / len(run.episodes):.1%}",
                "",
            ]
            continue
        contrast = contrast_of(comparison, label)
        success = contrast.differences["success"]
        verdict, tasks = verdict_of(comparison, label), contrast.paired.tasks
        yield [f"`{label}`", size, verdict, tasks, f"{success.candidate:.1%}", with_interval(success)]


def failure_rows():
    for label, run in study("3b").runs.items():
        shares = []
        for kind in ("cancel", "refund", "redirect"):
            played = sum(episode.task_id.startswith(kind) for episode in run.episodes)
            shares.append(f"{solved(run, kind)} of {played}")
        yield [f"`{label}`", len(run.episodes), *shares, sum(failed_calls(run))]


def coding_rows():
    for label, run in study("coding").runs.items():
        looped = sum(any(message.calls for message in each.messages) for each in run.episodes if each.success)
        yield [f"`{label}`", solved(run), solved(run) - looped, looped, sum(failed_calls(run))]


@pytest.mark.parametrize(
    ("page", "rows"),
    [
        ("README.md", stack_rows),
        *(("docs/evidence.md", rows) for rows in (stack_rows, failure_rows, coding_rows)),
    ],
)
def test_a_published_table_is_that_of_the_episodes(page, rows):
    assert f"---|\n{table(rows)}\n" in (PROJECT / page).read_text()


@pytest.mark.parametrize(("name", "scope"), [("3b", "on 43 to 600 tasks of"), ("coding", "on 24 tasks of")])
def test_the_report_claims_no_more_tasks_than_a_candidate_played(name, scope, tmp_path):
    run_command("qagent", "compare", STUDIES / f"smollm3-{name}", "--html", "report.html", cwd=tmp_path)
    assert f"<b>bf16</b>, {scope}" in (tmp_path / "report.html").read_text()


def test_every_failure_is_a_missing_write():
    episodes = (episode for run in study("3b").runs.values() for episode in run.episodes)
    assert {episode.failure.cause for episode in episodes if not episode.success} == {"missing_write"}


def test_the_baseline_solves_one_retail_task_and_seldom_calls_a_tool():
    episodes = load_run(STUDIES / "smollm3-retail/bf16").episodes
    without_calls = [each for each in episodes if not any(message.calls for message in each.messages)]
    assert (len(episodes), sum(each.success for each in episodes), len(without_calls)) == (10, 1, 8)


@pytest.mark.parametrize("folder", sorted(STUDIES.glob("smollm3-*/")), ids=lambda folder: folder.name)
def test_the_runs_are_those_of_the_config(folder):
    config = load_config(folder / "config.yaml")
    manifests = [load_run(path.parent).manifest for path in folder.glob("*/manifest.json")]
    assert len(manifests) == len(config.precisions)
    for manifest in manifests:
        assert (manifest.seed, manifest.weights.revision) == (config.seed, config.revision)
        assert (manifest.finished, manifest.unscored) == (True, 0)
