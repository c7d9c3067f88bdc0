import csv
import json

import pytest

from qagent_mlflow import InputError, compare, load_run
from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.manifest import Weights
from qagent_mlflow.store.gate_inputs import save_gate_inputs
from tests.support.commands import PROJECT, artifacts, run, runs_by_name
from tests.support.episodes import episode, manifest_of, save
from tests.support.simulation import Agent, runs

PUBLIC = PROJECT.parent / "shared" / "data" / "trajectories"


@pytest.fixture
def files(tmp_path):
    found = runs(60, 2, bf16=Agent(), gptq8=Agent(), gptq4=Agent(factors={"unknown_tool": 4}))
    return [save(tmp_path / each.name / "run", each.episodes) for each in found]


def test_every_format_has_the_same_findings_and_no_store_is_made(files, tmp_path):
    outputs = ["--html", "out/r.html", "--markdown", "out/r.md", "--csv", "out/r.csv", "--charts", "out"]
    shown = run("qagent", "compare", *files, *outputs, cwd=tmp_path).stdout
    found = json.loads(run("qagent", "compare", *files, "--json", cwd=tmp_path).stdout)
    worst = found["findings"][0]
    assert (worst["candidate"], worst["kind"]) == ("gptq4/run", "errors_amplified")
    assert "gptq4/run: " in shown
    for text in ((tmp_path / "out/r.html").read_text(), (tmp_path / "out/r.md").read_text()):
        assert worst["headline"] in text
        assert worst["statements"][1].partition(". Adjusted")[0] in text
    rows = list(csv.DictReader((tmp_path / "out/r.csv").read_text().splitlines()))
    assert [float(row["p_adjusted"]) for row in rows] == [row["p_adjusted"] for row in found["comparisons"]]
    assert (tmp_path / "out/suite.png").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.slow
def test_the_entry_point_logs_the_report_and_the_headlines(files, tmp_path):
    parameters = ["-P", f"baseline={files[0]}", "-P", f"candidate={files[1]}, {files[2]}"]
    run("mlflow", "run", PROJECT, "-e", "compare", "--env-manager", "local", *parameters, cwd=tmp_path)
    logged = runs_by_name(tmp_path)["comparison"]
    assert "errors amplified" in logged.data.tags["mlflow.note.content"]
    assert logged.data.metrics["suite/errors/all/gptq4/run/low"] > 0
    assert "report.html" in artifacts(logged)


def test_names_from_files_stay_text_and_inside_the_folder(tmp_path):
    name = "=cmd|'/../../x'<img src=x>\x1b[2J"
    sources = [save(tmp_path / label, [episode(suite=name)]) for label in "ab"]
    done = run(
        "qagent", "compare", *sources, "--csv", "r.csv", "--markdown", "r.md", "--charts", "png", cwd=tmp_path
    )
    assert "\x1b" not in done.stdout
    assert (tmp_path / "r.csv").read_text().splitlines()[1].startswith("'=cmd")
    assert "<img" not in (tmp_path / "r.md").read_text().replace(r"\<", "")
    assert len(list((tmp_path / "png").glob("*.png"))) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "nothing to compare"),
        (["nowhere"], "nowhere is not a file"),
        (["--margin", "5"], "write 5% or 0.05"),
    ],
)
def test_bad_input_names_the_cause(files, tmp_path, flags, message):
    assert message in run("qagent", "compare", files[0], *flags, cwd=tmp_path, expect=2).stderr


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"the public result files are not in {PUBLIC}")
def test_two_public_runs_have_equal_scores_and_a_doubling_of_errors_that_40_tasks_leave_open(tmp_path):
    sources = [PUBLIC / f"tau2_retail_gpt-4.1{suffix}.json" for suffix in ("", "-sft")]
    run("qagent", "compare", *sources, "--html", "r.html", cwd=tmp_path)
    report = (tmp_path / "r.html").read_text()
    for words in ("stayed at 85.0%", "on 40 tasks", "from 12 to 23", "0.94 to 7.19", "Not established"):
        assert words in report


