"""What the agent loop needs from a model, an environment and a suite."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol, runtime_checkable

from qagent_mlflow.config.options import DEFAULT_CONCURRENCY, AgentOptions
from qagent_mlflow.episode import (
    Channel,
    Failure,
    Message,
    ProgramRun,
    Rejection,
    SuiteKind,
    Termination,
    ToolCall,
    Verdict,
)
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import Engine, Sampling, Weights

_JSON = json.JSONEncoder(ensure_ascii=False)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    # Whether the server must make the arguments fit `parameters`. None if the request does not say.
    strict: bool | None = None

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The tool as chat APIs and chat templates take it."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        strict = {} if self.strict is None else {"strict": self.strict}
        return {"type": "function", "function": function | strict}


@dataclass(frozen=True)
class Turn:
    """One message as the model is to see it. `calls` are native ones; `call_id` marks their results."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    reasoning: str | None = None
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None

    @cached_property
    def server_message(self) -> dict[str, Any]:
        """The turn as servers take it. It is kept, because every later request repeats the turn."""
        return self.chat_message(_JSON.encode)

    def chat_message(self, write_arguments: Callable[[Any], object]) -> dict[str, Any]:
        """Return the turn in the form of the chat APIs, without its reasoning."""
        message: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.call_id:
            message["tool_call_id"] = self.call_id
        for call in self.calls:
            function = {"name": call.name, "arguments": write_arguments(call.arguments)}
            message.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function}
            )
        return message


@dataclass(frozen=True)
class Request:
    # Requests with the same value continue one conversation, whose cache a model may keep.
    conversation: object
    turns: tuple[Turn, ...]
    tools: tuple[Tool, ...]
    sampling: Sampling
    max_tokens: int
    seed: int
    # Further Chat Completions fields, such as stream or tool_choice, which are sent as they are.
    fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Overflow:
    """The conversation does not fit in the model's context."""


class Model(Protocol):
    def connect(self, options: AgentOptions) -> AbstractAsyncContextManager[Engine]:
        """Prepare the model and check that it answers. The context manager gives the manifest's Engine."""

    async def reply(self, request: Request) -> Message | Overflow:
        """Return the assistant's next message, with reasoning and native calls apart.

        May raise SetupFault.
        """

    def forget(self, conversation: object) -> None:
        """Free whatever is kept for a conversation that has ended."""


@runtime_checkable
class Cached(Protocol):
    """A model that can report the hits of its prefix cache."""

    async def cache_use(self) -> tuple[int, int]:
        """Return the prompt tokens that were found in the cache, and that were looked up, since `connect`."""


@dataclass(frozen=True)
class MemoryUse:
    # `process` is the peak resident memory of a server on a CPU, with its KV cache and buffers.
    # `gpu_weights` is what the weights took on the GPU, for an engine that fills the rest with its cache.
    kind: Literal["process", "gpu_weights"]
    bytes: int


@runtime_checkable
class ReportsMemory(Protocol):
    """A model that may know how much memory its server has used."""

    def memory_use(self) -> MemoryUse | None: ...


@dataclass(frozen=True)
class ToolResult:
    result: str
    error: Channel | None = None
    run: ProgramRun | None = None
    # The agent has ended the conversation, as by a transfer to a person.
    ends: bool = False


@dataclass(frozen=True)
class Score:
    reward: float
    verdict: Verdict | None = None
    program: str | None = None
    first_verdict: Verdict | None = None
    asked_to_submit: bool | None = None
    submitted: bool | None = None
    # From the team's scorers.
    scores: Mapping[str, float] = field(default_factory=dict)
    # For a tool suite: how the final state and the facts told differ from the goal. None if it cannot tell.
    failure: Failure | None = None
    # For a coding suite: the hidden test, or the compiler's message, that rejected the program.
    rejection: Rejection | None = None


@dataclass(frozen=True)
class Reaction:
    """What follows a reply with no call in it: the user's message, the episode's end, or both."""

    message: Message | None = None
    ending: Termination | None = None


