"""The `server` back end's implementation of the back-end protocol."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.agent.setup import check_reply_fits
from qagent_mlflow.analysis.manifest_diff import engine_changes
from qagent_mlflow.backends.protocol import Arm, Backend, MemoryNeed
from qagent_mlflow.backends.server.endpoint import KEY_VARIABLES, Endpoint, key_headers
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.errors import InputError
from qagent_mlflow.manifest import Engine, Weights
from qagent_mlflow.precision.declarations import with_declared_checkpoint

logger = logging.getLogger(__name__)


class ServerBackend(Backend):
    name = "server"
    runs_here = False

    def check(self, arm: Arm) -> None:
        endpoint_weights(arm)
        engine = run_blocking(_probe(arm))
        _check_label(arm, engine)
        if arm.settings.kv_cache:
            logger.warning(
                "--kv-cache does not apply to %s, because its endpoint sets its own. Set it on the server.",
                arm.label,
            )
        check_reply_fits(arm.settings.max_tokens, engine.context_length)
        if arm.settings.context_length not in (None, engine.context_length):
            logger.warning(
                "--context-length does not apply to %s, because its endpoint sets its own. Set it on the "
                "server.",
                arm.label,
            )

    def memory(self, arm: Arm, *, on_gpu: bool) -> MemoryNeed:
        return MemoryNeed(0)

    @contextmanager
    def start(self, arm: Arm, folder: Path) -> Iterator[ModelUnderTest]:
        yield ModelUnderTest(endpoint_model(arm), endpoint_weights(arm))

    def weights_identity(self, arm: Arm) -> object:
        return endpoint_weights(arm).model_dump(mode="json", exclude={"precision_spec", "build_check"})

    def is_unchanged(self, arm: Arm, engine: Engine) -> bool:
        try:
            probed = run_blocking(_probe(arm))
        except InputError:
            # An endpoint may be shut down once its episodes are played.
            return True
        # For prompted calls, the manifest records qagent's own tag as the parser.
        return not engine_changes(probed, engine.model_copy(update={"tool_parser": None}))


def endpoint_model(arm: Arm, headers: Mapping[str, str] | None = None) -> ServerModel:
    """Return a client for the arm's endpoint. The default `headers` hold this process's API key."""
    assert arm.precision.url
    variable = arm.settings.api_key_variable or KEY_VARIABLES[0]
    endpoint = Endpoint(
        arm.precision.url, endpoint_headers(arm) if headers is None else headers, key_variable=variable
    )
    # The endpoints of one sweep seldom share a model name, but a name given with --base-url must match.
    return ServerModel(endpoint, arm.settings.model, any_name=not arm.settings.base_url)


def endpoint_headers(arm: Arm) -> dict[str, str]:
    """Return the headers with the arm's key. An arm that names its own variable is never sent another key."""
    if not (variable := arm.settings.api_key_variable):
        return key_headers()
    if not (headers := key_headers([variable])):
        raise InputError(f"{arm.label} takes its key from {variable}, which is not set. Put the key there.")
    return headers


def endpoint_weights(arm: Arm) -> Weights:
    """Return all that is known of an endpoint's weights: a name, and what --checkpoint declares."""
    weights = Weights(
        model=arm.settings.model or arm.label, precision=arm.label, precision_spec=arm.precision.spec
    )
    return with_declared_checkpoint(weights, arm.declared_checkpoint) if arm.declared_checkpoint else weights


def _check_label(arm: Arm, engine: Engine) -> None:
    """Refuse a label that contradicts what the endpoint says of its weights, as when URLs are swapped."""
    claimed, served = arm.precision.spec, engine.served_spec
    other_type = claimed.gguf_type and served.method and claimed.gguf_type != served.gguf_type
    if other_type or (claimed.method and served.method and claimed.is_quantized != served.is_quantized):
        raise InputError(
            f"The label {arm.precision.name} contradicts {arm.precision.url}, which says that it serves "
            f"{engine.revealed['quantization']}. Check the URL and the model's name, or change the label."
        )


async def _probe(arm: Arm) -> Engine:
    async with endpoint_model(arm).connect(arm.settings) as engine:
        return engine
