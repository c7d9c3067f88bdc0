"""Registered versions, made quickly from episodes that are written out by hand."""

import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import mlflow

from qagent_mlflow import load_run
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.manifest import Engine, Weights
from qagent_mlflow.registry.registering import register_run
from qagent_mlflow.tracking import registry, results
from tests.support.commands import BIN, environment, using_store
from tests.support.episodes import episode, manifest_of, save

_NUMBERS = count(1)


def checkpoint(folder):
    """A folder that passes for a checkpoint, and holds no model."""
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "model.safetensors").write_bytes(os.urandom(1000))
    return folder


@contextmanager
def new_store(folder):
    variables = {"MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db", "QAGENT_CACHE": f"{folder}/cache"}
    with using_store(variables, folder):
        yield variables


def add_version(
    name,
    label,
    *,
    lost=0,
    unscored=0,
    manifest=None,
    suites=("shop",),
    is_baseline=False,
    address=None,
    **engine,
):
    """Register a run of 60 tasks a suite, of which the first `lost` fail. Call it within a store."""
    number = next(_NUMBERS)
    said = [
        Message(
            role="assistant", content=f"Run {number}.", calls=[ToolCall(raw="", name="look", arguments={})]
        )
    ]
    episodes = [
        episode(
            str(task),
            reward=None if task < unscored else task >= lost,
            suite=suite,
            messages=said,
            started_at=number,
        )
        for suite in suites
        for task in range(60)
    ]
    place = address or f"s3://weights/{number}"
    weights = Weights(model="org/model", precision=label, checkpoint=place, checkpoint_bytes=10**9)
    engine = Engine(**{"backend": "vllm", "tool_format": "native"} | engine)
    manifest = manifest_of(episodes, weights, engine=engine, unscored=unscored, **manifest or {})
    folder = save(Path(f"run-{number}").absolute(), episodes, manifest)
    run = load_run(folder)
    with mlflow.start_run(run_name=label) as tracked:
        results.log_files(list(folder.iterdir()))
        results.log_metrics(run.summary)
    registry.ensure_model(name)
    return register_run(name, run, tracked.info.run_id, is_baseline=is_baseline)


@contextmanager
def serving(*arguments, cwd, **variables):
    """Run `qagent serve` on a free port, and give its base URL. It must then stop cleanly on SIGTERM."""
    command = [BIN / "qagent", "serve", *map(str, arguments), "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=cwd, env=environment(**variables), stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["base_url"]
        finally:
            process.terminate()
    assert process.returncode == 0
