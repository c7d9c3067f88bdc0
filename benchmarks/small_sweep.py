"""The CPU time of a two-arm sweep of 40 scripted tasks, beside that of importing MLflow and lm-eval once."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import mock
from benchmarks.common import Targets, cpu_seconds, timed_command
from benchmarks.scale import script

MOST_TIMES = 4.5
ROUNDS = 3


def import_both() -> None:
    subprocess.run([sys.executable, "-c", "import mlflow, lm_eval.evaluator"], check=True)


def main() -> int:
    with tempfile.TemporaryDirectory() as name, mock.serving(script) as first, mock.serving(script) as second:

        def sweep() -> None:
            flags = ("--precisions", f"bf16={first},gptq4={second}", "--tasks", "qagent_tools_starter")
            timed_command("sweep", *flags, "--limit", 40, cwd=Path(name))

        # The first sweep also creates MLflow's database.
        with_new_store = cpu_seconds(sweep)
        rounds = [(cpu_seconds(sweep), cpu_seconds(import_both)) for _ in range(ROUNDS)]
    ours, imports = map(min, zip(*rounds, strict=True))
    targets = Targets()
    targets.check(
        f"a small sweep: {ours:.1f} s of CPU, {ours / imports:.1f} times the imports' {imports:.1f} s "
        f"(at most {MOST_TIMES}); with a new store, {with_new_store:.1f} s",
        ours <= MOST_TIMES * imports,
    )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
