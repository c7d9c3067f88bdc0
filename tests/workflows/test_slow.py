"""The demo itself, and a real OpenAI-compatible server with a real model behind it."""

import json
import subprocess
import time
import urllib.request
from urllib.parse import urlsplit

import pytest

from qagent_mlflow import load_run
from tests.support.commands import BIN, PROJECT, environment, run, runs_by_name
from tests.support.episodes import CODE, SMALL_MODEL, TOOLS
from tests.support.server import unused_url

pytestmark = pytest.mark.slow


def test_the_demos_baseline_is_far_from_both_floor_and_ceiling(tmp_path):
    run("mlflow", "run", PROJECT, "--env-manager", "local", "-P", f"output={tmp_path}", cwd=tmp_path)
    runs = runs_by_name(tmp_path)
    assert runs["gptq4"].data.params["weights.quantization.method"] == "gptq"
    for suite, tasks in ((TOOLS, 48), (CODE, 24)):
        assert 0.2 <= runs["bf16"].data.metrics[f"{suite}/success"] <= 0.9
        for label in ("bf16", "gptq4"):
            metrics = runs[label].data.metrics
            assert (metrics[f"{suite}/tasks"], metrics[f"{suite}/unscored"]) == (tasks, 0)


@pytest.fixture
def real_server(tmp_path):
    url = unused_url()
    address = ["--host", "127.0.0.1", "--port", str(urlsplit(url).port)]
    command = [BIN / "transformers", "serve", SMALL_MODEL, *address, "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment()) as process:
        try:
            for _ in range(300):
                assert process.poll() is None
                try:
                    urllib.request.urlopen(url.replace("/v1", "/health"), timeout=5).close()
                    break
                except OSError:
                    time.sleep(1)
            yield url
        finally:
            process.kill()


def test_a_real_server_gives_the_same_episodes_as_the_hf_back_end(real_server, tmp_path):
    def evaluate(*flags):
        common = ["--model", SMALL_MODEL, "--tasks", f"{TOOLS},{CODE}", "--limit", 3, "--max-errors", 2]
        done = run("qagent", "evaluate", *common, "--tool-format", "prompted", "--json", *flags, cwd=tmp_path)
        episodes = load_run(json.loads(done.stdout)["output"]).episodes
        return {each.key: ([message.content for message in each.messages], each.reward) for each in episodes}

    served = evaluate("--base-url", real_server)
    assert served == evaluate("--backend", "hf", "--precision", "fp32")
    assert any(reward == 1 and len(messages) > 4 for messages, reward in served.values())
