"""The chat model that `mlflow.pyfunc.load_model` returns. Every version stores this module's name."""

import asyncio
import logging
import threading
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from qagent_mlflow.errors import InputError
from qagent_mlflow.gateway.answer import Answer
from qagent_mlflow.gateway.request import CHAT, BadRequest, ModelRequest
from qagent_mlflow.registry.files import checkpoint_in
from qagent_mlflow.registry.stack import CHECKPOINT_FOLDER, STACK_FILE, read_stack
from qagent_mlflow.tracking.model import RefusedInput
from qagent_mlflow.workflows.serve.engine import Chat, ServeOptions, connect, endpoint_note, plan_arm
from qagent_mlflow.workflows.serve.weights import find_weights, stack_folder

logger = logging.getLogger(__name__)


def _load_pyfunc(path: str, model_config: Mapping[str, str | None] | None = None) -> "ChatModel":
    return ChatModel(Path(path), ServeOptions(**model_config or {}))


class ChatModel:
    """The engine starts as the model loads. It stops on `close`, or when the model or the process is gone."""

    def __init__(self, folder: Path, options: ServeOptions) -> None:
        self._folder, self._options = folder, options
        self._stack = read_stack(folder / STACK_FILE)
        weights = self._stack.manifest.weights
        self._name = f"{Path(weights.model).name} {weights.precision}"
        self._running: tuple[Chat, asyncio.AbstractEventLoop] | None = None
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)
        if self._stack.manifest.engine.is_endpoint and not options.replaces_engine:
            # Tools that only inspect a model can still load it. `predict` says how to choose an engine.
            logger.warning("%s", endpoint_note(self._name, self._stack.manifest))
        else:
            self._start()

    def predict(self, requests: pd.DataFrame) -> dict[str, Any] | list[dict[str, Any]]:
        """Return a completion, or a list of them for several requests. MLflow makes a row of each request."""
        try:
            completions = self._complete([_without_gaps(row) for row in requests.to_dict("records")])
        except InputError as error:
            raise RefusedInput(str(error)) from None
        return completions[0] if len(completions) == 1 else completions

    def _complete(self, bodies: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if any(body.get("stream") for body in bodies):
            raise BadRequest(
                "This model does not stream through MLflow. Remove stream, or use `qagent serve`."
            )
        chat, loop = self._running or self._start()
        waiting = [asyncio.run_coroutine_threadsafe(_completion(chat, body), loop) for body in bodies]
        return [future.result() for future in waiting]

    def get_raw_model(self) -> "ChatModel":
        """MLflow's way from the loaded model to this one: `model.get_raw_model().close()`."""
        return self

    def close(self) -> None:
        self._running = None
        self._cleanup.close()

    def _start(self) -> tuple[Chat, asyncio.AbstractEventLoop]:
        name, stack, options, manifest = self._name, self._stack, self._options, self._stack.manifest
        own, folder = self._folder / CHECKPOINT_FOLDER, stack_folder(manifest)
        arm = plan_arm(
            name,
            stack,
            options,
            folder,
            lambda: find_weights(manifest, options.checkpoint, lambda: checkpoint_in(own)),
        )
        arm.backend.check(arm)
        with ExitStack() as cleanup:
            started = cleanup.enter_context(arm.backend.start(arm, folder))
            self._running = cleanup.enter_context(_on_own_thread(connect(name, stack, options, arm, started)))
            self._cleanup.push(cleanup.pop_all())
        return self._running


async def _completion(chat: Chat, body: dict[str, Any]) -> dict[str, Any]:
    answer = Answer()
    await chat.model.answer(ModelRequest(CHAT, body), chat.prompting, answer)
    if answer.error and answer.status in (400, 413, 422):
        raise BadRequest(str(answer.error))
    if answer.error:
        raise answer.error
    completion: dict[str, Any] = orjson.loads(answer.body)
    return completion


@contextmanager
def _on_own_thread(
    connection: AbstractAsyncContextManager[Chat],
) -> Iterator[tuple[Chat, asyncio.AbstractEventLoop]]:
    """Keep the connection open in an event loop of its own, so that any thread may call `predict`."""
    opened, closing = Future[tuple[Chat, asyncio.AbstractEventLoop]](), Future[None]()

    async def hold() -> None:
        try:
            async with connection as chat:
                opened.set_result((chat, asyncio.get_running_loop()))
                await asyncio.wrap_future(closing)
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(hold(),), daemon=True)
    thread.start()
    try:
        yield opened.result()
    finally:
        closing.set_result(None)
        thread.join()


def _without_gaps(row: Mapping[str, Any]) -> dict[str, Any]:
    """pandas fills in NaN for a field that only other requests have, and may turn a list into an array."""
    body = {}
    for key, value in row.items():
        if isinstance(value, np.ndarray):
            body[key] = value.tolist()
        elif isinstance(value, float) and value.is_integer():
            # A column of whole numbers that has a gap holds floats.
            body[key] = int(value)
        elif not (isinstance(value, float) and np.isnan(value)):
            body[key] = value
    return body
