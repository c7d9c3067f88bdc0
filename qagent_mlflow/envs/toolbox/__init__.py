"""Runs a domain's tools. A typed function's signature gives its schema, and an error's type its channel."""

import asyncio
import inspect
import json
from collections.abc import Callable, Iterable
from concurrent import futures
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from qagent_mlflow.agent.protocols import Tool, ToolResult
from qagent_mlflow.envs.toolbox.alarm import OutOfTime, alarm, can_use_alarm
from qagent_mlflow.envs.toolbox.crashes import ToolCrash, with_reported_error
from qagent_mlflow.envs.toolbox.schema_tool import SchemaTool
from qagent_mlflow.envs.toolbox.threads import TOOL_LOOP, ToolThread
from qagent_mlflow.episode import Channel
from qagent_mlflow.errors import SetupFault


class ToolError(Exception):
    """A tool's refusal. The agent reads its message."""

    channel = Channel.OTHER


class NotFound(ToolError):
    channel = Channel.ENTITY_NOT_FOUND


class NotAllowed(ToolError):
    channel = Channel.RULE_VIOLATION


# A typed function that takes the state first and then the agent's arguments, or a schema with its handler.
ToolSource = Callable[..., object] | SchemaTool


class _TypedTool:
    def __init__(self, function: Callable[..., object]) -> None:
        if not callable(function) or not hasattr(function, "__name__"):
            raise TypeError(
                f"A tool must be a named function or a SchemaTool(definition, handler), not {function!r:.80}."
            )
        self.handler = function
        self._arguments = _arguments(function)
        self.tool = Tool(function.__name__, inspect.getdoc(function) or "", _schema(self._arguments))

    def bind(self, state: object, arguments: object) -> Callable[[], object]:
        try:
            return partial(self.handler, state, **vars(self._arguments.model_validate(arguments)))
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"]) from None


class Toolbox:
    """Runs tools, async ones too. One that crashes, or outlasts `timeout` seconds, raises SetupFault."""

    def __init__(self, sources: Iterable[ToolSource], timeout: float | None = None) -> None:
        self._tools: dict[str, _TypedTool | SchemaTool] = {}
        for source in sources:
            runner = source if isinstance(source, SchemaTool) else _TypedTool(source)
            if self._tools.setdefault(runner.tool.name, runner).handler != runner.handler:
                raise TypeError(f"Two tools are named {runner.tool.name}. Rename one.")
        self.tools = tuple(runner.tool for runner in self._tools.values())
        self._timeout = timeout
        self.has_async_tools = any(
            inspect.iscoroutinefunction(runner.handler) for runner in self._tools.values()
        )

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    def call(self, state: object, name: str, arguments: object) -> ToolResult:
        """Run a tool, and block until it is done."""
        if not self._needs_thread():
            return self._execute_here(state, name, arguments)
        thread = ToolThread(partial(self._execute, state, name, arguments))
        futures.wait([thread.future], self._timeout)
        return self._result(thread, name)

    async def run(self, state: object, name: str, arguments: object) -> ToolResult:
        """Run a tool. If the toolbox has async tools, other episodes go on meanwhile."""
        if not self._needs_thread():
            return self._execute_here(state, name, arguments)
        thread = ToolThread(partial(self._execute, state, name, arguments))
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(thread.future), self._timeout)
        return self._result(thread, name)

    async def run_for_agent(self, state: object, name: str, arguments: object) -> ToolResult:
        """Run the call of the model under test. A crash that its arguments cause is its failed call."""
        try:
            return with_reported_error(await self.run(state, name, arguments))
        except ToolCrash as crash:
            failed = crash.as_failed_call()
            if failed and await self._crashes_again(state, name, arguments):
                return failed
            raise

    async def _crashes_again(self, state: object, name: str, arguments: object) -> bool:
        """A tool that takes the same arguments a moment later had a passing fault of its own."""
        try:
            await self.run(deepcopy(state), name, arguments)
        except ToolCrash:
            return True
        return False

    def _needs_thread(self) -> bool:
        """Plain tools stay on the caller's thread where they can, as they may share a sqlite3 connection."""
        return self.has_async_tools or not (self._timeout is None or can_use_alarm())

    def _execute_here(self, state: object, name: str, arguments: object) -> ToolResult:
        try:
            with alarm(self._timeout):
                return self._execute(state, name, arguments)
        except OutOfTime:
            raise self._timed_out(name) from None

    def _result(self, thread: ToolThread[ToolResult], name: str) -> ToolResult:
        if thread.future.done():
            return thread.future.result()
        thread.interrupt()
        raise self._timed_out(name)

    def _timed_out(self, name: str) -> SetupFault:
        return SetupFault(
            f"the tool {name} did not return within {self._timeout:g} seconds, the domain's tool_timeout"
        )

    def _execute(self, state: object, name: str, arguments: object) -> ToolResult:
        if name not in self:
            return ToolResult(f"Error: there is no tool named {name!r}.", Channel.UNKNOWN_TOOL)
        try:
            # The copy keeps a tool from changing the transcript or the task's solution.
            call = self._tools[name].bind(state, deepcopy(arguments))
        except ValueError as error:
            return ToolResult(f"Error: bad arguments for {name}: {error}.", Channel.BAD_ARGUMENTS)
        try:
            result = call()
            if inspect.isawaitable(result):
                result = TOOL_LOOP.finish(result, self._timeout)
            text = result if isinstance(result, str) else _as_json(result)
        except ToolError as error:
            return ToolResult(f"Error: {error}", error.channel)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            raise ToolCrash(name, arguments, error) from error
        return ToolResult(text)


def _as_json(result: object) -> str:
    return json.dumps(result, ensure_ascii=False, default=_plain)


def _plain(value: object) -> object:
    """Convert dates, decimals, dataclasses and sets to JSON. Sets are sorted, since their order varies."""
    return sorted(value, key=str) if isinstance(value, set | frozenset) else to_jsonable_python(value)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _arguments(function: Callable[..., object]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    every = list(inspect.signature(function).parameters.values())
    parameters = every[1:]
    if not every or any(parameter.name not in hints for parameter in parameters):
        raise TypeError(
            f"The tool {function.__name__} must take the state first, and a type on each other argument."
        )
    fields: dict[str, Any] = {
        parameter.name: (
            hints[parameter.name],
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in parameters
    }
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def _schema(arguments: type[BaseModel]) -> dict[str, Any]:
    schema = arguments.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    return schema
