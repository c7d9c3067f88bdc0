"""Runs the judge beside the event loop, so that the model goes on meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from qagent_mlflow.agent.hardware import usable_cores

T = TypeVar("T")

# No more programs at once than cores, so that none runs into its wall-clock limit by waiting for one.
# The cap is for memory: each may take a gigabyte.
_WORKERS = ThreadPoolExecutor(min(usable_cores(), 16), "judge")


async def in_worker(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_WORKERS, work)
