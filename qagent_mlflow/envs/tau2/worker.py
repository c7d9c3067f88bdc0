"""The worker process: a JSON request on each line of its input, and an answer on each line of its output."""

import json
import os
import sys
from functools import cache
from typing import Any

_NETWORK_EVENTS = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}


def refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """Block tau2's network access, since it has default models and reads API keys from the environment."""
    if event in _NETWORK_EVENTS:
        raise PermissionError("qagent gives tau2 no network")


@cache
def _bench() -> object:
    from loguru import logger

    # Before tau2 is imported, which logs every tool result.
    logger.remove()
    from qagent_mlflow.envs.tau2.bench import Bench

    return Bench()


def main() -> None:
    sys.addaudithook(refuse_network)
    answers = os.fdopen(os.dup(1), "wb")
    # What a library prints must not be taken for an answer.
    os.dup2(2, 1)
    for line in sys.stdin.buffer:
        method, arguments = json.loads(line)
        try:
            answer = {"result": getattr(_bench(), method)(**arguments)}
        except Exception as error:
            answer = {"fault": f"{type(error).__name__}: {error}"[:500]}
        try:
            answers.write(json.dumps(answer).encode() + b"\n")
            answers.flush()
        except BrokenPipeError:
            return


if __name__ == "__main__":
    main()
