"""A domain as a suite."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.formats import worked_example
from qagent_mlflow.agent.protocols import Briefing, Environment, Reaction, Score, Suite, Task, ToolResult
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.domain.taskfile import read_task_file
from qagent_mlflow.envs.domain.world import World, toolboxes
from qagent_mlflow.envs.users import llm, scripted
from qagent_mlflow.envs.users.choice import user_kind
from qagent_mlflow.envs.users.helper import HelperModel
from qagent_mlflow.envs.users.user import SOLO_INSTRUCTIONS, Ticket, User
from qagent_mlflow.episode import TASK_KIND, Message, SuiteKind, ToolCall

# Without an ending, a small model takes the next customer for the example's, and reuses those ids.
_EXAMPLE_IS_OVER = "That example is over, and its names and ids do not exist. A new customer is next."
_END_OF_EXAMPLE = worked_example(
    _EXAMPLE_IS_OVER,
    [],
    "Understood. I know nothing about the new customer, so I will first ask who they are.",
)
# A task file's domain may never ask who the customer is, and a small model would repeat that it must.
_END_OF_WRITTEN_EXAMPLE = worked_example(_EXAMPLE_IS_OVER, [], "Hello, how can I help you?")


class DomainEnvironment(Environment):
    def __init__(self, world: World, user: User) -> None:
        self._world = world
        self._user = user

    async def start(self, task: Task) -> Message:
        return await self._user.start()

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        world = self._world
        # The loop lets a user's tool through only in solo mode.
        toolbox = world.agent_tools if name in world.agent_tools else world.user_tools
        outcome = await toolbox.run_for_agent(world.state, name, arguments)
        if name in world.domain.ending_tools and not outcome.error:
            return replace(outcome, ends=True)
        return outcome

    async def respond(self, text: str) -> Reaction:
        return await self._user.respond(text)

    async def score(self, messages: Sequence[Message]) -> Score:
        world = self._world
        told = [message.spoken for message in messages if message.role == "assistant"]
        succeeded = [call for message in messages for call in message.calls if not call.error]
        # Scoring runs the reference solution's tools.
        if world.agent_tools.has_async_tools or world.user_tools.has_async_tools:
            return await asyncio.to_thread(world.score, told, succeeded)
        return world.score(told, succeeded)


class DomainSuite(Suite):
    kind: SuiteKind = "tools"
    max_tokens = 1024

    def __init__(self, domain: Domain, options: AgentOptions) -> None:
        self._domain = domain
        self._user = user_kind(options)
        self.max_turns = domain.max_turns
        agent_toolbox, user_toolbox = toolboxes(domain)
        self._written, example = read_task_file(domain) if isinstance(domain.tasks, Path) else ([], ())
        if example:
            example += _END_OF_WRITTEN_EXAMPLE
        elif domain.example:
            example = domain.example + _END_OF_EXAMPLE
        self._simulator: HelperModel | None = None
        if self._user == "solo":
            self.user_simulator = "solo"
            self.briefing = Briefing(
                f"{domain.policy}\n\n{SOLO_INSTRUCTIONS}", agent_toolbox.tools + user_toolbox.tools
            )
            return
        self.user_simulator = f"scripted:{scripted.VERSION}"
        self.briefing = Briefing(
            domain.policy,
            agent_toolbox.tools,
            example,
            user_tools=frozenset(tool.name for tool in user_toolbox.tools),
        )
        if self._user == "llm":
            self._simulator = HelperModel("user", options, uses_tools=bool(user_toolbox.tools))
            self.user_simulator = llm.describe(self._simulator)

    @property
    def default_tasks(self) -> int:
        return len(self._written) if isinstance(self._domain.tasks, Path) else self._domain.default_tasks

    @property
    def available_tasks(self) -> int | None:
        return len(self._written) if isinstance(self._domain.tasks, Path) else None

    @property
    def notes(self) -> tuple[str, ...]:
        return self._simulator.notes if self._simulator else ()

    def connect(self) -> AbstractAsyncContextManager[None]:
        return self._simulator.connect() if self._simulator else nullcontext()

    def tasks(self, seed: int, count: int) -> list[Task]:
        source = self._domain.tasks
        chosen = islice(self._written if isinstance(source, Path) else source(seed), count)
        return [self._as_task(task) for task in chosen]

    def environment(self, task: Task) -> DomainEnvironment:
        world = World(self._domain, DomainTask.model_validate(task.content))
        return DomainEnvironment(world, self._user_of(world))

    def _as_task(self, task: DomainTask) -> Task:
        # The domain's own database goes into the content, so that the task's hash covers it.
        content = task.model_dump(mode="json") | (
            {"state": dict(self._domain.state)} if task.state is None else {}
        )
        return Task(task.id, task.request, content, {TASK_KIND: task.kind} if task.kind else {})

    def _user_of(self, world: World) -> User:
        if self._user == "solo":
            return Ticket(world.task.ticket)
        if self._simulator is None:
            return scripted.ScriptedUser(world)

        async def run_tool(call: ToolCall) -> ToolResult:
            return await world.user_tools.run(world.state, call.name or "", call.arguments)

        return llm.LlmUser(self._simulator, _scenario(world.task), world.user_tools.tools, run_tool)


def _scenario(task: DomainTask) -> str:
    lines = [f"You begin by saying: {task.request}"]
    lines += [f"Once that is dealt with, you say: {request}" for request in task.follow_ups]
    lines += [f"If asked about {detail.topic.replace('_', ' ')}: {detail.says}" for detail in task.details]
    return "\n".join(lines)
