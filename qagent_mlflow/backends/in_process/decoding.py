"""The protocol between an in-process model and the engine that generates its tokens."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from qagent_mlflow.agent.protocols import Request


@dataclass(eq=False)
class Generation:
    """A reply that is being generated. `tokens` never includes the token that ended it."""

    request: Request
    prompt: list[int]
    tokens: list[int] = field(default_factory=list)
    stopped: bool = False
    # The engine's random state, which is each reply's own so that its batch cannot change it.
    random: Any = None

    @property
    def done(self) -> bool:
        return self.stopped or len(self.tokens) >= self.request.max_tokens


class Decoder(Protocol):
    def running(self) -> AbstractContextManager[dict[str, Any]]:
        """Prepare the engine for a run. The context manager gives the Engine fields that describe it."""

    def step(self, generations: Sequence[Generation], ended: Sequence[object]) -> None:
        """Advance some of the unfinished generations. `ended` lists conversations whose cache may go."""
