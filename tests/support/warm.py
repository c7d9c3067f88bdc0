"""Runs `qagent` in a fork of an interpreter that has already imported MLflow and lm-eval.

Importing them takes two seconds, and a sweep does it once more for each precision. A fork keeps what a
process gives a test: its own folder, environment, output and exit code. A sweep's children are forks too, so
they skip the MLproject and the guard. Tests of those use `run_process`.
"""

import atexit
import gc
import importlib
import json
import os
import shlex
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

from tests.support import forked, ready_store

_PROJECT = Path(__file__).parents[2]
_PRELOADED = (
    "qagent_mlflow.cli",
    "qagent_mlflow.workflows.sweep.command",
    "qagent_mlflow.workflows.search.command",
    "qagent_mlflow.workflows.gate.command",
    "qagent_mlflow.workflows.evaluate",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.pyfunc",
    "lm_eval.evaluator",
    "lm_eval.tasks",
    "matplotlib.figure",
    "scipy.stats",
    "pandas",
    "git",
    "matplotlib.backends.backend_agg",
)
_AT_COLLECTION = dict(os.environ)
# Python, or a library as it is imported, reads these.
_READ_AT_START = (
    "PYTHONPATH",
    "PYTHONIOENCODING",
    "LC_ALL",
    "LANG",
    "TMPDIR",
    "HOME",
    "HF_HOME",
    "HF_ENDPOINT",
    "HF_HUB_OFFLINE",
)


def can_fork(environment):
    _, at_start = _server()
    return all(environment.get(name) == at_start.get(name) for name in _READ_AT_START)


def run_forked(arguments, cwd, environment):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        fork = forked.Fork(_server()[0], arguments, cwd, environment, [stdout.fileno(), stderr.fileno()])
        try:
            status = fork.wait()
        finally:
            fork.terminate()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


def fork_children(patch, address=None):
    """Make this process's sweeps fork their children. `patch` is `setattr`, or a test's own."""
    from qagent_mlflow.tracking import projects

    launch = projects._launch

    def launch_forked(parameters, settings, experiment, placement):
        with projects._environment(placement):
            environment = os.environ | {
                "MLFLOW_RUN_ID": settings[projects.utils.MLFLOW_LOCAL_BACKEND_RUN_ID_CONFIG],
                "MLFLOW_TRACKING_URI": projects.tracking_uri(),
                "MLFLOW_EXPERIMENT_ID": experiment,
                "PYTHONPATH": os.environ.get("PYTHONPATH", str(_PROJECT)),
            }
        if not (address or can_fork(environment)):
            return launch(parameters, settings, experiment, placement)
        return forked.Fork(
            address or _server()[0], ["arm", parameters["file"], parameters["owner"]], _PROJECT, environment
        )

    patch(projects, "_launch", launch_forked)


@cache
def shell_folder():
    """Return a folder whose `qagent` forks, for the front of a shell's PATH."""
    folder = ready_store.template().with_name("bin")
    folder.mkdir()
    client = shlex.join([sys.executable, "-S", "-P", forked.__file__, _server()[0]])
    (folder / "qagent").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
    (folder / "qagent").chmod(0o755)
    return folder


@cache
def _server():
    """Start the server, and return its address and its environment."""
    environment = _AT_COLLECTION | {"PYTHONPATH": str(_PROJECT)}
    command = [sys.executable, "-m", __name__, str(ready_store.template())]
    process = subprocess.Popen(command, env=environment, cwd=_PROJECT, stdout=subprocess.PIPE, text=True)
    atexit.register(process.terminate)
    return process.stdout.readline().strip(), environment


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        _, outputs, _, _ = socket.recv_fds(self.connection, 1, 2)
        arguments, cwd, environment = json.loads(self.rfile.readline())
        if pid := os.fork():
            self.wfile.write(b"%d\n" % pid)
            self.wfile.write(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            return
        for number, output in enumerate(outputs, 1):
            os.dup2(output, number)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(environment)
        os._exit(_main(arguments))


def _main(arguments):
    from qagent_mlflow.cli import main

    sys.argv = ["qagent", *arguments]
    try:
        main()
    except SystemExit as ending:
        status = ending.code
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    owner = os.getppid()

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.owner:
            sys.exit()


def _serve(template):
    for name in _PRELOADED:
        importlib.import_module(name)
    # MLflow scans every installed package for the first model that a process saves.
    importlib.import_module("mlflow.utils.requirements_utils")._init_packages_to_modules_map()
    address = str(template.with_name("warm.socket"))
    ready_store.use(setattr, template)
    fork_children(setattr, address)
    gc.freeze()
    with _Server(address, _Handler) as server:
        print(address, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
