"""The gateway as the team's commands see it: each has a key of its own, which ties its requests to it."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from aiohttp import web

from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.envs.command.other_models import ModelNames, check_apart, earlier_endpoint, forward
from qagent_mlflow.envs.command.variables import Provider, gateway_variables, split_key
from qagent_mlflow.errors import QagentError
from qagent_mlflow.gateway.answer import Answer
from qagent_mlflow.gateway.request import BadRequest, ModelRequest, read_body
from qagent_mlflow.gateway.server import api_headers, api_path, bind, open_gateway, read_data

# Answers a request for the agent's model, which it gets both parsed and as it came.
AgentHandler = Callable[[ModelRequest, bytes, Answer], Awaitable[None]]

KEY_ADVICE = "Let each client take its key from OPENAI_API_KEY or ANTHROPIC_API_KEY, or give it its own URL."
WRONG_KEY = f"The request lacks the key that qagent gave this episode. {KEY_ADVICE}"


class Session:
    """The requests of one command."""

    def __init__(self, names: ModelNames, tested: ServerModel | None, answer_agent: AgentHandler) -> None:
        # Its result is an error that ends the episode or the run, whatever the command does next.
        self.stopped: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        # The faults of other models, by a hash of the request. One goes when that request succeeds.
        self.other_faults: dict[bytes, str] = {}
        # Whether a request came without a valid key while the command ran. It may have been the command's.
        self.saw_wrong_key = False
        self.variables: dict[str, str] = {}
        self._names = names
        self._tested = tested
        self._answer_agent = answer_agent
        self._handlers: set[asyncio.Task[object]] = set()

    async def handle(self, client: web.BaseRequest, provider: Provider, answer: Answer) -> None:
        data = await read_data(client)
        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            await self._route(client, data, provider, answer)
        except Exception as error:
            if not self.stopped.done():
                self.stopped.set_result(error)
            # An SDK would send the request again after an error of the server's.
            answer.fail(BadRequest(str(error) if isinstance(error, QagentError) else "qagent has stopped."))
        finally:
            self._handlers.discard(handler)

    async def end(self) -> None:
        """Stop the requests that the command has left behind, and wait until they are recorded."""
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _route(self, client: web.BaseRequest, data: bytes, provider: Provider, answer: Answer) -> None:
        path, headers = api_path(client), api_headers(client)
        try:
            body = read_body(data)
        except BadRequest:
            # An upload of audio or a file is not JSON.
            body = {}
        name = str(body.get("model") or "")
        if self._names.is_agents(path, name):
            await self._answer_agent(ModelRequest(path, body, headers), data, answer)
            return
        endpoint = earlier_endpoint(provider, f"the model {name!r}" if name else f"the page {path!r}")
        if self._tested:
            await check_apart(endpoint, name, self._tested)
        headers["Content-Type"] = client.headers.get("Content-Type", "application/json")
        request_hash = hashlib.sha256(data).digest()
        self.other_faults[request_hash] = "the command did not wait for its answer"
        try:
            await forward(endpoint, client.raw_path.removeprefix("/v1"), data, headers, answer)
        finally:
            if answer.error:
                self.other_faults[request_hash] = str(answer.error)
            elif answer.body:
                # An equal request may have run beside this one, and finished first.
                self.other_faults.pop(request_hash, None)


class CommandGateway:
    def __init__(self, names: ModelNames, tested: ServerModel | None = None) -> None:
        """`tested` is the server of the model under test, if it has one."""
        self._tested = tested
        self._names = names
        self._address = ""
        self._sessions: dict[str, Session] = {}

    @asynccontextmanager
    async def open(self, model_name: str) -> AsyncIterator[None]:
        """`model_name` is the one that it lists."""
        with bind() as listener:
            async with open_gateway(listener, model_name, self._handle) as self._address:
                yield

    @contextmanager
    def session(self, answer_agent: AgentHandler) -> Iterator[Session]:
        key = f"sk-qagent{secrets.token_hex(16)}"
        session = self._sessions[key] = Session(self._names, self._tested, answer_agent)
        session.variables = gateway_variables(self._address, key)
        try:
            yield session
        finally:
            del self._sessions[key]

    async def _handle(self, client: web.BaseRequest, answer: Answer) -> None:
        bearer = client.headers.get("Authorization", "").rpartition(" ")[2]
        for given in (bearer, client.headers.get("x-api-key", "")):
            key, provider = split_key(given)
            if provider and key in self._sessions:
                await self._sessions[key].handle(client, provider, answer)
                return
        for session in self._sessions.values():
            session.saw_wrong_key = True
        raise BadRequest(WRONG_KEY, status=401)
