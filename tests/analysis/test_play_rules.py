"""Runs that qagent played by different rules."""

import re
from dataclasses import replace

import pytest

from qagent_mlflow import compare, gate
from qagent_mlflow.analysis.manifest_diff import outdated_rules
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Engine
from qagent_mlflow.play_rules import current_rules
from qagent_mlflow.report.release.notices import decision_warnings
from tests.support.episodes import as_loaded, episode, manifest_of
from tests.support.gating import causes


def played(name, *, old, kind="coding", backend="server", executor_calls="5", asked=False, **engine):
    asked = None if old or executor_calls == "0" or kind == "tools" else asked
    episodes = [
        episode(
            str(task), kind=kind, verdict="AC", runs=["print(1)"], program="print(1)", asked_to_submit=asked
        )
        for task in range(100)
    ]
    manifest = manifest_of(episodes, engine=Engine(backend=backend, tool_format="native", **engine))
    suite = manifest.suites["suite"].model_copy(update={"environment": {"executor_calls": executor_calls}})
    suite = suite.model_copy(update={"rules": None if old else current_rules(suite, manifest.engine)})
    return Run(name, episodes, as_loaded(manifest.model_copy(update={"suites": {"suite": suite}})))


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({}, "INCONCLUSIVE"),
        ({"executor_calls": "0"}, "PASS"),
        ({"kind": "tools"}, "PASS"),
        ({"kind": "tools", "backend": "hf", "tool_parser": "hermes"}, "INCONCLUSIVE"),
    ],
)
def test_an_old_baseline_passes_a_new_candidate_only_where_the_rules_are_unchanged(settings, verdict):
    old, new = played("old", old=True, **settings), played("new", old=False, **settings)
    assert gate(old, new).verdict == verdict
    assert bool(outdated_rules(old.manifest)) == (verdict != "PASS")
    assert (gate(old, played("older", old=True, **settings)).verdict, gate(new, new).verdict) == (
        "PASS",
        "PASS",
    )


def test_episodes_without_a_manifest_show_the_rules_too():
    old, new = (replace(played(str(old), old=old), manifest=None) for old in (True, False))
    assert [each.name for each in causes(gate(old, new).decision)] == ["same rules of play"]
    assert "submission/asked" not in compare(old, new).contrasts[0].differences


def test_a_date_that_an_old_manifest_lacks_only_warns():
    result = gate(
        played("old", old=True, kind="tools"),
        played("new", old=False, kind="tools", template_date="2025-07-01"),
    )
    assert result.verdict == "PASS"
    assert re.search(
        "Only one of the two runs records these.*date", " ".join(decision_warnings(result.decision))
    )


def test_a_new_habit_of_not_submitting_shows_in_the_comparison():
    [finding] = compare(played("a", old=False), played("b", old=False, asked=True)).findings
    assert any(
        "had to be asked for the final program went from 0.0% to 100.0%" in each.text
        for each in finding.statements
    )
