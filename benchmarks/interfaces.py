"""The CPU time of the same run through the command line, Python, `mlflow run` and stock lm-eval."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import mock
from benchmarks.common import Targets, cpu_seconds

SUITE, SIZES = "qagent_telecom", (20, 2000)
BIN, PROJECT = Path(sys.executable).parent, Path(__file__).parent.parent
# A small run is mostly start-up, and `mlflow run` and lm_eval each add their own.
MOST_TIMES = 2.5


def script(body: dict) -> dict:
    """Ask the customer a question after each failed look-up, until the customer gives up."""
    turn = mock.turn_of(body)
    if turn % 2:
        return {"content": "I could not find you. What is your phone number?"}
    return mock.call("find_customer_by_phone", {"phone_number": "555-0100"}, turn)


def commands(url: str, limit: int, folder: Path) -> dict[str, list[object]]:
    options = {"base_url": url, "tasks": SUITE, "limit": limit, "concurrency": 32}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    parameters = [f"-P{name}={value}" for name, value in (options | {"output": folder / "project"}).items()]
    program = f"import qagent_mlflow as qagent; qagent.evaluate(qagent.load_config(**{options!r}))"
    lm_eval = ["--model=local-chat-completions", f"--tasks={SUITE}", f"--limit={limit}"]
    lm_eval += [f"--model_args=model={mock.MODEL},base_url={url}/chat/completions,num_concurrent=32"]
    lm_eval += [f"--include_path={PROJECT / 'tasks'}", "--log_samples", "--output_path=samples"]
    return {
        "qagent evaluate": [BIN / "qagent", "evaluate", *flags, "--output=command"],
        "Python": [sys.executable, "-c", program],
        "mlflow run": [BIN / "mlflow", "run", PROJECT, "--env-manager=local", "-e", "evaluate", *parameters],
        "lm_eval": [BIN / "lm_eval", *lm_eval],
    }


def run(command: list[object], folder: Path, store: Path) -> None:
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{store}"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]


def main() -> int:
    targets = Targets()
    with tempfile.TemporaryDirectory() as name, mock.serving(script) as url:
        store = Path(name, "mlflow.db")
        # This creates MLflow's database, which no later command should pay for.
        run(commands(url, 1, Path(name))["qagent evaluate"], Path(name), store)
        for limit in SIZES:
            folder = Path(name, str(limit))
            folder.mkdir()
            seconds = {
                title: cpu_seconds(partial(run, command, folder, store))
                for title, command in commands(url, limit, folder).items()
            }
            figures = "; ".join(f"{title} {value:.1f} s" for title, value in seconds.items())
            slowest = max(seconds.values()) / seconds["qagent evaluate"]
            targets.check(
                f"{limit:,} tasks: {figures}. The slowest takes {slowest:.1f} times the first "
                f"(at most {MOST_TIMES})",
                slowest <= MOST_TIMES,
            )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
