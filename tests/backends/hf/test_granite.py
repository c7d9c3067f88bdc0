"""A real model with a tool-call format of its own, on the hf back end."""

import pytest

from qagent_mlflow import load_run
from tests.support.commands import run
from tests.support.episodes import CODE, TOOLS

GRANITE = "ibm-granite/granite-4.0-350m"


@pytest.mark.slow
def test_granite_solves_starter_tasks_with_native_calls(tmp_path):
    options = ["--model", GRANITE, "--tasks", f"{TOOLS},{CODE}", "--limit", f"{TOOLS}=3,{CODE}=2"]
    run(
        "qagent",
        "evaluate",
        *options,
        "--output",
        "out",
        "--traces",
        0,
        cwd=tmp_path,
        CUDA_VISIBLE_DEVICES="",
    )
    played = load_run(tmp_path / "out")
    assert (played.manifest.engine.tool_format, played.manifest.engine.tool_parser) == ("native", "granite4")
    calls = [call for episode in played.episodes for call in episode.calls]
    # Granite writes its arguments as a JSON string.
    assert any('"arguments": "{' in call.raw and not call.error for call in calls)
    assert played.summary[TOOLS].success > 0
    assert any(episode.success and episode.asked_to_submit for episode in played.episodes)
