"""Runs a coroutine from ordinary code, also inside a notebook."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from qagent_mlflow.io.garbage import rare_collections

T = TypeVar("T")


@rare_collections()
def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    if not _in_event_loop():
        return asyncio.run(work)
    # A notebook's loop is already running on this thread.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def _in_event_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False
