"""docs/evidence.md against the Granite study's stored episodes."""

import functools

import pytest

from qagent_mlflow import compare, load_config
from qagent_mlflow.report.wording import change, span
from tests.support.commands import PROJECT
from tests.support.study_tables import contrast_of, failed_calls, solved, table, verdict_of, with_interval

STUDIES = PROJECT / "studies"
FOLDERS = sorted(STUDIES.glob("granite-*"))


@functools.cache
def study(*names):
    return compare(*(STUDIES / f"granite-{name}" for name in names))


def stack_rows():
    for name, engine in (("llamacpp", "llama.cpp"), ("hf", "`hf`")):
        comparison = study(name)
        baseline = next(iter(comparison.runs))
        for label, run in comparison.runs.items():
            size = f"{run.manifest.weights.checkpoint_bytes / 1e6:.0f}"
            score = f"{solved(run) / len(run.episodes):.1%}"
            if label == baseline:
                yield [engine, f"`{label}`", size, score, "", "Baseline"]
                continue
            moved = with_interval(contrast_of(comparison, label).differences["success"])
            yield [engine, f"`{label}`", size, score, moved, verdict_of(comparison, label)]


def failure_rows():
    for name in ("llamacpp", "hf"):
        for label, run in study(name).runs.items():
            causes = [each.failure.cause for each in run.episodes if each.failure]
            yield [
                f"`{label}`",
                *(solved(run, kind) for kind in ("cancel", "refund", "redirect")),
                sum(map(bool, failed_calls(run, "entity_not_found"))),
                sum(map(bool, failed_calls(run, "malformed_call"))),
                sum(not any(message.calls for message in each.messages) for each in run.episodes),
                causes.count("wrong_write"),
            ]


def noise_rows():
    pairs = {
        "`rerun` against `fp16`": study("llamacpp"),
        "`fp16` on llama.cpp against `bf16` on `hf`": study("hf/bf16", "llamacpp/fp16"),
    }
    for (title, comparison), label in zip(pairs.items(), ("rerun", "fp16"), strict=True):
        found = contrast_of(comparison, label).differences
        success, tokens = found["success"], found["output_tokens"]
        flips = f"{success.tasks_down} and {success.tasks_up}"
        moved = f"{change(tokens.difference, is_share=False)} ({span(tokens)})"
        yield [title, flips, with_interval(success), moved, verdict_of(comparison, label)]


def replay_rows():
    whole, replay = study("llamacpp"), study("replay")
    for label in ("q8_0", "q8_0-kvq4_0"):
        found = contrast_of(replay, label).differences
        used = [comparison.runs[label].manifest.serving for comparison in (replay, whole)]
        yield [
            f"`{label}`",
            verdict_of(whole, label),
            verdict_of(replay, label),
            with_interval(found["agreement/arguments"]),
            f"{used[0].prompt_tokens / used[1].prompt_tokens:.0%}",
            f"{used[0].completion_tokens / used[1].completion_tokens:.0%}",
        ]


def coding_rows():
    comparison = study("coding")
    for label, run in comparison.runs.items():
        calls = [call for each in run.episodes for message in each.messages for call in message.calls]
        yield [
            f"`{label}`",
            solved(run),
            sum(map(bool, failed_calls(run, "malformed_call"))),
            sum(not call.error for call in calls),
            "Baseline" if label == "fp16" else verdict_of(comparison, label),
        ]


def bfcl_rows():
    for label, run in study("bfcl").runs.items():
        yield [f"`{label}`", solved(run), len(run.episodes), sum(failed_calls(run))]


@pytest.mark.parametrize("rows", [stack_rows, failure_rows, noise_rows, replay_rows, coding_rows, bfcl_rows])
def test_a_published_table_is_that_of_the_episodes(rows):
    assert f"---|\n{table(rows)}\n" in (PROJECT / "docs/evidence.md").read_text()


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_runs_are_those_of_the_config_and_are_whole(folder):
    config, comparison = load_config(folder / "config.yaml"), study(folder.name.removeprefix("granite-"))
    assert list(comparison.runs) == [*config.precisions, *["rerun"] * config.control]
    for run in comparison.runs.values():
        weights = run.manifest.weights
        assert (run.manifest.seed, weights.model, weights.revision) == (
            config.seed,
            config.model,
            config.revision,
        )
        assert (run.manifest.finished, run.manifest.unscored) == (True, 0)
        assert len(run.episodes) == (config.limit or len(config.coding.ids))
