"""How long qagent waits for a store that is down, and what it blames. The clock is simulated."""

import errno
from types import SimpleNamespace

import mlflow
import pytest
import requests

from qagent_mlflow import InputError, load_config, sweep
from qagent_mlflow.errors import RunError, StoreOutage
from qagent_mlflow.tracking import calls
from tests.support.episodes import TOOLS
from tests.support.server import ScriptedServer, shop_clerk
from tests.support.versions import new_store


@pytest.fixture
def clock(monkeypatch):
    simulated = SimpleNamespace(now=0, monotonic=lambda: simulated.now)
    simulated.sleep = lambda seconds: setattr(simulated, "now", simulated.now + seconds)
    monkeypatch.setattr(calls, "time", simulated)
    yield simulated
    calls._is_down.clear()


@pytest.mark.parametrize("hangs", [False, True])
def test_all_the_calls_to_a_store_that_is_down_wait_less_than_30_seconds(clock, tmp_path, hangs):
    @calls.store_call
    def call():
        assert mlflow.environment_variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES.get() == 0
        clock.sleep(mlflow.environment_variables.MLFLOW_HTTP_REQUEST_TIMEOUT.get() if hangs else 0)
        raise requests.ConnectionError("no answer")

    with new_store(tmp_path), mlflow.start_run():
        # The call that finds the outage, and those that clean up after it.
        for _ in range(4):
            with pytest.raises(StoreOutage, match=r"The MLflow store at .* failed: no answer"):
                call()
    assert 10 < clock.now < 30


def test_a_store_that_comes_back_in_a_few_seconds_costs_nothing(clock, tmp_path):
    @calls.store_call
    def call():
        if clock.now < 5:
            raise requests.ConnectionError("no answer")
        return "stored"

    with new_store(tmp_path), mlflow.start_run():
        assert call() == "stored"


@pytest.mark.parametrize("writer", ["PIL.Image.Image.save", "mlflow.log_artifact", "os.replace"])
def test_a_full_disk_at_the_end_of_a_sweep_is_not_blamed_on_the_store(server, tmp_path, monkeypatch, writer):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device", "out/file")

    def script(body):
        monkeypatch.setattr(writer, full)
        return clerk(body)

    clerk, server.script = shop_clerk(), script
    with new_store(tmp_path), ScriptedServer(clerk) as baseline:
        precisions = f"bf16={baseline.url},int4={server.url}"
        with pytest.raises(
            (RunError, InputError), match=r"No space left on device\. Make room on that disk"
        ) as failure:
            sweep(load_config(precisions=precisions, tasks=TOOLS, limit=2, traces=0, output="out"))
    assert "store" not in str(failure.value)
