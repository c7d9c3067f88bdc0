"""The committed studies keep the verdicts and the figures that the release at commit 221aa0e gave them."""

import json
from pathlib import Path

import pytest

from tests.support.commands import PROJECT, run

PINNED = json.loads(Path(__file__).with_name("studies.json").read_text())


def near(values):
    return [value and pytest.approx(value, rel=1e-4, abs=1e-6) for value in values]


def test_every_study_is_pinned():
    assert PINNED.keys() == {config.parent.name for config in PROJECT.glob("studies/*/config.yaml")}


@pytest.mark.parametrize("study", PINNED)
def test_a_study_keeps_its_verdicts_and_figures(study, tmp_path):
    pinned = PINNED[study]
    now = json.loads(run("qagent", "compare", PROJECT / "studies" / study, "--json", cwd=tmp_path).stdout)
    assert now["release"]["ship"] == pinned["ship"]
    kinds = {f"{finding['suite']} {finding['candidate']}": finding["kind"] for finding in now["findings"]}
    assert (kinds, now["family"]) == (pinned["findings"], pinned["family"])
    for name, gate in pinned["gates"].items():
        document = now["control"] if name == "control" else now["gates"][name]
        assert (document["verdict"], document["tasks_needed"]) == (gate["verdict"], gate["tasks_needed"])
        checks = {f"{check['suite']} {check['name']}": check for check in document["checks"]}
        for key, (verdict, *figures) in gate["checks"].items():
            assert checks[key]["verdict"] == verdict, key
            assert [checks[key]["estimate"], checks[key]["bound"]] == near(figures), key
    rows = {f"{row['suite']} {row['candidate']} {row['measure']}": row for row in now["comparisons"]}
    for key, figures in pinned["differences"].items():
        assert [rows[key][field] for field in ("difference", "low", "high", "p_adjusted")] == near(figures), (
            key
        )
