"""Chooses the back end for a precision."""

from qagent_mlflow.backends import backend_class
from qagent_mlflow.backends.checkpoint_backend import wants_gguf
from qagent_mlflow.backends.llamacpp.command import CACHE_BITS
from qagent_mlflow.backends.protocol import Backend
from qagent_mlflow.backends.ray.backend import RayBackend
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import LOW_FLOAT_METHODS
from qagent_mlflow.precision.gguf.names import FLOAT_TYPES
from qagent_mlflow.precision.gpus import gpu_count
from qagent_mlflow.precision.spec import Precision

_GGUF_CACHE_TYPES = CACHE_BITS.keys() - FLOAT_TYPES.values()


def choose_backend(precision: Precision, settings: ArmSettings) -> Backend:
    """Return the back end that --backend names, or for `auto` the one that suits the precision."""
    if settings.backend != "auto":
        backend_class(settings.backend)
    backend: Backend = backend_class(_name(precision, settings))()
    return RayBackend(backend) if settings.executor == "ray" else backend


def allows_endpoint(backend: object) -> bool:
    """Return whether an arm with this value of `backend` may be served at --base-url."""
    return str(backend or "auto").strip().lower() in ("auto", "server")


def _name(precision: Precision, settings: ArmSettings) -> str:
    if precision.url:
        if settings.base_url and not allows_endpoint(settings.backend):
            raise InputError(
                f"--base-url needs the server back end, not {settings.backend}. Remove one of them."
            )
        return "server"
    if settings.backend == "server":
        raise InputError(
            f"The server back end needs a URL for {precision.label}. Pass --base-url, or label=URL."
        )
    if settings.backend != "auto":
        return settings.backend
    if wants_gguf(precision, settings) or settings.kv_cache in _GGUF_CACHE_TYPES:
        return "llamacpp"
    if settings.kv_cache or precision.method in LOW_FLOAT_METHODS:
        return "vllm"
    # This machine's GPUs say nothing about a cluster's.
    on_cluster = settings.executor == "ray" and settings.ray.address
    return "vllm" if on_cluster or gpu_count() else "hf"
