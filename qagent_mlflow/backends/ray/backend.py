"""Runs another back end's model as replicas on a Ray cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.backends.protocol import Arm, Backend, MemoryNeed, Placement
from qagent_mlflow.backends.ray.cluster import connected, share_cluster
from qagent_mlflow.errors import InputError, require_extra
from qagent_mlflow.manifest import Engine


class RayBackend(Backend):
    """--executor ray wraps each arm's back end in this, so it has no row in the table of back ends."""

    runs_here = False

    def __init__(self, inner: Backend) -> None:
        self._inner = inner
        self.name = inner.name
        self.takes_cpu_node = inner.takes_cpu_node
        self.probe_after_start = inner.probe_after_start

    def check_settings(self, arm: Arm) -> None:
        self._inner.check_settings(arm)
        if self._inner.loads_gguf:
            raise InputError(f"--executor ray cannot run {arm.label}, which is GGUF. Use --executor local.")

    def check_local_files(self, arm: Arm) -> None:
        self._inner.check_local_files(arm)

    def extra_arguments(self, arm: Arm) -> Sequence[str]:
        return self._inner.extra_arguments(arm)

    def check(self, arm: Arm) -> None:
        require_extra("ray", "ray")
        self._inner.check(arm)

    def memory(self, arm: Arm, *, on_gpu: bool) -> MemoryNeed:
        return self._inner.memory(arm, on_gpu=on_gpu)

    @contextmanager
    def start(self, arm: Arm, folder: Path) -> Iterator[ModelUnderTest]:
        with connected(arm.settings.ray):
            # Ray reads its settings as it is imported, so this import must follow the connection.
            from qagent_mlflow.backends.ray.fleet import start_replicas

            with start_replicas(replace(arm, backend=self._inner), folder) as replicas:
                yield replicas

    def weights_identity(self, arm: Arm) -> object:
        return self._inner.weights_identity(arm)

    def requested_gpus(self, arm: Arm) -> int | None:
        return self._inner.requested_gpus(arm)

    def is_unchanged(self, arm: Arm, engine: Engine) -> bool:
        return self._inner.is_unchanged(arm, engine)

    @contextmanager
    def placements(self, arms: Sequence[Arm]) -> Iterator[Sequence[Placement]]:
        with connected(arms[0].settings.ray) as joining:
            yield share_cluster(arms, joining)
