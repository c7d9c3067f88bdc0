import json
import re

import pytest

from qagent_mlflow import InputError, gate, load_config, load_run, sweep
from tests.support.commands import PROJECT, artifacts, run, runs_by_name
from tests.support.episodes import TOOLS, episode, save
from tests.support.server import ScriptedServer, says, shop_clerk, turn_of


def solved(folder, wins, tasks=60):
    return save(folder, [episode(str(task), reward=task < wins, runs=[""]) for task in range(tasks)])


@pytest.mark.parametrize(
    ("wins", "verdict", "code"), [(60, "PASS", 0), (30, "FAIL", 1), (57, "INCONCLUSIVE", 3)]
)
def test_each_verdict_has_its_exit_code_and_files_need_no_store(tmp_path, wins, verdict, code):
    sources = solved(tmp_path / "a", 60), solved(tmp_path / "b", wins)
    found = json.loads(run("qagent", "gate", *sources, "--json", cwd=tmp_path, expect=code).stdout)
    assert (found["verdict"], found["checks"][0]["margin"]) == (verdict, -0.075)
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.slow
def test_the_written_policy_is_edited_and_used_through_mlflow_run(tmp_path):
    run("qagent", "policy", "policy.yaml", cwd=tmp_path)
    policy = tmp_path / "policy.yaml"
    policy.write_text(
        policy.read_text().replace("success: 7.5%", "success: 20%").replace("budget/2: 10%", "budget/2: off")
    )
    assert "exists already" in run("qagent", "policy", policy, cwd=tmp_path, expect=2).stderr
    given = {
        "baseline": solved(tmp_path / "a", 60),
        "candidate": solved(tmp_path / "b", 57),
        "policy": policy,
    }
    flags = [word for key, value in given.items() for word in ("-P", f"{key}={value}")]
    run("mlflow", "run", PROJECT, "-e", "gate", "--env-manager", "local", *flags, cwd=tmp_path)
    logged = runs_by_name(tmp_path)["gate b"]
    assert logged.data.tags["qagent.verdict"] == "PASS"
    assert "success within 20 points" in artifacts(logged)["gate.md"].read_text()


def test_a_sweep_stops_a_candidate_that_is_sure_to_fail(server, tmp_path):
    server.script = shop_clerk()
    with ScriptedServer(lambda body: says("No.")) as broken:
        flags = ["--precisions", f"bf16={server.url},gptq4={broken.url}", "--tasks", TOOLS, "--limit", 100]
        done = run(
            "qagent",
            "sweep",
            *flags,
            "--stop-early",
            "--concurrency",
            2,
            "--traces",
            0,
            "--output",
            "out",
            cwd=tmp_path,
        )
    assert sum(turn_of(body) == 0 for body in broken.requests) < 30
    assert re.search(r"gptq4: .*[Ss]uccess fell by 100 points .*; the policy allows 7.5.\n", done.stdout)
    assert len(done.stdout.splitlines()) <= 15
    verdict, *steps = done.stdout[done.stdout.index("Do not ship") :].splitlines()
    assert (verdict.startswith("Do not ship: no candidate passes the gate."), bool(steps)) == (True, True)
    assert all(", run: qagent " in step for step in steps)
    assert not load_run(tmp_path / "out/gptq4").manifest.finished
    assert "sure to fail" in run("qagent", "gate", "out/bf16", "out/gptq4", cwd=tmp_path, expect=1).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"register": "agent"}, "--checkpoint bf16=CHECKPOINT"),
        ({"register": "org/agent", "checkpoint": "s3://bucket/model"}, "cannot be named"),
        ({"checkpoint": "awq4=s3://bucket/model"}, "names awq4"),
        ({"checkpoint": "s3://me:hunter2@bucket/model"}, "holds a login"),
        ({"policy": "nowhere.yaml"}, "does not exist"),
    ],
)
def test_what_would_spoil_the_end_of_a_sweep_is_refused_at_its_start(
    server, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        sweep(load_config(precisions=[f"bf16={server.url}"], tasks=TOOLS, **options))
    assert not server.requests


def test_runs_that_share_no_scored_task_still_get_a_report_with_the_verdict(tmp_path):
    unscored = save(tmp_path / "b", [episode(str(task), reward=None, fault="down") for task in range(60)])
    result = gate(solved(tmp_path / "a", 60), unscored, html=tmp_path / "r.html")
    assert (result.conclusion.comparison, result.verdict) == (None, "INCONCLUSIVE")
    assert result.release.headline in (tmp_path / "r.html").read_text()
