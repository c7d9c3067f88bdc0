"""The address and credentials of an OpenAI-compatible server."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_address
from ssl import SSLContext
from urllib.parse import urlsplit

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.redact import redact

KEY_VARIABLES = ("QAGENT_API_KEY", "OPENAI_API_KEY")
FIRST_BACKOFF_SECONDS = 0.5


def base_url(url: str) -> str:
    """Return the URL up to and including /v1, however much of the path the user gave."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{redact(url)!r} is not a URL. Give one like http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise InputError(
            f"The URL of {parts.hostname} holds a login or a query, which would be logged with the run. "
            f"Remove it, and put the key in {KEY_VARIABLES[0]}."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"


def key_headers(variables: Sequence[str] = KEY_VARIABLES) -> dict[str, str]:
    key = next((value for name in variables if (value := os.environ.get(name, "").strip())), None)
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(
            f"The API key holds a line break or a character that is not printable ASCII. Set {variables[0]} "
            "again."
        )
    return {"Authorization": f"Bearer {key}"} if key else {}


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tls: SSLContext | bool = True
    key_variable: str = KEY_VARIABLES[0]
    # Awaited, one call at a time, when the server answers nothing any more. It brings a server up and
    # returns its URL, and the waiting requests are sent there. None, or an error, gives up.
    recover: Callable[[], Awaitable[str | None]] | None = field(default=None, repr=False)

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @cached_property
    def secrets(self) -> list[str]:
        return [value.split()[-1] for value in self.headers.values() if value.strip()]

    def masked(self, text: str) -> str:
        return redact(text, *self.secrets)
