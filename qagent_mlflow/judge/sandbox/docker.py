"""The sandbox of warm containers. All goes through the engine's API, so no folder is shared with it."""

import base64
import io
import os
import socket
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Ulimit
from docker.utils.socket import STDOUT, SocketError, frames_iter

from qagent_mlflow.errors import InputError, SetupFault

IMAGE = "qagent-judge"
LABEL = "qagent.sandbox"
_WORK = "/work"
_ABANDONED_SECONDS = 300
_CONNECTIONS = 256
# The launcher travels with each container, so an image outlives an upgrade of qagent.
_LAUNCH = f"""
import base64, os, sys
with open("{_WORK}/launcher.zip", "wb") as file:
    file.write(base64.b64decode(os.environ["LAUNCHER"]))
sys.path.append(file.name)
from launcher.serve import serve
serve(os.getppid())
"""


class DockerHost:
    kind = "docker"
    python = "/usr/bin/python3"
    cache = "/opt/qagent"

    def __init__(self) -> None:
        self.environment: Mapping[str, str] = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
        self._name = os.environ.get("QAGENT_JUDGE_IMAGE") or IMAGE
        self._launcher = _zipped_launcher()
        try:
            client = docker.from_env(max_pool_size=_CONNECTIONS)
            self._api = client.api
            self._image = str(client.images.get(self._name).id)
            self._remove_abandoned()
        except ImageNotFound:
            raise InputError(f"The Docker engine has no image {self._name}. {self._how_to_build()}") from None
        except (DockerException, OSError) as error:
            raise InputError(
                f"Cannot reach a Docker engine ({error}). Start one, point DOCKER_HOST at it, "
                "or use the native sandbox."
            ) from None

    def describe(self) -> dict[str, str]:
        return {"image": self._image}

    def launch(self) -> "_Container":
        try:
            return _Container(self._api, self._create())
        except DockerException as error:
            raise SetupFault(f"Docker could not start a container: {error}") from None

    def confinement(self) -> dict[str, object]:
        return {"landlock": None, "filters": None}

    def temporary_folder(self) -> str:
        return _WORK

    def clear(self, folder: str) -> None:
        """Do nothing, since the workspace was removed with its container."""

    def how_to_install(self, package: str) -> str:
        return f"The image {self._name} needs the package {package}. {self._how_to_build()}"

    def _how_to_build(self) -> str:
        return f"Build it with: docker build -t {self._name} {Path(__file__).parents[1]}"

    def _create(self) -> str:
        settings = self._api.create_host_config(
            auto_remove=True,
            network_mode="none",
            ipc_mode="none",
            read_only=True,
            # The second hides the one other folder in which any user could leave a file for the next.
            tmpfs={_WORK: "exec,mode=711", "/dev/mqueue": "ro,mode=0"},
            cap_drop=["ALL"],
            # For the launcher, which runs each room as a user of its own.
            cap_add=["SETUID", "SETGID", "CHOWN", "DAC_OVERRIDE", "KILL"],
            security_opt=["no-new-privileges"],
            pids_limit=1024,
            ulimits=[Ulimit(name="stack", soft=2**23, hard=-1)],
            # The engine would otherwise keep a copy of all that programs print.
            log_config=LogConfig(type="none"),
        )
        container = self._api.create_container(
            self._image,
            entrypoint=[self.python, "-I", "-c", _LAUNCH],
            environment={"LAUNCHER": self._launcher},
            user="0",
            # The engine closes stdin when we hang up or are killed. The launcher then ends, and
            # the engine removes the container.
            stdin_open=True,
            labels=[LABEL],
            host_config=settings,
            use_config_proxy=False,
        )
        return str(container["Id"])

    def _remove_abandoned(self) -> None:
        """Remove containers whose process was killed between creating and starting them.

        They would never end.
        """
        for container in self._api.containers(all=True, filters={"label": LABEL, "status": "created"}):
            if container["Created"] < time.time() - _ABANDONED_SECONDS:
                _remove(self._api, container["Id"])


class _Container:
    def __init__(self, api: docker.APIClient, container: str) -> None:
        self._api = api
        self._id = container
        self._stderr = b""
        try:
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            self._attachment: Any = api.attach_socket(container, streams)
            self._socket: socket.socket = getattr(self._attachment, "_sock", self._attachment)
            self._socket.settimeout(None)
            api.start(container)
        except BaseException:
            _remove(api, container)
            raise
        self._frames: Iterator[tuple[int, bytes]]
        self._frames = frames_iter(self._attachment, tty=False)  # type: ignore[no-untyped-call]

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self) -> bytes:
        with suppress(SocketError):
            for stream, data in self._frames:
                if stream == STDOUT:
                    return data
                self._stderr += data
        return b""

    def close(self) -> str:
        self._attachment.close()
        self._socket.close()
        _remove(self._api, self._id)
        return self._stderr.decode(errors="replace")


def _remove(api: docker.APIClient, container: str) -> None:
    # The engine may be removing it already, or be gone itself.
    with suppress(DockerException, OSError):
        api.remove_container(container, force=True)
    with suppress(DockerException, OSError):
        api.wait(container, timeout=60, condition="removed")


def _zipped_launcher() -> str:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for module in Path(__file__).with_name("launcher").glob("*.py"):
            archive.writestr(f"launcher/{module.name}", module.read_bytes())
    return base64.b64encode(content.getvalue()).decode()
