"""A problem as it is chosen and posed, before any of its test data is touched."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from qagent_mlflow.errors import InputError

Language = Literal["cpp", "python"]

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Entry:
    id: str
    prompt: str
    difficulty: str | None
    source: str | None
    folder: Path


def task_id(given: str) -> str:
    """Return a problem's id.

    OJBench's rows give a NOI problem a bare number, and its folders call it loj-N.
    """
    return f"loj-{given}" if re.fullmatch(r"[0-9]+", given) else given


def read_usable(
    read: Callable[[T], R], items: Mapping[str, T], skipped: dict[str, str] | None
) -> dict[str, R]:
    """Read each item, by its problem's id.

    A problem that raises InputError is left out and added to `skipped`. If that is None, it is an error.
    """
    results, faults = {}, {}
    for name, item in items.items():
        try:
            results[name] = read(item)
        except InputError as error:
            faults[name] = str(error)
    if skipped is None and faults:
        raise none_usable(faults)
    for name, reason in faults.items():
        if skipped is not None and name not in skipped:
            logging.getLogger(__name__).warning("Skipping %s, which cannot be judged: %s", name, reason)
            skipped[name] = reason
    return results


def none_usable(skipped: Mapping[str, str]) -> InputError:
    """Return an error that names every broken problem, so that repairing ten does not take ten runs."""
    if len(skipped) == 1:
        return InputError(*skipped.values())
    return InputError("\n- ".join([f"{len(skipped)} problems cannot be used:", *skipped.values()]))
