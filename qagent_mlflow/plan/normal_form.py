"""Gives settings one spelling for each URL and absolute paths, and refuses any that hold a secret."""

import re
from pathlib import Path
from typing import TypeVar

from qagent_mlflow.backends.llamacpp import arguments as llamacpp_arguments
from qagent_mlflow.backends.server.endpoint import base_url
from qagent_mlflow.backends.vllm import arguments as vllm_arguments
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.precision.spec import absolute_if_local
from qagent_mlflow.traffic.source import normalize_source

T = TypeVar("T", bound=ArmSettings)

_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")


def normalize_settings(settings: T) -> T:
    if settings.api_key_variable and not _VARIABLE_NAME.fullmatch(settings.api_key_variable):
        # The message leaves the value out, since it may be the key itself.
        raise InputError(
            "api_key_variable takes the name of an environment variable in capitals, such as GATEWAY_KEY. "
            "Put the key itself into that variable."
        )
    vllm, llamacpp, quantize = settings.vllm, settings.llamacpp, settings.quantize
    changes = {
        "base_url": settings.base_url and base_url(settings.base_url),
        "user_base_url": settings.user_base_url and base_url(settings.user_base_url),
        "judge_base_url": settings.judge_base_url and base_url(settings.judge_base_url),
        "data": absolute(settings.data),
        "traffic": settings.traffic and normalize_source(settings.traffic),
        "replay": settings.replay.model_copy(update={"tool_schemas": absolute(settings.replay.tool_schemas)}),
        "quantize": quantize.model_copy(update={"calibration": absolute(quantize.calibration)}),
        # These are checked whatever the back end, since the config is logged and they could hold a key.
        "vllm": vllm.model_copy(update={"args": vllm_arguments.normalize_args(vllm.args)}),
        "llamacpp": llamacpp.model_copy(
            update={
                "args": llamacpp_arguments.normalize_args(llamacpp.args),
                "converter": absolute(llamacpp.converter),
            }
        ),
    }
    # A server's name for its model may look like a path here, and must stay as it is.
    if settings.model and not settings.base_url:
        changes["model"] = absolute_if_local(settings.model.strip())
    return settings.model_copy(update=changes)


def absolute(path: Path | None) -> Path | None:
    return path and user_path(path).absolute()
