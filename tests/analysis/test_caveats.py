"""Whom the warning about malformed calls points at."""

import pytest

from qagent_mlflow.analysis.compare.comparison import compare_runs
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Engine
from qagent_mlflow.report.comparison import worded
from qagent_mlflow.report.notes import caveat_texts
from tests.support.commands import PROJECT, run
from tests.support.episodes import episode, manifest_of

CHECK_THE_PARSER = "Check that --tool-format and the tool parser fit the model."
CANDIDATES_FAULT = "the fault is in what this candidate writes."
WORKING, MALFORMED = [None], ["malformed_call"]


def played(name, errors, **engine):
    episodes = [episode(str(task), errors=errors) for task in range(12)]
    facts = {"backend": "vllm", "tool_format": "native", "tool_parser": "hermes"} | engine
    return Run(name, episodes, manifest_of(episodes, engine=Engine(**facts)))


@pytest.mark.parametrize(
    ("errors", "baseline", "candidate", "advice"),
    [
        (WORKING, {}, {}, CANDIDATES_FAULT),
        (WORKING, {}, {"kv_cache_dtype": "fp8"}, CANDIDATES_FAULT),
        (WORKING, {}, {"tool_parser": "mistral"}, CHECK_THE_PARSER),
        (WORKING, {}, {"chat_template_hash": "other"}, CHECK_THE_PARSER),
        (WORKING, {"served_model": "model"}, {"served_model": "model"}, CHECK_THE_PARSER),
        (MALFORMED, {}, {}, CHECK_THE_PARSER),
        ([], {}, {}, CHECK_THE_PARSER),
    ],
)
def test_the_parser_is_cleared_only_if_it_works_for_the_baseline(errors, baseline, candidate, advice):
    runs = [played("bf16", errors, **baseline), played("int4", MALFORMED, **candidate)]
    [note] = [
        each for each in worded(compare_runs(runs)).caveats if each.startswith("int4: suite: nearly every")
    ]
    assert note.endswith(advice)


def test_a_run_on_its_own_cannot_clear_the_parser():
    [caveat] = caveat_texts(played("int4", MALFORMED))
    assert caveat.endswith(CHECK_THE_PARSER)


def test_a_damaged_kv_cache_is_not_blamed_on_the_parser(tmp_path):
    study = PROJECT / "studies/granite-llamacpp"
    shown = " ".join(run("qagent", "compare", study, cwd=tmp_path).stdout.split())
    assert (CANDIDATES_FAULT in shown, CHECK_THE_PARSER in shown) == (True, False)
