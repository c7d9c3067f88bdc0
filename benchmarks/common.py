"""What the benchmarks share."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from qagent_mlflow import load_config


class Targets:
    def __init__(self) -> None:
        self.missed = False

    def check(self, text: str, holds: bool) -> None:
        print(f"{'ok    ' if holds else 'MISSED'} {text}", flush=True)
        self.missed |= not holds


def play(url: str, **options: object) -> None:
    """As `qagent evaluate` does, through lm-eval and into a journal, but without MLflow."""
    from qagent_mlflow.agent.journal import open_journal
    from qagent_mlflow.agent.protocols import ModelUnderTest
    from qagent_mlflow.backends.server.endpoint import Endpoint
    from qagent_mlflow.backends.server.model import ServerModel
    from qagent_mlflow.harness.evaluate import run_suites
    from qagent_mlflow.manifest import Weights

    subject = ModelUnderTest(ServerModel(Endpoint(url), None), Weights(model="mock"))
    with tempfile.TemporaryDirectory() as folder, open_journal(Path(folder)) as journal:
        run_suites(subject, load_config(**options), journal)


def cpu_seconds(run_children: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_children()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def timed_command(*arguments: object, cwd: Path, expect: int = 0) -> tuple[float, float]:
    """The seconds and the peak megabytes of a qagent command."""
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("qagent"), *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        assert os.waitstatus_to_exitcode(status) == expect, log.read()[-2000:]
    return time.perf_counter() - started, usage.ru_maxrss / 1000
