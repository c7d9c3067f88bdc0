"""The `server` back end's implementation of the back-end protocol."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.agent.setup import check_reply_fits
from qagent_mlflow.backends.protocol import Arm, Backend, MemoryNeed
from qagent_mlflow.backends.server.endpoint import Endpoint, key_headers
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
        check_reply_fits(arm.settings.max_tokens, engine.context_length)
        if arm.settings.context_length not in (None, engine.context_length):
            logger.warning("--context-length does not apply to %s: its endpoint sets its own.", arm.label)

    def memory(self, arm: Arm, *, on_gpu: bool) -> MemoryNeed:
        return MemoryNeed(0)

    @contextmanager
    def start(self, arm: Arm, folder: Path) -> Iterator[ModelUnderTest]:
        yield ModelUnderTest(endpoint_model(arm), endpoint_weights(arm))

    def weights_identity(self, arm: Arm) -> object:
        return endpoint_weights(arm).model_dump(mode="json", exclude={"precision_spec"})

    def is_unchanged(self, arm: Arm, engine: Engine) -> bool:
        try:
            probed = run_blocking(_probe(arm))
        except InputError:
            # An endpoint may be shut down once its episodes are played.
            return True
        # For prompted calls, the manifest records qagent's own tag as the parser.
        return probed == engine.model_copy(update={"tool_parser": None})


def endpoint_model(arm: Arm, headers: Mapping[str, str] | None = None) -> ServerModel:
    """Return a client for the arm's endpoint. The default `headers` hold this process's API key."""
    assert arm.precision.url
    endpoint = Endpoint(arm.precision.url, key_headers() if headers is None else headers)
    # The endpoints of one sweep seldom share a model name, but a name given with --base-url must match.
    return ServerModel(endpoint, arm.settings.model, any_name=not arm.settings.base_url)


def endpoint_weights(arm: Arm) -> Weights:
    """Return all that is known of an endpoint's weights: a name, and what --checkpoint declares."""
    weights = Weights(
        model=arm.settings.model or arm.label, precision=arm.label, precision_spec=arm.precision.spec
    )
    return with_declared_checkpoint(weights, arm.declared_checkpoint) if arm.declared_checkpoint else weights


async def _probe(arm: Arm) -> Engine:
    async with endpoint_model(arm).connect(arm.settings) as engine:
        return engine
