"""The sandbox that needs no privileges: Landlock for files, seccomp for all else."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import py_landlock
from py_landlock.abi import get_supported_fs, get_supported_net, get_supported_scope

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import cache_dir
from qagent_mlflow.judge.sandbox.launcher import BLOCK_BYTES
from qagent_mlflow.judge.sandbox.launcher.syscalls import compile_filters

_LAUNCH = """
import sys
sys.path.append(sys.argv[2])
from launcher.serve import serve
serve(int(sys.argv[1]))
"""


class NativeHost:
    kind = "native"

    def __init__(self) -> None:
        # The interpreter behind this process, outside any virtual environment.
        self.python = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())
        self.cache = str(cache_dir() / "judge")
        # On clusters with environment modules, tools find their shared libraries through the second.
        self.environment: Mapping[str, str] = {
            name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ
        }
        self._confinement: dict[str, object] = {"landlock": _landlock_rights(), "filters": _filters()}

    def describe(self) -> dict[str, str]:
        return {}

    def launch(self) -> "_Process":
        return _Process(self.python, self.environment)

    def confinement(self) -> dict[str, object]:
        return self._confinement

    def temporary_folder(self) -> str:
        return str(Path(tempfile.gettempdir()).resolve())

    def clear(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def how_to_install(self, package: str) -> str:
        return f"Install it, as with 'apt-get install {package}', or use the docker sandbox."


class _Process:
    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self._socket, far_end = socket.socketpair()
        # Another library may have set a default timeout for all sockets.
        for end in (self._socket, far_end):
            end.settimeout(None)
        with far_end:
            self._process = subprocess.Popen(
                [python, "-I", "-S", "-c", _LAUNCH, str(os.getpid()), Path(__file__).parent],
                stdin=far_end.fileno(),
                stdout=far_end.fileno(),
                stderr=subprocess.PIPE,
                env=environment,
                # It must outlive a signal to our process group, to clean up.
                start_new_session=True,
            )

    def send(self, data: bytes) -> None:
        self._socket.sendall(data, socket.MSG_NOSIGNAL)

    def receive(self) -> bytes:
        return self._socket.recv(BLOCK_BYTES)

    def close(self) -> str:
        with self._socket:
            # Closing would not be enough if a fork of this process holds a copy of the socket.
            self._socket.shutdown(socket.SHUT_RDWR)
        return self._process.communicate()[1].decode(errors="replace")


def _landlock_rights() -> list[int]:
    try:
        abi = py_landlock.get_abi_version()
    except py_landlock.LandlockError as error:
        raise InputError(
            f"Cannot run code safely: this kernel does not offer Landlock ({error}). Use the docker "
            "sandbox, or Linux 5.13 or later with 'landlock' in its lsm= boot option. In a container, the "
            "seccomp profile must allow the landlock_* calls."
        ) from None
    return [int(supported(abi)) for supported in (get_supported_fs, get_supported_net, get_supported_scope)]


def _filters() -> list[str]:
    try:
        import pyseccomp
    except (RuntimeError, OSError, AttributeError) as error:
        raise InputError(
            f"Cannot run code safely: libseccomp did not load ({error}). Install it with "
            "'apt-get install libseccomp2' or 'dnf install libseccomp'."
        ) from None
    return compile_filters(pyseccomp)
