"""Where untrusted code runs. Nothing here knows a language or a problem."""

import sys

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.sandbox.limits import Command, Limits, ProcessResult
from qagent_mlflow.judge.sandbox.pool import Sandbox
from qagent_mlflow.judge.sandbox.workspace import Room, Workspace

__all__ = ["Command", "Limits", "ProcessResult", "Room", "Sandbox", "Workspace", "open_sandbox"]


def open_sandbox(kind: str = "native") -> Sandbox:
    """Return a sandbox that has passed its self-test. Several judges may share it."""
    if kind == "docker":
        from qagent_mlflow.judge.sandbox.docker import DockerHost

        return Sandbox(DockerHost())
    if kind != "native":
        raise InputError(f"There is no sandbox named {kind!r}. Choose native or docker.")
    if sys.platform != "linux":
        raise InputError(
            f"Cannot run code safely: the native sandbox needs Linux, and this is {sys.platform}. "
            "Use the docker sandbox, or run the coding suites on Linux."
        )
    from qagent_mlflow.judge.sandbox.native import NativeHost

    return Sandbox(NativeHost())