class Environment(Protocol):
    """The state and tools of one episode. It is used once. Any method may raise SetupFault."""

    async def start(self, task: "Task") -> Message:
        """Return the user's first message."""
        return Message(role="user", content=task.prompt)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a call. Under the usual LoopRules, it names one of the agent's tools and fits its schema."""

    def holds_answer(self, text: str) -> bool:
        """Return whether a reply that was cut off still holds a usable answer."""
        return False

    async def respond(self, text: str) -> Reaction:
        return Reaction(ending=Termination.AGENT_STOP)

    async def score(self, messages: Sequence[Message]) -> Score:
        """Score the episode, however it ended. The reward counts only if the agent or the user ended it."""


@runtime_checkable
class OffersTools(Protocol):
    """An environment whose tools depend on its task or its turn. They replace the tools of the briefing."""

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The tools for the next request. It is the same object for as long as they do not change."""


@dataclass(frozen=True)
class LoopRules:
    """Where a suite departs from the loop's usual rules, to play a benchmark as its makers do."""

    # If False, the environment gets every well-formed call, and itself refuses a wrong name or argument.
    checks_calls: bool = True
    # If False, the environment responds to an empty reply as to any other.
    empty_reply_ends_episode: bool = True
    # The most replies in a row that may hold calls. One more ends the episode as `max_turns`.
    max_steps: int | None = None


@dataclass(frozen=True)
class Briefing:
    """What the agent is told before any task. The examples are shown in the prompted format only."""

    system: str
    tools: tuple[Tool, ...]
    examples: tuple[Message, ...] = ()
    user_tools: frozenset[str] = frozenset()
    rules: LoopRules = LoopRules()
    # The `fields` of every request.
    request_fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    id: str
    prompt: str
    # JSON that the environment is built from. The agent never sees it.
    content: Mapping[str, Any]
    labels: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def hash(self) -> str:
        return content_hash({"prompt": self.prompt, "content": self.content})


class Suite(Protocol):
    """A set of tasks with their environments. Its constructor takes the run's AgentOptions.

    `max_turns` should leave room to spend the default error budget.
    """

    kind: SuiteKind
    briefing: Briefing
    max_turns: int
    max_tokens: int
    user_simulator: str | None = None

    @property
    def default_tasks(self) -> int: ...

    @property
    def available_tasks(self) -> int | None:
        """How many tasks the suite has in all. None if it generates them without end."""
        return None

    def connect(self) -> AbstractAsyncContextManager[None]:
        """Connect to a simulated user's or a judge's model for the whole run.

        Raises InputError if that is down.
        """
        return nullcontext()

    def tasks(self, seed: int, count: int) -> list[Task]:
        """Return the first `count` tasks for a seed, or all if there are fewer. A larger count only appends.

        Raises InputError if any of them could not be played.
        """

    def environment(self, task: Task) -> Environment: ...

    def describe(self) -> dict[str, str]:
        """Return facts about the environment for the manifest. Raises InputError if it cannot run here."""
        return {}


@runtime_checkable
class SkipsTasks(Protocol):
    """A suite that leaves out the tasks that it cannot score."""

    # The reason for each task that `tasks` has left out, by the task's id.
    skipped: dict[str, str]


@runtime_checkable
class DownloadsData(Protocol):
    """A suite that downloads its data on first use, unless --data names it."""

    def published_tasks(self, limit: int | None) -> int | None:
        """Return how many tasks would run, if that is known without a download."""


@runtime_checkable
class ImportsModules(Protocol):
    """A suite whose behaviour depends on a team's own code."""

    # The hash or the version of each module that it imports, by name.
    modules: dict[str, str]


@dataclass(frozen=True)
class ModelUnderTest:
    """A started model, with the weights that the manifest records and its default concurrency."""

    model: Model
    weights: Weights
    concurrency: int = DEFAULT_CONCURRENCY
