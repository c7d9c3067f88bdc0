"""What the gateway adds to a request: the settings that it leaves out, and a repair prompt."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qagent_mlflow.backends.server.request_body import RequestBuilder
from qagent_mlflow.gateway.request import CHAT, MESSAGES, REPLY_PATHS, RESPONSES, ModelRequest
from qagent_mlflow.manifest import Sampling

# The names that each API has for the longest reply.
TOKEN_LIMITS = {
    CHAT: ("max_tokens", "max_completion_tokens"),
    RESPONSES: ("max_output_tokens",),
    MESSAGES: ("max_tokens",),
}
# OpenAI's, for an engine that has no defaults of its own.
_API_DEFAULTS = Sampling(temperature=1)
_ONLY_IN_CHAT = ("presence_penalty", "frequency_penalty", "reasoning_effort")


@dataclass(frozen=True)
class Prompting:
    # Some or all of the fields of Sampling. The engine's own defaults apply to the rest.
    sampling: Mapping[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None
    repair_prompt: str | None = None

    @property
    def full_sampling(self) -> Sampling:
        return _API_DEFAULTS.model_copy(update=self.sampling)

    def fields(self, path: str, server: RequestBuilder) -> dict[str, Any]:
        """Return the settings as the fields of a request, in the form that the server accepts."""
        found: dict[str, Any] = {}
        settings = server.settings(self.full_sampling) if self.sampling else {}
        for name, value in settings.items():
            # The switch for thinking has other names in a request than in Sampling.
            is_chosen = name in self.sampling or name not in Sampling.model_fields
            if is_chosen and (path == CHAT or name not in _ONLY_IN_CHAT):
                found[name] = value
        if self.max_tokens:
            found[server.token_limit if path == CHAT else TOKEN_LIMITS[path][0]] = self.max_tokens
        return found

    def body(self, request: ModelRequest, server: RequestBuilder) -> dict[str, Any]:
        """Return a copy of the request's body with the additions. What the request sets stays as it is."""
        body, path = dict(request.body), request.path
        if path not in REPLY_PATHS:
            return body
        additions = self.fields(path, server)
        if any(body.get(name) is not None for name in TOKEN_LIMITS[path]):
            for name in TOKEN_LIMITS[path]:
                additions.pop(name, None)
        for name, value in additions.items():
            if body.get(name) is None:
                body[name] = value
            elif isinstance(value, dict) and isinstance(body[name], dict):
                body[name] = value | body[name]
        if self.repair_prompt:
            body |= _with_repair_prompt(body, path, self.repair_prompt)
        return body


def _with_repair_prompt(body: Mapping[str, Any], path: str, prompt: str) -> dict[str, Any]:
    """Return the field that holds the system prompt, with `prompt` at the end of that."""
    if path == MESSAGES:
        return {"system": _appended(body.get("system"), prompt, "text")}
    name, part_type = ("messages", "text") if path == CHAT else ("input", "input_text")
    messages = body.get(name)
    if isinstance(messages, list):
        count = 0
        while count < len(messages) and _is_system(messages[count]):
            count += 1
        if count:
            last = messages[count - 1]
            extended = last | {"content": _appended(last.get("content"), prompt, part_type)}
            return {name: [*messages[: count - 1], extended, *messages[count:]]}
        if path == CHAT:
            return {name: [{"role": "system", "content": prompt}, *messages]}
    return {} if path == CHAT else {"instructions": _appended(body.get("instructions"), prompt, part_type)}


def _is_system(message: object) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def _appended(content: object, text: str, part_type: str) -> object:
    if not content:
        return text
    if isinstance(content, list):
        return [*content, {"type": part_type, "text": f"\n\n{text}"}]
    return f"{content}\n\n{text}"
