"""The OpenAI-compatible routes of `qagent serve`."""

import asyncio
import json
import logging
import socket
from collections.abc import Callable, Iterator
from typing import Any

import orjson
from aiohttp import web

from qagent_mlflow.backends.process.managed_server import HOST
from qagent_mlflow.backends.server.http import Refused
from qagent_mlflow.errors import PromptCut, QagentError, QuotingError, SetupFault
from qagent_mlflow.io.redact import redact
from qagent_mlflow.workflows.serve.chat import Chat
from qagent_mlflow.workflows.serve.chat_request import BadRequest, read_request

_LARGEST_REQUEST = 32 * 2**20

logger = logging.getLogger(__name__)


async def serve_http(chat: Chat, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Answer on the bound socket until cancelled. If the engine is down for good, raise its error."""
    failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def completions(request: web.Request) -> web.Response:
        try:
            asked = read_request(await _json_body(request))
            completion = await chat.complete(asked)
        except BadRequest as error:
            return _error(400, error, error.code)
        except SetupFault as fault:
            refused = isinstance(fault, Refused) and fault.status in (400, 413, 422)
            return _error(400 if refused or isinstance(fault, PromptCut) else 502, fault)
        except QagentError as error:
            if not failure.done():
                failure.set_exception(error.without_quote() if isinstance(error, QuotingError) else error)
            return _error(503, error)
        if not asked.stream:
            return web.json_response(completion)
        events = _events(completion, bool(asked.stream_options.get("include_usage")))
        return web.Response(text="".join(events), content_type="text/event-stream")

    async def models(request: web.Request) -> web.Response:
        card = {"id": chat.name, "object": "model", "created": 0, "owned_by": "qagent"}
        return web.json_response({"object": "list", "data": [card]})

    async def health(request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    app = web.Application(client_max_size=_LARGEST_REQUEST)
    app.add_routes(
        [
            web.post("/v1/chat/completions", completions),
            web.get("/v1/models", models),
            web.get("/health", health),
        ]
    )
    # A client that has gone frees its place in the engine.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        on_ready(f"http://{HOST}:{listener.getsockname()[1]}/v1")
        await failure
    finally:
        await runner.cleanup()


async def _json_body(request: web.Request) -> object:
    try:
        return orjson.loads(await request.read())
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"The request is not valid JSON: {error}.") from None


def _error(status: int, error: Exception, code: str | None = None) -> web.Response:
    kind = "invalid_request_error" if status == 400 else "server_error"
    if status != 400:
        # The engine's own words may quote a user's request, so only that user's client gets them.
        logger.warning("A request failed in the engine, and was answered with HTTP %d.", status)
    return web.json_response(
        {"error": {"message": redact(str(error)), "type": kind, "code": code}}, status=status
    )


def _events(completion: dict[str, Any], with_usage: bool) -> Iterator[str]:
    """Yield a whole reply as a stream. Calls are read from whole replies, as they were in the evaluation."""
    [choice] = completion["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(delta["tool_calls"])]
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        *([{"choices": [], "usage": completion["usage"]}] if with_usage else []),
    ]
    head = {key: completion[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    yield from (f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
    yield "data: [DONE]\n\n"
