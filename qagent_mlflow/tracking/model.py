"""Stores a version's MLflow model, which `mlflow.pyfunc.load_model` and `mlflow models serve` load."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types.schema import AnyType, Array, ColSpec, Schema

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.environment import environment_variables
from qagent_mlflow.tracking.calls import store_transfer
from qagent_mlflow.tracking.requirements import write_requirements

_MODEL_FOLDER = "model"
# Every stored version names this module, so it cannot move.
_LOADER = "qagent_mlflow.workflows.serve.pyfunc"
# MLflow lets `load_model` override only the keys that the model was saved with.
_MODEL_CONFIG = dict.fromkeys(("suite", "backend", "base_url", "checkpoint"))
# MLflow drops an input that the signature lacks, so this also has those that the model refuses.
_OPTIONAL_INPUTS = (
    "tools tool_choice model temperature top_p top_k min_p repetition_penalty presence_penalty "
    "frequency_penalty max_tokens max_completion_tokens seed stream n stop logprobs logit_bias "
    "response_format parallel_tool_calls functions reasoning_effort chat_template_kwargs"
).split()


class RefusedInput(MlflowException, InputError):
    """MLflow's scoring server gives a client the message of its own errors, and a traceback for any other."""

    def __init__(self, message: str) -> None:
        super().__init__(message, INVALID_PARAMETER_VALUE)


@store_transfer
def upload_model(run_id: str, texts: Mapping[str, str], files: Mapping[str, Path], extra: str | None) -> str:
    """Upload a model to the run, and return its address. A server takes a version's files only from there.

    `texts` and `files` are its contents by their paths. `extra` is the extra of qagent that it needs.
    """
    client = mlflow.MlflowClient()
    for name, file in files.items():
        client.log_artifact(run_id, str(file), Path(_MODEL_FOLDER, name).parent.as_posix())
    # MLflow would copy the lock file of whatever uv project the working folder is.
    without_uv = environment_variables({"MLFLOW_UV_AUTO_DETECT": "false"})
    with tempfile.TemporaryDirectory() as scratch, without_uv, warnings.catch_warnings():
        # With an example, MLflow would start the engine to try it.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        folder, wheels = Path(scratch, _MODEL_FOLDER), Path(scratch, "wheels")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=_LOADER,
            signature=_signature(),
            pip_requirements=write_requirements(wheels, extra),
            model_config=_MODEL_CONFIG,
            metadata={"task": "llm/v1/chat"},
        )
        wheels.rename(folder / wheels.name)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        client.log_artifacts(run_id, str(folder), _MODEL_FOLDER)
    return f"{client.get_run(run_id).info.artifact_uri.rstrip('/')}/{_MODEL_FOLDER}"


def _signature() -> ModelSignature:
    """MLflow's own chat signature allows only a few of JSON Schema's keywords in a tool's parameters."""
    anything = AnyType()  # type: ignore[no-untyped-call]
    inputs = [
        ColSpec(Array(anything), "messages"),
        *(ColSpec(anything, name, required=False) for name in _OPTIONAL_INPUTS),
    ]
    outputs = [
        *(ColSpec("string", name) for name in ("id", "object", "model")),
        ColSpec("long", "created"),
        ColSpec(Array(anything), "choices"),
        ColSpec(anything, "usage"),
    ]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))
