"""How qagent calls the store: how long it waits, when it tries again, and what it says when that fails.

Every function of this package that reaches the store has one of the two decorators here. MLflow's own retries
take minutes for each call, so they are off. Once a call has found the store down, later ones get one brief
try, so that a command ends within 30 seconds.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

import mlflow
from mlflow.exceptions import MlflowException
from requests import RequestException

from qagent_mlflow.errors import QagentError, RunError, StoreOutage, UnusableStore, causes_of
from qagent_mlflow.io.environment import environment_variables
from qagent_mlflow.io.redact import redact
from qagent_mlflow.io.writing import DISK_FULL, full_disk_error

P = ParamSpec("P")
T = TypeVar("T")

_RETRIES, _TIMEOUT = "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_TIMEOUT"
# Lists the variables that qagent has set, which a child process could not tell from the user's otherwise.
_OUR_VARIABLES = "QAGENT_MLFLOW_LIMITS"
_CALL_SECONDS, _TRANSFER_SECONDS, _SECONDS_WHEN_DOWN = 20, 600, 2
# The pauses between tries. Before a run is open, the likeliest cause is a mistyped address.
_PAUSES, _PAUSES_BEFORE_WORK = (1, 2, 4, 8), (1, 2)
_PATIENCE_SECONDS = 16
_REFUSALS = ("PERMISSION_DENIED", "UNAUTHENTICATED")
_LONGEST_CAUSE = 400

_is_down = threading.Event()
_is_within_call = ContextVar("is_within_call", default=False)


def store_call(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function that reaches the store. It must be safe to repeat, and it raises StoreError."""
    return _guarded(function, _CALL_SECONDS)


def store_transfer(function: Callable[P, T]) -> Callable[P, T]:
    """The same for one that moves files, whose answer can take minutes."""
    return _guarded(function, _TRANSFER_SECONDS)


def note_outage() -> None:
    """Record that another thread has found the store down."""
    _is_down.set()


def seconds_to_wait(usual: int) -> int:
    return _SECONDS_WHEN_DOWN if _is_down.is_set() else usual


def request_limits(seconds: int = _TRANSFER_SECONDS) -> AbstractContextManager[None]:
    """Set MLflow's limits for a block, except those that the user has set."""
    limits = {
        _RETRIES: "0",
        _TIMEOUT: str(seconds_to_wait(seconds)),
        "MLFLOW_ASYNC_TRACE_LOGGING_RETRY_TIMEOUT": "5",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    }
    ours = {name: value for name, value in limits.items() if not _is_set_by_user(name)}
    return environment_variables(ours | {_OUR_VARIABLES: " ".join(ours)})


def _is_set_by_user(name: str) -> bool:
    return name in os.environ and name not in os.environ.get(_OUR_VARIABLES, "").split()


def is_outage(error: BaseException) -> bool:
    """Return whether a server did not answer, or answered that it cannot work just now."""
    for cause in causes_of(error):
        if isinstance(cause, RequestException):
            return cause.response is None or cause.response.status_code >= 500
    return False


def _guarded(function: Callable[P, T], seconds: int) -> Callable[P, T]:
    @wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
        if _is_within_call.get():
            return function(*arguments, **keywords)
        token = _is_within_call.set(True)
        try:
            with request_limits(seconds):
                return _with_retries(lambda: function(*arguments, **keywords))
        finally:
            _is_within_call.reset(token)

    return guarded


def _with_retries(call: Callable[[], T]) -> T:
    pauses = list(_PAUSES if mlflow.active_run() else _PAUSES_BEFORE_WORK)
    if _is_down.is_set() or _is_set_by_user(_RETRIES):
        pauses = []
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            result = call()
        except QagentError:
            raise
        # Each store has errors of its own, such as SQLAlchemy's or a cloud SDK's.
        except Exception as error:
            if not is_outage(error):
                raise _explained(error) from None
            if not pauses or time.monotonic() + pauses[0] > deadline:
                note_outage()
                raise _explained(error) from None
            time.sleep(pauses.pop(0))
        else:
            _is_down.clear()
            return result


def _explained(error: Exception) -> QagentError:
    store = redact(mlflow.get_tracking_uri())
    for cause in causes_of(error):
        if isinstance(cause, OSError) and cause.errno in DISK_FULL:
            return full_disk_error(cause.filename2 or cause.filename or "a file for MLflow", cause)
    if "database or disk is full" in str(error):
        return RunError(f"The disk that holds {store} is full. Make room, and run the same command again.")
    if is_outage(error):
        # The layers above the first cause only repeat it, each with the whole URL.
        text = str(causes_of(error)[-1])
    else:
        text = error.message if isinstance(error, MlflowException) else str(error)
    failed = (
        f"The MLflow store at {store} failed: {redact(' '.join(text.split()))[:_LONGEST_CAUSE].rstrip('.')}."
    )
    if mlflow.active_run() and getattr(error, "error_code", None) not in _REFUSALS:
        return StoreOutage(f"{failed} Finished episodes are saved. Run the same command again once it works.")
    return UnusableStore(f"{failed} Check MLFLOW_TRACKING_URI, and that you may write to it.")
