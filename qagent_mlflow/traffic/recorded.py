"""Requests and responses that pass through a gateway, read by the code that reads logs.

They may follow Chat Completions, Responses or Anthropic's API. Nothing is skipped here: an image or a
provider's own item becomes a mark such as "[image]", and a result without its call becomes a user's turn.
"""

from typing import Any

from qagent_mlflow.traffic.conversation import Function, Turn
from qagent_mlflow.traffic.messages import Transcript
from qagent_mlflow.traffic.replies import read_response
from qagent_mlflow.traffic.requests import request_messages
from qagent_mlflow.traffic.tool_schemas import read_tools


def read_history(request: dict[str, Any]) -> tuple[str, list[Turn], list[Function]]:
    """Return a request's system prompt, all its turns and its tools. A result is on its call."""
    if isinstance(request.get("input"), str):
        # The text is the user's own, even if it looks like JSON or like a logger's placeholder.
        request = request | {"input": [{"role": "user", "content": request["input"]}]}
    transcript = Transcript(request_messages(request))
    return transcript.system, transcript.turns, read_tools(request.get("tools") or request.get("functions"))


def read_reply(response: dict[str, Any]) -> Turn:
    """Raises Unusable if the response is an error."""
    return Transcript(read_response(response)[0]).turns[-1]
