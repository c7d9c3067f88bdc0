"""What the agent is told. The policy and the tools are tau2's, and the words around them are ours."""

from collections.abc import Mapping, Sequence
from typing import Any

from qagent_mlflow.agent.protocols import Briefing, Tool
from qagent_mlflow.envs.users.user import SOLO_INSTRUCTIONS

DONE = Tool(
    "done",
    "Close the ticket, once it is resolved.",
    {"type": "object", "properties": {}, "additionalProperties": False},
)

_ROLE = "You work in customer support, and you keep to the policy below."
_WITH_USER = "Each of your replies is either a message to the customer or a tool call, never both."
_UNTIL_DONE = (
    "You are working alone on a ticket, and nobody reads your messages, so reply only with tool calls. "
    f"When the ticket is resolved, call `{DONE.name}` by itself."
)
_SCENARIO_TICKET = (
    'A customer left these notes on what they want and would answer. In them, "you" is the customer.\n\n'
)
# The policy tells the agent to ask who is calling and to wait for a yes. Unless this is said after the policy
# and after the ticket, a small model obeys the policy, and its question ends the episode.
_NOBODY_TO_ASK = (
    "The customer has left, so do not ask them anything. Where the policy says to ask, take the answer from "
    "their notes, and go on with your tools."
)


def tools_of(functions: Sequence[Mapping[str, Any]]) -> tuple[Tool, ...]:
    return tuple(
        Tool(each["name"], each["description"], each["parameters"] | {"additionalProperties": False})
        for each in functions
    )


def with_user(policy: str, tools: tuple[Tool, ...], user_tools: tuple[Tool, ...]) -> Briefing:
    return Briefing(_system(_WITH_USER, policy), tools, user_tools=frozenset(t.name for t in user_tools))


def until_done(policy: str, tools: tuple[Tool, ...]) -> Briefing:
    """Return the briefing for tau2's own solo mode."""
    return Briefing(_system(_UNTIL_DONE, policy), (*tools, DONE))


def until_reply(policy: str, tools: tuple[Tool, ...]) -> Briefing:
    """Return the briefing for our solo mode, whose last reply holds the facts for the customer."""
    return Briefing(f"{_system(SOLO_INSTRUCTIONS, policy)}\n\n{_NOBODY_TO_ASK}", tools)


def ticket_from(scenario: str) -> str:
    return f"{_SCENARIO_TICKET}{scenario}\n\n{_NOBODY_TO_ASK}"


def _system(instructions: str, policy: str) -> str:
    return f"{_ROLE} {instructions}\n\n<policy>\n{policy}\n</policy>"
