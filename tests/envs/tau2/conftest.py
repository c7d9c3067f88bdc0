import pytest

from qagent_mlflow.envs.tau2 import suite
from tests.envs.tau2.players import ROAMING, suite_of
from tests.support.server import ScriptedServer


@pytest.fixture
def user():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def judge():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def edited(monkeypatch):
    """Builds a solo telecom suite of one task, with other criteria, and gives the suite and the task."""
    loaded = suite._load("telecom", True)
    [entry] = [entry for entry in loaded["tasks"] if entry["task"]["id"] == ROAMING]

    def build(judge=None, **criteria):
        task = entry["task"] | {"evaluation_criteria": entry["task"]["evaluation_criteria"] | criteria}
        monkeypatch.setattr(suite, "_load", lambda *_: loaded | {"tasks": [entry | {"task": task}]})
        built = suite_of("telecom", judge=judge)
        return built, *built.tasks(0, 1)

    return build
