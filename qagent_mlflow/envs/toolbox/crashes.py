"""Decides whether a team's tool failed, and whether the call's arguments or the set-up made it fail."""

import asyncio
import json
import re
from dataclasses import replace

from qagent_mlflow.agent.protocols import ToolResult
from qagent_mlflow.episode import Channel
from qagent_mlflow.errors import SetupFault, causes_of
from qagent_mlflow.io.redact import redact

_NEVER_THE_CALLS = (
    ConnectionError,
    TimeoutError,
    ImportError,
    NameError,
    MemoryError,
    SystemExit,
    asyncio.CancelledError,
)
# Clients of databases and services have classes of their own for an outage.
_OUTAGE_CLASS = re.compile(r"Connect|Timeout|Unavailable|InterfaceError")
# These mean an outage too, unless they are about something that the call named, such as a file or a table.
_AMBIGUOUS_CLASS = re.compile(r"^(OSError|OperationalError)$")
_BAD_REQUEST_STATUSES = (400, 404, 405, 409, 410, 413, 422)
_LONGEST_MESSAGE = 300
# An object with other keys is a record that may well describe an error of something else.
_KEYS_OF_AN_ERROR = {"error", "message", "code", "detail", "details", "ok", "success"}


class ToolCrash(SetupFault):
    """A tool raised an exception that is not one of its refusals."""

    def __init__(self, tool: str, arguments: object, error: BaseException) -> None:
        super().__init__(f"the tool {tool} crashed with {type(error).__name__}: {error}")
        self._argument_words = _words(json.dumps(arguments, ensure_ascii=False))
        self._error = error

    def as_failed_call(self) -> ToolResult | None:
        """Return the error that the agent sees, or None if no arguments could have caused the crash."""
        if any(map(self._is_outage, causes_of(self._error))):
            return None
        is_missing = isinstance(self._error, KeyError | FileNotFoundError) and self._names_argument(
            self._error
        )
        if is_missing or _http_status(self._error) == 404:
            channel = Channel.ENTITY_NOT_FOUND
        else:
            channel = Channel.OTHER
        message = redact(f"{type(self._error).__name__}: {self._error}")[:_LONGEST_MESSAGE]
        return ToolResult(f"Error: {message}", channel)

    def _is_outage(self, error: BaseException) -> bool:
        if status := _http_status(error):
            return status not in _BAD_REQUEST_STATUSES
        classes = [kind.__name__ for kind in type(error).__mro__]
        if isinstance(error, _NEVER_THE_CALLS) or any(map(_OUTAGE_CLASS.search, classes)):
            return True
        return any(map(_AMBIGUOUS_CLASS.match, classes)) and not self._names_argument(error)

    def _names_argument(self, error: BaseException) -> bool:
        """Return whether what the error quotes, or else its last word, is in the call's arguments."""
        text = str(error)
        quoted = re.findall(r"""['"]([^'"]+)['"]""", text) or [text]
        return any(last in self._argument_words for part in quoted for last in _words(part)[-1:])


def with_reported_error(result: ToolResult) -> ToolResult:
    """Mark the call as failed if the tool returned an error, where it could have raised one."""
    if result.error or not _reports_error(result.result):
        return result
    return replace(result, error=Channel.OTHER)


def _reports_error(text: str) -> bool:
    # Few results have the word, and parsing the others would slow every turn.
    if "error" not in text.lower():
        return False
    try:
        value = json.loads(text)
    except ValueError:
        return text.startswith("Error:")
    if not isinstance(value, dict):
        return False
    # MCP's results have isError.
    return value.get("isError") is True or (bool(value.get("error")) and value.keys() <= _KEYS_OF_AN_ERROR)


def _http_status(error: BaseException) -> int | None:
    """requests and httpx keep the status on the response.

    urllib, aiohttp and most SDKs keep it on the error.
    """
    holder = getattr(error, "response", error)
    status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
    return status if isinstance(status, int) else None


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
