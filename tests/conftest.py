import gc
import os
from pathlib import Path

import pytest

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    VLLM_NO_USAGE_STATS="1",
    DO_NOT_TRACK="1",
)
# `make llamacpp` installs it here. A developer's own build comes first.
os.environ["PATH"] += f"{os.pathsep}{Path(__file__).parents[1] / '.venv-llamacpp' / 'bin'}"
# A developer's own store, run and keys stay out of the tests.
for name in ("TRACKING_URI", "RUN_ID", "EXPERIMENT_ID", "EXPERIMENT_NAME"):
    os.environ.pop(f"MLFLOW_{name}", None)
for name in ("QAGENT_API_KEY", "OPENAI_API_KEY"):
    os.environ.pop(name, None)


# torch and MLflow make millions of objects, which the collector would walk again and again.
gc.set_threshold(100_000, 20, 20)


def pytest_collection_modifyitems(items):
    """The long tests go first, so that no worker is left alone with one at the end."""
    gc.freeze()
    items.sort(key=lambda item: item.path.parent.name not in ("workflows", "report", "tests", "tracking"))


@pytest.fixture(scope="session", autouse=True)
def _quick_stores_and_children():
    from tests.support import ready_store, warm

    ready_store.use(setattr)
    warm.fork_children(setattr)


@pytest.fixture
def server(monkeypatch):
    """A scripted chat server on loopback. Set its `script`."""
    from tests.support.server import ScriptedServer

    monkeypatch.setattr("qagent_mlflow.backends.server.endpoint.FIRST_BACKOFF_SECONDS", 0.001)
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QAGENT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.precision.tiny import save_model

    return save_model(tmp_path_factory.mktemp("models") / "tiny", "bfloat16", tie_word_embeddings=True)
