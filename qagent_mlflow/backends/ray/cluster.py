"""Joins a Ray cluster or starts one, and says how many models it has room for."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from qagent_mlflow.backends.protocol import Arm, Placement
from qagent_mlflow.config.options import RayOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.environment import environment_variables

# A sweep tells its children how many of them share the cluster, and that it is the sweep's own.
_SHARE, _HOME = "QAGENT_RAY_SHARE", "QAGENT_RAY_HOME"
_ADDRESS = "RAY_ADDRESS"
# The second keeps a cluster on 127.0.0.1. Ray reads these as it is imported.
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
}
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class ReplicaResources:
    """The CPUs and GPUs that one replica takes, and how many replicas the cluster can hold."""

    cpus: float
    gpus: int
    capacity: int


@contextmanager
def connected(options: RayOptions) -> Iterator[dict[str, str]]:
    """Join or start a cluster, and yield the environment variables with which another process can join it."""
    address = options.address or os.environ.get(_ADDRESS)
    with ExitStack() as stack:
        if not address:
            stack.enter_context(
                environment_variables(
                    _PRIVATE | {_HOME: str(Path.home()), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
                )
            )
        import ray

        if ray.is_initialized():
            yield {_ADDRESS: ray.get_runtime_context().gcs_address}
            return
        stack.callback(ray.shutdown)
        if address:
            _join(address)
            yield {_ADDRESS: address}
            return
        # Even with usage statistics off, a new cluster asks three clouds' metadata services where it runs,
        # unless its home holds this file. The replicas get the real home back.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        with environment_variables({"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}):
            ray.init("local", include_dashboard=False, logging_level=logging.WARNING)
        yield {_ADDRESS: ray.get_runtime_context().gcs_address}


def real_home() -> str | None:
    return os.environ.get(_HOME)


def replica_resources(arm: Arm) -> ReplicaResources:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    workers = [node for node in nodes if node.get("CPU")]
    if arm.is_endpoint:
        return ReplicaResources(0.01, 0, max(len(workers), 1))
    if arm.backend.takes_cpu_node and not any(node.get("GPU") for node in nodes):
        # PyTorch uses every core that it is given, so a replica takes a node.
        cpus = min((node["CPU"] for node in workers), default=1)
        return ReplicaResources(cpus, 0, sum(int(node["CPU"] // cpus) for node in workers))
    gpus = arm.backend.requested_gpus(arm) or 1
    return ReplicaResources(1, gpus, sum(int(node.get("GPU", 0) // gpus) for node in workers))


def replica_count(arm: Arm, resources: ReplicaResources) -> int:
    return arm.settings.ray.replicas or max(resources.capacity // int(os.environ.get(_SHARE, "1")), 1)


def share_cluster(arms: Sequence[Arm], joining: Placement) -> list[Placement]:
    """Return one placement for each arm that the cluster has room to run at the same time."""
    room = min(replica_resources(arm).capacity for arm in arms) // (arms[0].settings.ray.replicas or 1)
    count = min(max(room, 1), len(arms))
    return [{**joining, _SHARE: str(count)}] * count


def _join(address: str) -> None:
    import ray

    try:
        if address != "auto":
            # Ray itself would keep trying for a quarter of an hour.
            parts = urlsplit(address if "://" in address else f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.WARNING)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address}: {error}. Give --ray-address as HOST:PORT, or auto."
        ) from None
