import io

import pandas as pd
import pytest

from qagent_mlflow import compare, load_run
from qagent_mlflow.report.data import as_csv
from qagent_mlflow.workflows.frames import comparison_frame, episodes_frame, tool_calls_frame
from tests.support.commands import PROJECT
from tests.support.episodes import episode, save

STUDY = PROJECT / "tests/released/60ab6c6/sweep"


def test_the_frames_give_the_summarys_own_figures():
    run = load_run(STUDY / "gptq4")
    episodes, calls = episodes_frame(STUDY / "gptq4"), tool_calls_frame(run)
    [summary] = run.summary.values()
    assert episodes[list(summary.measures.keys() & set(episodes))].mean().to_dict().items() <= (
        summary.measures.items()
    )
    assert (len(episodes), episodes["success"].mean()) == (summary.episodes, summary.success)
    assert len(calls) == summary.tool_calls
    assert calls["error"].value_counts().to_dict() == {key: n for key, n in summary.errors.items() if n}
    assert len(calls.merge(episodes, on=["suite", "task_id", "trial"])) == len(calls)


def test_an_unscored_episode_is_no_failure_and_a_run_without_calls_has_the_columns(tmp_path):
    folder = save(tmp_path / "run", [episode("a"), episode("b", reward=None)])
    assert episodes_frame(folder)["success"].mean() == 1
    assert tool_calls_frame(folder)["error"].empty


def test_a_comparisons_frame_has_the_rows_of_its_csv():
    comparison = compare(STUDY)
    frame, written = comparison_frame(comparison), pd.read_csv(io.StringIO(as_csv(comparison)))
    assert list(frame) == list(written)
    assert list(frame["difference"]) == pytest.approx(list(written["difference"]))
