"""The worker's side: a JSON request on each line of its input, and an answer on each line of its output."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

_NETWORK_EVENTS = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}


def serve(served: Callable[[], object]) -> None:
    """Answer each request with the method of `served()` that it names, until the input ends."""
    sys.addaudithook(_refuse_network)
    answers = os.fdopen(os.dup(1), "wb")
    # What a library prints must not be taken for an answer.
    os.dup2(2, 1)
    for line in sys.stdin.buffer:
        method, arguments = json.loads(line)
        try:
            answer = {"result": getattr(served(), method)(**arguments)}
        except Exception as error:
            answer = {"fault": f"{type(error).__name__}: {error}"[:500]}
        try:
            answers.write(json.dumps(answer).encode() + b"\n")
            answers.flush()
        except BrokenPipeError:
            return


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """Block network access. tau2, for one, has default models and reads API keys from the environment."""
    if event in _NETWORK_EVENTS:
        raise PermissionError("qagent gives this process no network")
