"""What an environment asks of a user."""

from typing import Protocol

from qagent_mlflow.agent.protocols import Reaction
from qagent_mlflow.episode import Channel, Message, Termination, ToolCall


class User(Protocol):
    """One episode's user. Their tool calls are stored on their messages, and the agent never sees them."""

    async def start(self) -> Message: ...

    async def respond(self, text: str) -> Reaction: ...


class Ticket:
    """The stand-in for a user in solo mode.

    The agent gets a ticket, and its first reply without a call closes it.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    async def start(self) -> Message:
        return Message(role="user", content=self._text)

    async def respond(self, text: str) -> Reaction:
        return Reaction(ending=Termination.AGENT_STOP)


SOLO_INSTRUCTIONS = (
    "You are working alone on a ticket, and the customer cannot answer. Take what the ticket asks for as "
    "confirmed, and use the customer's own tools yourself. When you have finished, reply without a tool "
    "call, with everything that the customer should be told."
)


def users_call(call: ToolCall, result: str, *, failed: bool) -> ToolCall:
    """Return a call that the user made, as it is stored. However it failed, it is not the agent's error."""
    return call.model_copy(update={"result": result, "error": Channel.USER_SIDE if failed else None})
