"""The hub's client reads its settings when it is imported, so each run is a process of its own."""

import os
import subprocess
import sys
import threading
import time
import zipfile

import pytest

from qagent_mlflow.envs.ojbench import load_problems, select_problems
from qagent_mlflow.io.paths import project_dir
from tests.envs.ojbench.dataset import build_dataset, zipped
from tests.envs.ojbench.mock_hub import MockHub

SCRIPT = """
import sys
from qagent_mlflow.envs.ojbench import load_problems, select_problems
from qagent_mlflow.errors import InputError
try:
    entries = select_problems(None, "cpp", ids=sys.argv[1:])
    print(*[problem.fingerprint() for problem in load_problems(None, entries if sys.argv[1:] else [])])
except InputError as error:
    print(error)
"""
PROMPTS = "prompts/full.jsonl"
ARCHIVE = "NOI/loj-7/tests.zip"


@pytest.fixture
def hub(tmp_path):
    with MockHub(build_dataset(tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def start(hub, tmp_path):
    def start(*ids, **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "no_proxy": "127.0.0.1"}
        environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", **settings}
        command = [sys.executable, "-c", SCRIPT, *ids]
        return subprocess.Popen(
            command, env=environment, cwd=project_dir(), stdout=subprocess.PIPE, text=True
        )

    return start


def output(process):
    return process.communicate()[0].strip()


def fingerprints(data, *ids):
    return " ".join(
        problem.fingerprint() for problem in load_problems(data, select_problems(data, "cpp", ids=ids))
    )


def test_only_what_is_chosen_is_fetched_and_then_it_works_offline(hub, start, tmp_path):
    assert output(start()) == ""
    assert hub.transfers == [(PROMPTS, 0)]
    expected = fingerprints(hub.folder, "demo2024_A")
    assert output(start("demo2024_A")) == expected
    assert {name.split("/")[1] for name, _ in hub.transfers[1:]} == {"demo2024_A"}
    hub.refusing = True
    assert output(start("demo2024_A")) == expected
    assert "HF_HUB_OFFLINE is set" in output(start("7", HF_HUB_OFFLINE="1"))
    # Its files are links out of their folders, and it is still good as a data folder.
    (snapshot,) = tmp_path.glob("home/hub/datasets--*/snapshots/*")
    assert fingerprints(snapshot, "demo2024_A") == expected


def test_a_dropped_connection_resumes_within_the_file(hub, start):
    # The client writes blocks of 10 MiB.
    members = {"1.in": bytes(12 << 20), "1.ans": "", "2.in": "", "2.ans": ""}
    (hub.folder / ARCHIVE).write_bytes(zipped(members, zipfile.ZIP_STORED))
    hub.drop_after[ARCHIVE] = 11 << 20
    assert output(start("7")) == fingerprints(hub.folder, "7")
    first, second = (offset for name, offset in hub.transfers if name == ARCHIVE)
    assert first == 0 < second


def test_a_killed_download_keeps_its_finished_files(hub, start, tmp_path):
    hub.stalled = {ARCHIVE}
    with start("7", "101") as process:
        while process.poll() is None and len(list(tmp_path.glob("home/hub/*/snapshots/*/NOI/*/*"))) < 3:
            time.sleep(0.02)
        process.kill()
    hub.stalled, hub.transfers = set(), []
    assert output(start("7", "101")) == fingerprints(hub.folder, "7", "101")
    assert hub.transfers == [(ARCHIVE, 0)]


def test_too_little_disk_space_stops_it_before_it_starts(hub, start):
    hub.claimed_sizes[ARCHIVE] = 10**18
    assert "needs 1,000,000,000,000 MB more" in output(start("7", "101"))
    assert hub.transfers == [(PROMPTS, 0)]


def test_a_hub_that_refuses(hub, start):
    hub.refusing = True
    message = output(start())
    assert "the hub refuses it (HTTP 403)" in message
    assert "--data" in message
