"""What defines a tool domain."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qagent_mlflow.envs.domain.task import DomainTask, Step
from qagent_mlflow.envs.toolbox import ToolSource
from qagent_mlflow.episode import Message

# JSON: tables by name. Tools take it as their first argument and change it in place.
State = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Domain:
    name: str
    policy: str
    # Typed functions, which may be async, and SchemaTools.
    tools: Sequence[ToolSource]
    # A task file, or a function from a seed to tasks, which may go on without end.
    tasks: Path | Callable[[int], Iterable[DomainTask]]
    # How many of a generator's tasks run when no limit is given.
    default_tasks: int = 500
    # The database of tasks that bring none.
    state: Mapping[str, Any] = field(default_factory=dict)
    # What of a final state must equal the reference's. It should ignore the order of equivalent steps.
    outcome: Callable[[State], object] = lambda state: state
    # Tools after which the conversation is over, such as a transfer to a person.
    ending_tools: frozenset[str] = frozenset()
    max_turns: int = 60
    # Seconds that one tool call may take. None means no limit.
    tool_timeout: float | None = 30
    # A worked conversation with a user. Only the prompted format shows it. A task file can hold it instead.
    example: tuple[Message, ...] = ()

    # Tools that only the user has. Each returns what the user then sees, as a sentence.
    user_tools: Sequence[ToolSource] = ()
    # For the scripted user: the user's tools that an agent's message asks them to use, in order.
    instructions_in: Callable[[str, State], Sequence[Step]] = lambda text, state: ()
    # For the scripted user: a sentence for each step that may be asked for and that `instructions_in` omits.
    unclear_steps: Callable[[str, State], Sequence[str]] = lambda text, state: ()
    # For the scripted user: what they can see is still wrong, as a sentence, or None if nothing is.
    complaint: Callable[[DomainTask, State], str | None] = lambda task, state: None
