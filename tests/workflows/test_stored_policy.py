"""Which policy judges stored runs. The models are scripted, or their episodes are written by hand."""

import json
import shutil

import pytest

from qagent_mlflow import InputError, compare, gate, load_config, sweep
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.tracking import registry
from tests.support.commands import run
from tests.support.episodes import TOOLS, episode, save
from tests.support.server import ScriptedServer, shop_clerk
from tests.support.versions import new_store

STRICT = "tools:\n  tripwires:\n    turns: 1.1\n"


@pytest.mark.parametrize("schema", ["", "schema: 1\n", "schema: 2\n"])
def test_every_policy_file_gets_the_checks_of_todays_default(tmp_path, schema):
    (policy := tmp_path / "policy.yaml").write_text(schema + "margins: {success: 5%}\n")
    for name, failure in (("careful", "missing_write"), ("wiping", "wrong_write")):
        episodes = [
            episode(str(task), reward=task % 4 > 0, failure=None if task % 4 else {"cause": failure})
            for task in range(400)
        ]
        save(tmp_path / name, episodes)
    result = gate(tmp_path / "careful", tmp_path / "wiping", policy=policy)
    failed = {check.measure for check in result.checks if check.verdict == "FAIL"}
    assert (result.verdict, failed) == ("FAIL", {"failure/wrong_write"})


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A sweep whose candidate fails its own policy and passes the default. The policy's file is gone."""
    folder = tmp_path_factory.mktemp("strict")
    (folder / "strict.yaml").write_text(STRICT)
    clerk = shop_clerk()

    def dawdler(body):
        """Solves each task, after looking its order up twice."""
        return clerk({"messages": body["messages"][:2] + body["messages"][4:]})

    with new_store(folder), ScriptedServer(clerk) as first, ScriptedServer(dawdler) as second:
        options = {"tasks": TOOLS, "limit": 50, "traces": 0, "output": "out", "register": "agent"}
        config = load_config(
            precisions=f"bf16={first.url},int4={second.url}",
            checkpoint="bf16=s3://a/bf16,int4=s3://a/int4",
            **options,
        )
        assert sweep(config.model_copy(update={"policy": folder / "strict.yaml"})).release.verdict == "FAIL"
        (folder / "strict.yaml").unlink()
        run("qagent", "policy", "default.yaml", cwd=folder)
        yield folder, config, second.url


def test_a_gate_without_a_policy_uses_the_sweeps_own_and_names_it(swept):
    folder, _, _ = swept
    versions = "models:/agent@reference", "models:/agent/2"
    done = run("qagent", "gate", *versions, "--promote", "champion", cwd=folder, expect=1)
    assert "strict.yaml" in done.stdout
    assert "champion" not in registry.aliases_of("agent")
    assert gate("out/bf16", "out/int4").verdict == compare("out").release.verdict == "FAIL"
    # Only a policy that the user names replaces it, and the result says so.
    replaced = gate("out/bf16", "out/int4", policy="default.yaml")
    assert replaced.verdict == "PASS"
    assert any("strict.yaml" in warning for warning in replaced.release.warnings)


def test_the_same_sweep_without_its_policy_keeps_its_verdict(swept):
    _, config, _ = swept
    assert sweep(config).release.verdict == "FAIL"


def test_a_later_sweep_is_judged_by_its_baselines_policy(swept):
    folder, _, url = swept
    later = ["--baseline", "models:/agent@reference", "--precisions", f"awq4={url}", "--traces", 0, "--json"]
    [decision] = json.loads(run("qagent", "sweep", *later, cwd=folder).stdout)["gates"].values()
    assert (decision["verdict"], "strict.yaml" in decision["policy"]) == ("FAIL", True)


def test_runs_that_stored_different_policies_need_the_user_to_choose(swept, tmp_path):
    folder, _, _ = swept
    candidate = shutil.copytree(folder / "out/int4", tmp_path / "int4")
    manifest = json.loads((candidate / "manifest.json").read_text())
    manifest["policy"] = load_policy().stored.model_dump()
    (candidate / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"stored different policies.*strict.yaml.*Pass --policy"):
        gate(folder / "out/bf16", candidate)
