"""The memory and the CPU time that sampling 500 conversations from a log of 1 GB takes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from benchmarks.common import Targets
from tests.support.traffic import TOOLS, assistant, chat, pairs, user

MOST_MEGABYTES = 500
# Of the CPU time for a byte of the whole log, over that for a byte of a quarter of it.
MOST_GROWTH = 1.3


def requests() -> Iterator[dict]:
    """Request and response pairs of about 3 KB, with the requests of 50 conversations interleaved."""
    for start in count(step=50):
        chats = [
            pairs(chat(number, "lamp with a long description " * 25)) for number in range(start, start + 50)
        ]
        yield from (each for step in zip(*chats, strict=True) for each in step)


def short_transcripts() -> Iterator[dict]:
    """Conversations of about 500 bytes, which is the most records that a gigabyte can hold."""
    for number in count():
        call = assistant(None, ("find_order", {"order_id": f"W{number}"}))
        yield {"messages": [user(f"Where is order W{number}?"), call], "tools": TOOLS[:1]}


def write(path: Path, records: Iterator[dict], size: int, *, as_array: bool) -> None:
    with path.open("w") as file:
        written = file.write("[" * as_array + json.dumps(next(records)))
        while written < size:
            written += file.write(("," if as_array else "\n") + json.dumps(next(records)))
        file.write("]" * as_array)


def sampled(path: Path) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a sweep's dry run, which reads and samples the traffic."""
    command = [sys.executable, "-m", "qagent_mlflow", "sweep", "--dry-run", "--tasks", "qagent_replay"]
    command += ["--precisions", "bf16=http://127.0.0.1:9/v1", "--traffic", str(path)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    size = parser.parse_args().megabytes * 10**6
    logs: dict[str, tuple[Callable[[], Iterator[dict]], bool]] = {
        "Pairs as JSON Lines": (requests, False),
        "Short transcripts in one JSON array": (short_transcripts, True),
    }
    targets = Targets()
    for name, (records, as_array) in logs.items():
        with tempfile.TemporaryDirectory() as folder:
            path, found = Path(folder, "traffic.json"), []
            for part in (size // 4, size):
                write(path, records(), part, as_array=as_array)
                found.append(sampled(path))
        (quarter, _), (seconds, megabytes) = found
        targets.check(
            f"{name}, {size / 1e9:g} GB: {megabytes:.0f} MB (at most {MOST_MEGABYTES}), {seconds:.0f} CPU "
            f"seconds, {seconds / quarter:.1f} times a quarter's (at most {4 * MOST_GROWTH:g})",
            megabytes <= MOST_MEGABYTES and seconds <= 4 * MOST_GROWTH * quarter,
        )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
