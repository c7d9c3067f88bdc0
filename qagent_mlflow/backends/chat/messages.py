"""Converts turns into the message dictionaries that servers and chat templates take."""

from collections.abc import Sequence
from typing import Any

from qagent_mlflow.agent.protocols import Request, Tool, Turn
from qagent_mlflow.backends.chat.reasoning import Tags
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import Sampling

PROBE_TOOL = Tool(
    "read_barometer",
    "Read the air pressure at a weather station.",
    {"type": "object", "properties": {"station": {"type": "string"}}, "required": ["station"]},
)
PROBE_SYSTEM = "You answer briefly."
GREEDY = Sampling(temperature=0)


def probe_request(tools: tuple[Tool, ...], sampling: Sampling = GREEDY) -> Request:
    """Return a small request of the same shape as an episode's first."""
    turns = (Turn("system", PROBE_SYSTEM), Turn("user", "Say hello."))
    return Request(None, turns, tools, sampling, max_tokens=16, seed=0)


def chat_messages(
    turns: Sequence[Turn], reasoning_as: str | Tags, *, json_arguments: bool
) -> list[dict[str, Any]]:
    """Convert the turns.

    `reasoning_as` is the key for earlier reasoning, or the tags that wrap it in the text.

    Servers take a call's arguments as a JSON string, and chat templates take them as a mapping.
    """
    messages = []
    for turn in turns:
        message = turn.server_message if json_arguments else turn.chat_message(lambda arguments: arguments)
        if turn.reasoning and isinstance(reasoning_as, Tags):
            message = message | {"content": reasoning_as.replay(turn.reasoning, turn.content)}
        elif turn.reasoning and isinstance(reasoning_as, str):
            message = message | {reasoning_as: turn.reasoning}
        messages.append(message)
    return messages


def new_call_id(request: Request, position: int) -> str:
    """Return nine letters and digits, as Mistral's templates demand, and the same at every precision."""
    return content_hash([len(request.turns), position])[:9]
