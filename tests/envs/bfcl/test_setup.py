"""The wheel, the choice of tasks, and the commands that run them."""

import json
import shutil
from collections import Counter

import pytest
from jsonschema import Draft202012Validator

from qagent_mlflow import InputError, load_run
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.bfcl import wheel
from qagent_mlflow.envs.bfcl.sets import SETS
from qagent_mlflow.envs.bfcl.suite import BfclSuite
from tests.envs.bfcl.players import NAME, reference
from tests.support.commands import PROJECT, run
from tests.support.episodes import suite
from tests.support.server import MODEL, says, turn_of


@pytest.fixture(scope="module")
def real_wheel():
    return wheel.find_wheel(None)


@pytest.fixture
def index(real_wheel, cache, tmp_path, monkeypatch):
    """A folder that is pip's only source of packages. qagent's cache is empty."""
    (folder := tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def test_the_wheel_is_downloaded_once_and_again_if_the_cached_one_is_damaged(real_wheel, index):
    shutil.copy(real_wheel, index)
    wheel.find_wheel(None).write_bytes(b"damaged")
    assert wheel.find_wheel(None).read_bytes() == real_wheel.read_bytes()
    shutil.rmtree(index)
    assert wheel.find_wheel(None).read_bytes() == real_wheel.read_bytes()


def test_a_wheel_with_another_hash_is_refused(real_wheel, index, cache):
    (index / wheel.FILE_NAME).write_bytes(real_wheel.read_bytes() + b"more")
    with pytest.raises(InputError, match="discarded"):
        wheel.find_wheel(None)
    assert not list(cache.glob("bfcl/*"))
    with pytest.raises(InputError, match="its hash differs"):
        wheel.find_wheel(index)


def test_without_a_network_the_error_says_how_to_use_data(real_wheel, index):
    with pytest.raises(InputError, match=r"pip could not download.*pip download --no-deps.*--data"):
        wheel.find_wheel(None)
    with pytest.raises(InputError, match="is not at"):
        wheel.find_wheel(index)
    assert wheel.find_wheel(real_wheel) == wheel.find_wheel(real_wheel.parent) == real_wheel


def test_a_limit_takes_every_scenario_before_a_second_variant():
    tasks = suite(NAME).tasks(7, 10_000)
    assert len({task.id for task in tasks}) == len(tasks) == 800
    assert len({task.labels["scenario"] for task in tasks[:200]}) == 200
    assert Counter(task.labels["kind"] for task in tasks[:20]) == dict.fromkeys(SETS, 5)
    assert set(Counter(task.labels["scenario"] for task in tasks).values()) == {4}
    assert suite(NAME).tasks(7, 20) == tasks[:20] != suite(NAME).tasks(8, 20)


@pytest.mark.parametrize("name", SETS)
def test_each_set_is_also_a_suite(name):
    ids = {task.id for task in suite(f"{NAME}_{name}").tasks(0, 800)}
    assert ids == {f"multi_turn_{name}_{number}" for number in range(200)}


def test_tasks_can_be_chosen_by_id():
    def chosen(**coding):
        return [task.id for task in BfclSuite(AgentOptions(coding=coding)).tasks(0, 800)]

    first, second = "multi_turn_base_3", "multi_turn_miss_func_9"
    assert chosen(ids=[first, second], skip_ids=[first]) == [second]
    assert len(chosen(skip_ids=[first])) == 799
    with pytest.raises(InputError, match="no task 'base_3'"):
        chosen(ids=["base_3"])


def test_the_tools_have_valid_json_schemas():
    tools = suite(NAME).briefing.tools
    assert len(tools) == 128
    for tool in tools:
        Draft202012Validator.check_schema(tool.parameters)


def solver(tasks):
    replies = {task.prompt: reference(task) for task in tasks}

    def script(body):
        reply = replies[body["messages"][0]["content"]][turn_of(body)]
        return says(reply) if isinstance(reply, str) else says(None, *reply)

    return script


def test_a_dry_run_downloads_nothing(index, tmp_path, cache):
    arms = "a=http://127.0.0.1:1/v1,b=http://127.0.0.1:2/v1"
    done = run("qagent", "sweep", "--precisions", arms, "--tasks", NAME, "--dry-run", cwd=tmp_path)
    assert "800" in done.stdout
    assert not cache.exists()


@pytest.mark.slow
def test_stock_lm_eval_runs_the_suite_from_data_with_no_network(real_wheel, index, server, tmp_path):
    server.script = solver(suite(NAME).tasks(1234, 4))
    run(
        "lm_eval",
        *("--model", "local-chat-completions"),
        *("--model_args", f"model={MODEL},base_url={server.url}/chat/completions"),
        *("--include_path", PROJECT / "tasks", "--tasks", NAME, "--limit", 4),
        *("--metadata", json.dumps({"qagent": {"data": str(real_wheel), "output": "out"}})),
        cwd=tmp_path,
    )
    played = load_run(tmp_path / "out")
    assert [played.summary[NAME].measures[f"kind/{name}/success"] for name in SETS] == [1] * 4
    assert played.manifest.suites[NAME].environment["bfcl_sha256"] == wheel.SHA256
