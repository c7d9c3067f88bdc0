"""Finds llama.cpp's programs, asks them about their build, and runs those that make files."""

import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.paths import installed_program
from qagent_mlflow.io.redact import redact

SERVER, QUANTIZE, IMATRIX = "llama-server", "llama-quantize", "llama-imatrix"
INSTALL = "Install llama.cpp with `conda install -c conda-forge llama.cpp`, or put your own build on PATH"

SYSTEM_CONFIG = Path("/etc/llama.cpp/config.ini")
_ASK_SECONDS = 120
_DEVICE = re.compile(r"^\s+(\w+): (.+) \((\d+) MiB, (\d+) MiB free\)$", re.MULTILINE)
_ERROR_LINE = re.compile(
    r"error|failed|invalid|need at least|cannot|couldn't|not supported|^[\d.]+ E ", re.IGNORECASE
)


@dataclass(frozen=True)
class Device:
    # llama.cpp's name for it, such as CUDA0.
    name: str
    description: str
    free_bytes: int


def find_program(name: str) -> Path:
    check_no_system_config()
    program = installed_program(name)
    if program is None:
        raise InputError(f"{name} is not installed. {INSTALL}.")
    return program


def environment() -> dict[str, str]:
    """Return this process's environment, without what would set llama.cpp's options unseen."""
    # The AIP_ variables of Google's Vertex AI change the server's port.
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LLAMA_", "AIP_"))}
    # llama.cpp would read the user's llama.cpp/config.ini from this folder.
    return kept | {"XDG_CONFIG_HOME": os.devnull}


def check_no_system_config() -> None:
    """No flag or variable keeps llama.cpp from reading this file."""
    try:
        lines = SYSTEM_CONFIG.read_text("utf-8", errors="replace").splitlines()
    except OSError:
        return
    if any(re.match(r"\s*[\w.-]+\s*=", line) for line in lines):
        raise InputError(
            f"llama.cpp would take options from {SYSTEM_CONFIG}, which qagent can neither check nor record. "
            "Move them to ~/.config/llama.cpp/config.ini, which it keeps out of its runs, or start "
            "llama-server yourself and give its URL as label=URL."
        )


def version() -> str:
    """Return the build's number and commit. llama-quantize cannot say, so the server speaks for all."""
    program = find_program(SERVER)
    if not (found := re.search(r"^version: (.+)$", _ask(program, "--version"), re.MULTILINE)):
        raise InputError(f"{program} printed no version. {INSTALL}.")
    return found[1].strip()


def gpus() -> list[Device]:
    """Return the GPUs that this build can use. A BLAS library is listed as a device too, with no memory."""
    listed = _DEVICE.findall(_ask(find_program(SERVER), "--list-devices"))
    return [
        Device(name, description, int(free) * 2**20)
        for name, description, total, free in listed
        if int(total)
    ]


def run(command: Sequence[str | Path], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run a program in `folder`. Its errors are in `stdout` too."""
    return subprocess.run(
        command,
        cwd=folder,
        env=environment() | {"HF_HUB_OFFLINE": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def run_logged(title: str, command: Sequence[str | Path], log: Path, usual_cause: str = "") -> None:
    """Run a program that makes a file, and log its output. RunError gives the cause of a failure.

    llama.cpp can exit before it has written the last lines of its log. `usual_cause` is then shown instead.
    """
    print(f"{title} (once; the result is cached)", file=sys.stderr)
    done = run(command, log.parent)
    output = redact(done.stdout)
    log.write_text(f"$ {shlex.join(map(str, command))}\n{output}", encoding="utf-8")
    if done.returncode:
        cause = first_error(output.splitlines()) or f"it ended with status {done.returncode}. {usual_cause}"
        raise RunError(f"{title} failed: {cause}\nThe full log is {log}")


def first_error(lines: Sequence[str]) -> str | None:
    """Return the cause of a failure from a program's output.

    llama.cpp reports the cause first and its effects after it. Python reports the cause last.
    """
    if any(line.startswith("Traceback") for line in lines):
        return lines[-1].strip()[:500]
    # A line of metadata can hold any word, and a line of the level I or W reports no failure.
    reports = (line for line in lines if not re.search(r"^[\d.]+ [IW] |- kv +\d+:|^\$ ", line))
    return next(
        (re.sub(r"^[\d.]+ E ", "", line).strip()[:500] for line in reports if _ERROR_LINE.search(line)), None
    )


@functools.cache
def _ask(program: Path, flag: str) -> str:
    try:
        done = subprocess.run(
            [program, flag],
            env=environment(),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ASK_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{program} does not run ({error}). {INSTALL}.") from None
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise InputError(f"{program} does not run ({redact(reason)}). {INSTALL}.")
    return done.stdout + done.stderr
