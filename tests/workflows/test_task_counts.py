"""The warning that a run has too few tasks for any PASS."""

import pytest

from qagent_mlflow import load_config
from qagent_mlflow.workflows.sweep.dry_run import dry_run
from tests.support.episodes import TOOLS
from tests.support.traffic import transcript, write_log

ENDPOINTS = [f"{label}=http://127.0.0.1:{port}/v1" for port, label in enumerate(("bf16", "int8", "int4"), 1)]


@pytest.mark.parametrize(("arms", "least"), [(2, 39), (3, 48)])
def test_a_dry_run_says_how_many_tasks_a_perfect_candidate_needs(arms, least, caplog):
    dry_run(load_config(None, precisions=ENDPOINTS[:arms], tasks=TOOLS, limit=least))
    assert not caplog.messages
    dry_run(load_config(None, precisions=ENDPOINTS[:arms], tasks=TOOLS, limit=least - 1))
    [warning] = caplog.messages
    assert f"has {least - 1} tasks" in warning
    assert f"needs {least} to pass" in warning


def test_a_short_log_is_counted_in_conversations(tmp_path, caplog):
    write_log(tmp_path / "log.jsonl", [transcript(number) for number in range(8)])
    options = {"tasks": "qagent_replay", "traffic": str(tmp_path / "log.jsonl")}
    dry_run(load_config(None, precisions=ENDPOINTS[:2], **options))
    assert "qagent_replay has 8 conversations" in caplog.text
