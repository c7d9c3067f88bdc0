"""Back ends, which serve an arm's weights. Each has a folder, and implements the protocol in protocol.py."""

import pkgutil
from typing import Any

from qagent_mlflow.errors import InputError

# The values of --backend. A class is imported on first use, so that `qagent --help` stays quick.
BACKENDS = {
    "vllm": "qagent_mlflow.backends.vllm.backend:VllmBackend",
    "hf": "qagent_mlflow.backends.hf.backend:HfBackend",
    "llamacpp": "qagent_mlflow.backends.llamacpp.backend:LlamacppBackend",
    "server": "qagent_mlflow.backends.server.backend:ServerBackend",
}


def backend_class(name: str) -> Any:
    if name not in BACKENDS:
        raise InputError(f"There is no back end {name!r}. Set --backend to auto, {', '.join(BACKENDS)}.")
    return pkgutil.resolve_name(BACKENDS[name])
