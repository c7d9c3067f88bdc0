"""The memory that the gate and a sweep's closing comparison take for two runs of 5,000 episodes of 25 KB."""

import random
import sys
import tempfile
from pathlib import Path

from benchmarks import mock
from benchmarks.common import Targets, timed_command

EPISODES = 5000
MOST_MEGABYTES = 400


def script(body: dict) -> dict:
    """Four calls and a last reply, in text that compresses badly. One episode in ten is shorter."""
    words = random.Random()
    text = " ".join(f"w{words.getrandbits(10)}" for _ in range(550))
    if (turn := mock.turn_of(body)) < 4 and words.random() > 0.025:
        return mock.call("find_order", {"customer": "Ann", "item": "lamp"}, turn) | {"content": text}
    return {"content": text}


def main() -> int:
    targets = Targets()
    with tempfile.TemporaryDirectory() as name, mock.serving(script) as first, mock.serving(script) as second:
        folder = Path(name)
        sweep = ("sweep", "--precisions", f"bf16={first},gptq4={second}", "--tasks", "qagent_tools_starter")
        sweep += ("--limit", EPISODES, "--checks", "off", "--output", "out")
        timed_command(*sweep, cwd=folder)
        size = (folder / "out/bf16/episodes.jsonl").stat().st_size / EPISODES / 1000
        # The same command again plays nothing, so it measures the sweep's own process and no child.
        commands = {"a sweep's end": (sweep, 0), "gate": (("gate", "out/bf16", "out/gptq4"), 3)}
        for title, (arguments, status) in commands.items():
            seconds, megabytes = timed_command(*arguments, cwd=folder, expect=status)
            targets.check(
                f"{title}, 2 x {EPISODES:,} episodes of {size:.0f} KB: {seconds:.0f} s, "
                f"{megabytes:.0f} MB (at most {MOST_MEGABYTES})",
                megabytes <= MOST_MEGABYTES,
            )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
