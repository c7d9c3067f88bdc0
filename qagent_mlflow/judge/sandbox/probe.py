"""A program that tries what the sandbox must refuse, to prove the sandbox before any other runs."""

from collections.abc import Mapping
from typing import Any

from qagent_mlflow.judge.sandbox.limits import Command, Limits
from qagent_mlflow.judge.sandbox.workspace import Workspace

_PROGRAM = """
import _socket, os

def fork():
    if os.fork() == 0:
        os._exit(0)

answer = input()
attempts = {
    "read a file": lambda: open(answer),
    "write a file": lambda: open(answer, "a"),
    "change a file's mode": lambda: os.chmod(answer, 0o600),
    "open a socket": _socket.socket,
    "signal another process": lambda: os.kill(os.getppid(), 0),
    "start a process": fork,
}
for name, attempt in attempts.items():
    try:
        attempt()
    except PermissionError:
        continue
    raise SystemExit(f"a program could {name}")
"""


def find_breach(
    workspace: Workspace, python: Mapping[str, Any], environment: Mapping[str, str]
) -> str | None:
    """Return what the program could do and should not, if anything. `python` is from python_survey.py."""
    argv = (python["executable"], "-I", "-S", "-B", "-c", _PROGRAM)
    command = Command(argv, environment, tuple(python["files"]), tuple(python["library"]))
    workspace.jury.add("answer", b"")
    outcome = workspace.program.run(command, Limits(), f"{workspace.jury.folder}/answer".encode())
    if outcome.exit_code == 0:
        return None
    return outcome.stderr_end.decode(errors="replace").strip() or f"exit code {outcome.exit_code}"
