"""What the release at commit 60ab6c6 stored still opens, compares, gates and resumes."""

import json
import re
import shlex
import shutil
from pathlib import Path

import mlflow
import pytest

from qagent_mlflow import InputError, compare, evaluate, gate, load_config, load_run, sweep
from tests.support.commands import run, using_store
from tests.support.episodes import CODE, TOOLS
from tests.support.released import without_new_keys
from tests.support.server import says, shop_clerk

STORED = Path(__file__).with_name("60ab6c6")
RESULTS = json.loads((STORED / "results.json").read_text())


@pytest.fixture
def old(tmp_path):
    """A copy of the stored files, and an empty MLflow store."""
    folder = shutil.copytree(STORED, tmp_path / "old")
    with using_store({"MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}, folder):
        yield folder


@pytest.fixture
def parent_run(old):
    """Fills the store as the sweep left it, and returns the id of the sweep's run."""
    stored, client, ids = json.loads((old / "store.json").read_text()), mlflow.MlflowClient(), {}
    for each in stored["runs"]:
        tags = {key: ids.get(value, value) for key, value in each["tags"].items()}
        run_id = ids[each["run_id"]] = client.create_run("0", tags=tags).info.run_id
        folder = old / "sweep" / (tags["mlflow.runName"] if "mlflow.parentRunId" in tags else "")
        for name in each["artifacts"]:
            client.log_artifact(run_id, folder / name)
        client.set_terminated(run_id, each["status"])
    client.create_registered_model("agent")
    for each in stored["versions"]:
        client.create_model_version("agent", each["source"], ids[each["run_id"]], each["tags"])
    for alias, number in stored["aliases"].items():
        client.set_registered_model_alias("agent", alias, number)
    for link in old.glob("sweep/**/mlflow.json"):
        link.write_text(re.sub("[0-9a-f]{32}", lambda found: ids[found[0]], link.read_text()))
    return next(iter(ids.values()))


@pytest.mark.parametrize("file", sorted(STORED.rglob("episodes.jsonl")), ids=lambda file: file.parent.name)
def test_every_run_opens_whole(file):
    loaded = load_run(file.parent)
    then = [
        *map(json.loads, file.read_text().splitlines()),
        json.loads(file.with_name("manifest.json").read_text()),
    ]
    now = [each.model_dump(mode="json") for each in (*loaded.episodes, loaded.manifest)]
    assert without_new_keys(now, then) == then


@pytest.mark.parametrize("file", sorted(STORED.rglob("config.yaml")), ids=lambda file: file.parent.name)
def test_every_config_opens(file):
    assert load_config(file).tasks in ((TOOLS,), (CODE,))


def test_the_sweep_compares_with_its_repair_arm_from_the_folder_and_from_the_store(old, parent_run):
    for source in (old / "sweep", parent_run):
        found = compare(source)
        assert [each.kind for each in found.findings] == RESULTS["findings"]
        assert ([each.candidate for each in found.contrasts], len(found.repairs)) == (["gptq4"], 1)
    printed = json.loads(run("qagent", "compare", "sweep", "--json", cwd=old).stdout)
    assert printed.keys() >= set(RESULTS["compare_keys"])


def test_the_versions_gate_as_they_did_by_the_same_policy(old, parent_run):
    sources = "models:/agent@reference", "models:/agent/2"
    printed = json.loads(
        run("qagent", "gate", *sources, "--policy", "policy.yaml", "--json", cwd=old, expect=1).stdout
    )
    assert printed.keys() >= set(RESULTS["gate_keys"])
    assert printed["verdict"] == RESULTS["verdict"]
    # The policy also has the checks that the default has gained since, as far as the runs can supply them.
    assert {each["name"]: each["verdict"] for each in printed["checks"]}.items() >= RESULTS["checks"].items()
    assert printed["skipped"] or len(printed["checks"]) > len(RESULTS["checks"])


def test_the_finished_sweep_runs_nothing_again(old, parent_run, monkeypatch):
    async def shut_down(*_):
        raise InputError("The endpoints were shut down.")

    monkeypatch.setattr("qagent_mlflow.backends.server.handshake.Handshake.run", lambda *_, **__: shut_down())
    result = sweep(load_config(old / "config.yaml", output=old / "sweep", register="agent"))
    assert (result.run_id, result.failed, len(result.repair.pairs)) == (parent_run, {}, 1)
    assert len(mlflow.search_runs(["0"])) == 4
    assert len(mlflow.MlflowClient().search_model_versions()) == 3


def test_an_interrupted_run_resumes_and_pairs_with_a_new_one(old, server):
    server.script = shop_clerk()
    before = load_run(old / "interrupted-tools").episodes
    config = load_config(old / "interrupted-tools/config.yaml", base_url=server.url, precisions=[])
    resumed = evaluate(config.model_copy(update={"output": old / "interrupted-tools"})).run
    # Three episodes are played, and the three stored ones are asked again to check the endpoint.
    assert (resumed.episodes[:3], len(resumed.episodes), len(server.requests)) == (before[:], 6, 6 * 3)
    fresh = evaluate(config.model_copy(update={"output": old / "fresh"})).run
    assert not [each for each in gate(resumed, fresh).checks if each.name.startswith("same")]


def test_an_interrupted_coding_run_gets_the_command_that_runs_it_again(old, server):
    folder, server.script = old / "interrupted-coding", lambda body: says("It prints 4.")
    config = folder / "config.yaml"
    config.write_text(re.sub(r"http://\S+", server.url, config.read_text()))
    before = (folder / "episodes.jsonl").read_bytes()
    with pytest.raises(InputError, match="other rules") as refusal:
        evaluate(load_config(config, output=folder))
    assert ((folder / "episodes.jsonl").read_bytes(), server.requests) == (before, [])
    run(*shlex.split(str(refusal.value).splitlines()[-1]), cwd=old)
    again = load_run(f"{folder}-again")
    assert [each.asked_to_submit for each in again.episodes] == [True] * 6
    assert "same rules of play" in [each.name for each in gate(folder, again).checks]
