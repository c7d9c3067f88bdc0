"""Describes this machine, so that a report can tell whether two runs' speeds are comparable."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """Return the number of CPUs that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processors() -> str:
    """Return the number and the model of the CPUs that this process may use."""
    model = platform.machine()
    with suppress(OSError):
        if found := re.search(
            r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8"), re.MULTILINE
        ):
            model = " ".join(found[1].split())
    return f"{usable_cores()} x {model}"
