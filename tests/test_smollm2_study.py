"""docs/evidence.md against the SmolLM2 study's stored episodes."""

import re

import pytest

from qagent_mlflow import compare, gate, load_config
from qagent_mlflow.report.wording import level, p_value
from tests.report.sweeps import html_report
from tests.support.commands import PROJECT

FOLDER = PROJECT / "studies/smollm2-360m"
PAGE = (PROJECT / "docs/evidence.md").read_text()
SUITES = {"Tools": "qagent_tools_starter", "Coding": "qagent_code_starter"}


@pytest.fixture(scope="module")
def study():
    return compare(FOLDER)


def rows(pattern):
    found = [
        line.strip("| ").split(" | ") for line in PAGE.splitlines() if re.match(rf"\| ({pattern}) \|", line)
    ]
    assert found
    return [[cell.strip("`") for cell in row] for row in found]


def test_the_runs_are_those_of_the_config_and_are_small(study):
    config = load_config(FOLDER / "config.yaml")
    assert (len(study.runs), study.notes) == (7, [])
    for run in study.runs.values():
        assert (run.manifest.seed, run.manifest.weights.model) == (config.seed, config.model)
    assert {name: suite.tasks for name, suite in study.runs["gptq4"].summary.items()} == config.limit
    assert sum(path.stat().st_size for path in FOLDER.rglob("*")) < 5e6


def test_the_table_of_measures(study):
    for suite, measure, *cells in rows("Tools|Coding"):
        found = [each.differences[measure] for each in study.contrasts if each.suite == SUITES[suite]]
        values = [
            level(value, is_share=found[0].is_share)
            for value in (found[0].baseline, *(each.candidate for each in found))
        ]
        assert cells == [*values, *(p_value(each.p_adjusted) for each in found)][: len(cells)]


def test_the_table_of_candidates(study):
    for label, *cells in rows("gptq8|gptq4"):
        [found] = [
            each.signatures
            for each in study.contrasts
            if (each.candidate, each.suite) == (label, SUITES["Tools"])
        ]
        megabytes = f"{study.costs[label].checkpoint_bytes / 1e6:.0f}"
        verdict = gate(FOLDER / "bf16", FOLDER / label).verdict
        assert cells == [megabytes, f"{found.rank_correlation:.2f}", f"{found.novel_share:.1%}", verdict]


def test_the_table_of_repairs(study):
    effects = {effect.contrast.candidate: effect for effect in study.repairs}
    for name, measure, *cells in rows(r"\w+\+repair"):
        found = effects[name].contrast.differences[measure]
        values = [level(value, is_share=found.is_share) for value in (found.baseline, found.candidate)]
        assert cells == [*values, p_value(found.p_adjusted)]


def test_the_report_is_rebuilt_with_the_pages_intervals(study):
    report = html_report(study)
    for said, reported in (
        ("5.6 to 17.6", "-17.6 to -5.6"),
        ("2.14 times", "2.14 times"),
        ("1.65 to 2.93",) * 2,
    ):
        assert (said in PAGE, reported in report) == (True, True)