def solved(folder, wins):
    return save(folder, [episode(str(task), reward=task < wins, runs=[""]) for task in range(60)])


def test_every_output_leads_with_the_verdict_and_names_the_policy(tmp_path):
    sources = solved(tmp_path / "a", 60), solved(tmp_path / "b", 57), solved(tmp_path / "c", 20)
    assert [each.verdict for each in compare(*sources).release.candidates] == ["INCONCLUSIVE", "FAIL"]
    assert "a margin of 30 points on success" in compare(*sources, margin=0.3).release.policy
    # The default's own value also replaces the margin of a policy that the runs stored.
    assert "a margin of 7.5 points on success" in compare(*sources, margin=0.075).release.policy

    (tmp_path / "lax.yaml").write_text(
        "schema: 2\nmargins: {success: 20%}\ntools: {margins: {budget/2: off}}"
    )
    flags = ["--policy", "lax.yaml", "--markdown", "r.md"]
    shown = run("qagent", "compare", *sources, *flags, cwd=tmp_path).stdout
    headline = "Ship b: it is the only candidate that passes the gate."
    assert shown.splitlines()[-1] == headline
    assert (tmp_path / "r.md").read_text().startswith(f"### {headline}\n")
    assert "The gate used the policy in lax.yaml" in shown


def test_a_sweep_is_judged_by_the_policy_and_the_history_that_it_stored(tmp_path):
    folder, file = tmp_path / "sweep", tmp_path / "lax.yaml"
    for name, wins in (("bf16", 60), ("int8", 57)):
        episodes = load_run(solved(folder / name, wins)).episodes[:]
        save(folder / name, episodes, manifest_of(episodes, Weights(model="model", precision=name)))
    baseline, candidate = load_run(folder / "bf16"), load_run(folder / "int8")
    (folder / "config.yaml").write_text(f"precisions: [bf16=http://a/v1, int8=http://b/v1]\npolicy: {file}")
    file.write_text("schema: 2\nmargins: {success: 24%}\ntools: {margins: {budget/2: off}}")
    swept = decide(baseline, candidate, load_policy(file), candidates=3, extensions=1)

    # An older sweep has only the path of its policy.
    assert compare(folder).release.candidates[0].decision.policy.hash == swept.policy.hash
    file.unlink()
    with pytest.raises(InputError, match=r"lax\.yaml, which is no longer there\. Pass --policy"):
        compare(folder)

    save_gate_inputs(swept.policy, [swept], folder)
    [again] = compare(folder).choices[0].decisions.values()
    assert (again.checks, again.alpha, again.policy.hash) == (swept.checks, swept.alpha, swept.policy.hash)
    both = compare(folder, folder).release.candidates
    assert [each.decision.checks for each in both] == [swept.checks] * 2


def test_a_searchs_mixed_rung_must_still_pass_without_the_tasks_that_made_it(tmp_path):
    def store_runs(seen):
        for name, its_own in (("bf16", ()), ("mixed", seen)):
            episodes = [episode(str(task), runs=[name]) for task in range(60)]
            save(tmp_path / name, episodes, manifest_of(episodes, seen_scenarios=its_own))

    store_runs(())
    (tmp_path / "config.yaml").write_text("precisions: [bf16]")
    tried = {"label": "mixed", "outcome": "PASS", "verdict": "PASS", "episodes": 60}
    ladder = {"labels": ["mixed"], "blocks": {"mixed": ["0.mlp"]}, "seen": []}
    (tmp_path / "ladder.json").write_text(json.dumps(ladder))
    with pytest.raises(InputError, match="has not finished"):
        compare(tmp_path)
    (tmp_path / "search.json").write_text(
        json.dumps({"trail": [dict.fromkeys(("bits", "bytes", "reason")) | tried], "episodes": 120})
    )
    assert compare(tmp_path).release.ship == "mixed"
    store_runs(tuple(("suite", str(task)) for task in range(40)))
    assert compare(tmp_path).release.ship is None
