"""Builds chat-completion requests in the form that one server accepts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from qagent_mlflow.agent.protocols import Request
from qagent_mlflow.backends.chat.fields import TOOL_FIELDS
from qagent_mlflow.backends.chat.history import HistoryForm
from qagent_mlflow.backends.chat.messages import chat_messages
from qagent_mlflow.backends.chat.reasoning import THINK, Tags, template_switches
from qagent_mlflow.backends.chat.repairs import Repair, repaired
from qagent_mlflow.manifest import Sampling

# The names of the limit on a reply's tokens. OpenAI's reasoning models take only the second.
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_NOT_IN_OPENAI_API = {"top_k", "min_p", "repetition_penalty"}
_NEUTRAL = Sampling(temperature=0).model_dump(exclude={"temperature", "thinking"})


class SamplingStyle(Enum):
    """Ways to send the sampling settings, in the order in which they are tried.

    Sending a neutral value is best, since it overrides the checkpoint's and the server's own defaults.
    """

    EVERYTHING = auto()
    # SGLang refuses a top_k of 0, and takes -1 for "off".
    TOP_K_MINUS_ONE = auto()
    OPENAI_ONLY = auto()
    # TGI refuses a top_p of 1, and turns a presence_penalty of 0 into a repetition penalty of 2.
    NO_NEUTRAL_VALUES = auto()

    def left_out(self, sampling: Sampling) -> set[str]:
        """Return the settings that are not sent. All of them are at their neutral values."""
        neutral = {name for name, value in _NEUTRAL.items() if getattr(sampling, name) == value}
        if self is SamplingStyle.OPENAI_ONLY:
            return neutral & _NOT_IN_OPENAI_API
        return neutral if self is SamplingStyle.NO_NEUTRAL_VALUES else set()

    def settings(self, sampling: Sampling) -> dict[str, Any]:
        settings = sampling.model_dump(exclude={"thinking", *self.left_out(sampling)})
        if self is SamplingStyle.TOP_K_MINUS_ONE:
            settings["top_k"] = sampling.top_k or -1
        return settings


def sent_fields(request: Request) -> dict[str, Any]:
    """Return the optional fields that a server gets. It would refuse those about tools without any tools."""
    fields = dict(request.fields)
    if not request.tools:
        for name in TOOL_FIELDS:
            fields.pop(name, None)
    if not fields.get("stream"):
        fields.pop("stream", None)
    fields.pop("stream_options", None)
    return fields


@dataclass
class RequestBuilder:
    """The probes set these fields before the first episode."""

    model: str | None
    sampling_style: SamplingStyle = SamplingStyle.EVERYTHING
    token_limit: str = TOKEN_LIMITS[0]
    # The settings that the server refuses, by their names in Sampling, and "seed".
    refused: frozenset[str] = frozenset()
    # The field that switches thinking. `reasoning_effort` can only switch it off.
    thinking_as: Literal["chat_template_kwargs", "reasoning_effort"] = "chat_template_kwargs"
    history: HistoryForm = HistoryForm.NATIVE
    repairs: list[Repair] = field(default_factory=list)
    # The message key that carries earlier reasoning back to the server, or the tags that wrap it in the text.
    reasoning_as: str | Tags = THINK
    asks_stream_usage: bool = True

    def body(self, request: Request) -> dict[str, Any]:
        turns = self.history.rewrite(repaired(request.turns, self.repairs))
        fields, settings = sent_fields(request), self.settings(request.sampling)
        body = {
            "stream": False,
            **fields,
            "model": self.model,
            "messages": chat_messages(turns, self.reasoning_as, json_arguments=True),
            self.token_limit: request.max_tokens,
            **settings,
        }
        if "seed" not in self.refused:
            body["seed"] = request.seed
        if request.tools:
            body["tools"] = [tool.schema for tool in request.tools]
        if variables := fields.get("chat_template_kwargs"):
            body["chat_template_kwargs"] = variables | settings.get("chat_template_kwargs", {})
        if body["stream"] and self.asks_stream_usage:
            body["stream_options"] = {"include_usage": True}
        return body

    def settings(self, sampling: Sampling) -> dict[str, Any]:
        """Return the fields that carry the sampling settings and the switch for thinking."""
        settings = self.sampling_style.settings(sampling)
        for name in self.refused:
            settings.pop(name, None)
        if sampling.thinking is None or "thinking" in self.refused:
            return settings
        if self.thinking_as == "reasoning_effort":
            return settings | {"reasoning_effort": "none"}
        return settings | {"chat_template_kwargs": template_switches(sampling)}

    def not_sent(self, sampling: Sampling) -> list[str]:
        return sorted(self.sampling_style.left_out(sampling) | self.refused)


def token_limit_of(body: Mapping[str, Any]) -> int:
    return next(int(body[name]) for name in TOKEN_LIMITS if name in body)
