"""Keeps the test fair: a team's judge, simulated user or embeddings never come from the model under test."""

import aiohttp

from qagent_mlflow.backends.process.managed_server import HOST
from qagent_mlflow.backends.server.endpoint import Endpoint, key_headers
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.envs.command.variables import PROVIDERS, Provider, first_set
from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.gateway.answer import Answer
from qagent_mlflow.gateway.relay import relay
from qagent_mlflow.gateway.request import COUNTING_PATHS, REPLY_PATHS
from qagent_mlflow.io.redact import without_login

# Every other path is of another kind of model, such as embeddings or moderation.
_AGENT_PATHS = (*REPLY_PATHS, *COUNTING_PATHS, "/completions")
_CONNECT_SECONDS = 20
_LONGEST_NAME = 100


class ModelNames:
    """The models that the command has asked for, over a whole run."""

    def __init__(self, agent_model: str | None) -> None:
        self.asked: list[str] = []
        self._agent_model = agent_model

    def is_agents(self, path: str, name: str) -> bool:
        """Raises InputError if that cannot be known."""
        if path not in _AGENT_PATHS:
            return False
        if name not in self.asked:
            self.asked.append(name)
        if self._agent_model:
            return name == self._agent_model
        if len(self.asked) > 1:
            raise InputError(
                f"The command asks for several models: {self.listing}. A judge or a simulated user must not "
                "be served by the model under test, so name the agent's own with --agent-model NAME."
            )
        return True

    @property
    def listing(self) -> str:
        return ", ".join(repr(name[:_LONGEST_NAME]) for name in self.asked)


def other_addresses() -> str:
    """Return where the other models are, for the manifest."""
    found = (first_set(provider.addresses) for provider in PROVIDERS)
    return ", ".join(without_login(address[1]).rstrip("/") for address in found if address)


def earlier_endpoint(provider: Provider, wanted: str) -> Endpoint:
    """Return the address and key that the provider's SDKs would have used without qagent."""
    if not (address := first_set(provider.addresses)):
        raise InputError(
            f"The command asks for {wanted[:_LONGEST_NAME]}, which the model under test does not stand in "
            f"for, and {provider.addresses[0]} was not set when qagent started. Set it to the address that "
            f"serves that, and {provider.keys[0]} to its key. If that is the agent's own model, correct "
            "--agent-model."
        )
    url = address[1].rstrip("/")
    headers = key_headers(provider.keys)
    key = first_set(provider.keys)
    if key and key[0] == "ANTHROPIC_API_KEY":
        headers = {"x-api-key": key[1]}
    return Endpoint(url if provider.has_version else f"{url.removesuffix('/v1')}/v1", headers)


async def check_apart(endpoint: Endpoint, name: str, tested: ServerModel) -> None:
    """Raise InputError if the model under test would answer there. A server with one model takes any name."""
    if _plain_url(endpoint) != _plain_url(tested.endpoint):
        return
    if name == tested.requests.model or len(await tested.client.model_cards()) == 1:
        raise InputError(
            f"The command's other model, {name[:_LONGEST_NAME]!r}, would be served at {endpoint.url}, which "
            "is the model under test. Before you start qagent, point OPENAI_BASE_URL at another server."
        )


def _plain_url(endpoint: Endpoint) -> str:
    return endpoint.url.replace("//localhost", f"//{HOST}")


async def forward(
    endpoint: Endpoint, path: str, data: bytes, headers: dict[str, str], answer: Answer
) -> None:
    """Pass a request on unchanged. Its own SDK sends it again if it fails."""
    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=not endpoint.is_local) as session:
        try:
            await relay(
                session, endpoint, endpoint.url + path, data, headers | dict(endpoint.headers), answer
            )
        except SetupFault as fault:
            answer.fail(fault)
