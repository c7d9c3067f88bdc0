"""The program of tau2's worker process."""

from functools import cache

from qagent_mlflow.envs.worker.server import serve


@cache
def _bench() -> object:
    from loguru import logger

    # Before tau2 is imported, which logs every tool result.
    logger.remove()
    from qagent_mlflow.envs.tau2.bench import Bench

    return Bench()


if __name__ == "__main__":
    serve(_bench)
