"""Quantizes and measures in processes of their own.

gptqmodel patches torch and transformers, and torch keeps GPU memory that the model's server will need.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TextIO

import click
from tqdm import tqdm

from qagent_mlflow.agent.hardware import usable_cores
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.redact import redact
from qagent_mlflow.precision.calibration.samples import Sample

# The worker's lines that begin with this hold a JSON event. The rest is gptqmodel's, and goes to the log.
EVENT = "qagent-event: "
JOB_FILE = "job.json"

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} layers [{elapsed}<{remaining}]"


@dataclass(frozen=True)
class QuantizeJob:
    source: str
    output: str
    recipe: dict[str, Any]
    samples: list[Sample]


def run_job(job: QuantizeJob, title: str, scratch: Path, log: Path) -> dict[str, Any]:
    """Quantize, and return the facts that the recipe could not know in advance.

    gptqmodel writes in `scratch`.
    """
    print(f"Quantizing {title} (once; the result is cached)", file=sys.stderr)
    return run_worker("quantize_worker", asdict(job), f"quantize {title}", scratch, log)


def run_worker(module: str, job: dict[str, Any], action: str, scratch: Path, log: Path) -> dict[str, Any]:
    """Run a module of this package that calls `worker.serve`, and return its outcome."""
    (scratch / JOB_FILE).write_text(json.dumps(job), encoding="utf-8")
    with (
        log.open("w", encoding="utf-8", buffering=1) as file,
        subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.{module}"],
            cwd=scratch,
            env=_environment(),
            # Nothing is written to it. The worker exits when it closes, as it does however we end.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as worker,
    ):
        assert worker.stdout
        try:
            last = _show_progress(_events(worker.stdout, file))
            status = worker.wait()
        except BaseException:
            worker.kill()
            worker.wait()
            raise
    if status == 0 and "outcome" in last:
        return dict(last["outcome"])
    raise RunError(f"Could not {action}: {_cause(last, status)}. The full log is {log}")


def _environment() -> dict[str, str]:
    cores = usable_cores()
    defaults = {
        # With fewer, gptqmodel refuses to start, and its default is one on two cores.
        "GPTQMODEL_CPU_WORKERS": str(min(12, max(2, cores // 2))),
        # Its C++ packer takes longer to compile than it saves, and needs a compiler.
        "GPTQMODEL_DISABLE_PACK_EXT": "1",
    }
    if cores <= 2:
        # Its two workers fill the cores, and torch's own threads would only spin as they wait.
        defaults["OMP_NUM_THREADS"] = "1"
    return {
        **defaults,
        **os.environ,
        # The worker has another working folder, and must still find the same packages.
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        # CUDA kernels are compiled with the `ninja` of this environment.
        "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath))),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
        "HF_HUB_OFFLINE": "1",
    }


def _events(output: Iterable[str], log: TextIO) -> Iterator[dict[str, Any]]:
    for line in output:
        if line.startswith(EVENT):
            yield json.loads(line.removeprefix(EVENT))
        elif line.strip():
            log.write(redact(click.unstyle(line)))


def _show_progress(events: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Show a progress bar, and return the event that says how the work ended, if there was one."""
    ending: dict[str, Any] = {}
    bar = None
    try:
        for event in events:
            if "layers" in event:
                seconds = 0.1 if sys.stderr.isatty() else 10
                bar = tqdm(desc="Quantizing", total=event["layers"], bar_format=_BAR, mininterval=seconds)
            elif "done" not in event:
                ending = event
            elif bar is not None:
                bar.update(max(0, event["done"] - bar.n))
    finally:
        if bar is not None:
            bar.close()
    return ending


def _cause(ending: dict[str, Any], status: int) -> str:
    if "error" in ending:
        error = redact(ending["error"])
        advice = ". Free the device, or lower calibration_tokens" if "out of memory" in error.lower() else ""
        return error + advice
    if status == -signal.SIGKILL:
        return (
            "its process was killed, most likely for lack of memory. Free some, or lower calibration_tokens"
        )
    return f"its process ended with {f'signal {-status}' if status < 0 else f'exit status {status}'}"
