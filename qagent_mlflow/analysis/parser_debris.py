"""Recognises a tool's name in which a parser has left a part of the model's call format."""

import re

from qagent_mlflow.episode import Channel

DEBRIS = "a parser's debris in the tool's name"
_MARKERS = re.compile(
    r"""
      <[|\uff5c]                  # A special token, such as <|channel|>
    | </?[\w-]+[=>]              # A tag, such as </tool_call> or <function=
    | \[[A-Z_]+\]                # Mistral's [TOOL_CALLS] and [ARGS]
    | ^(?:to=)?functions\.       # The namespace, channel and content type of a gpt-oss call
    | commentary\b | \sjson$
    """,
    re.VERBOSE,
)


def has_debris(channel: Channel | None, tool: str | None) -> bool:
    return channel is Channel.UNKNOWN_TOOL and bool(_MARKERS.search(tool or ""))
