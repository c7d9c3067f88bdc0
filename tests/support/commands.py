"""Runs programs as a user would, each with its own folder, environment, output and exit code."""

import os
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

from qagent_mlflow.io.environment import environment_variables
from tests.support import warm

PROJECT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def environment(**extra):
    return os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(PROJECT)} | extra


def shell_environment(**extra):
    """For a script or a command line, in which `qagent` is forked as it is by `run`."""
    given = environment(**extra)
    return given | {"PATH": f"{warm.shell_folder()}{os.pathsep}{given['PATH']}"}


def run(program, *arguments, cwd, expect=0, **extra):
    """Run a program. `qagent` is forked from a warm interpreter, which saves seconds."""
    if not warm.can_fork(environment(**extra)):
        return run_process(program, *arguments, cwd=cwd, expect=expect, **extra)
    if program != "qagent":
        return run_process(program, *arguments, cwd=cwd, expect=expect, **shell_environment(**extra))
    done = warm.run_forked(list(map(str, arguments)), cwd, environment(**extra))
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def run_process(program, *arguments, cwd, expect=0, **extra):
    """Run the installed program from its start, for a test of processes, signals or imports."""
    command = [BIN / program, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environment(**extra), capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def store(folder):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{folder / 'mlflow.db'}")


@contextmanager
def using_store(given, folder):
    """For this process. MLflow keeps its store in globals, and SQLite's artifacts in the working folder."""
    import mlflow

    with environment_variables(given), chdir(folder):
        mlflow.set_tracking_uri(given["MLFLOW_TRACKING_URI"])
        try:
            yield
        finally:
            mlflow.set_tracking_uri(None)


def runs_by_name(folder):
    client = store(folder)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return {run.info.run_name: run for run in reversed(client.search_runs(experiments))}


def artifacts(run):
    root = Path(run.info.artifact_uri.removeprefix("file://"))
    return {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
