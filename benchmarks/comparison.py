"""`qagent compare --html` on three precisions of 456 episodes, and on ten times as many."""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks import ledger
from benchmarks.common import Targets, timed_command
from qagent_mlflow.episode import Episode, Message, ToolCall
from tests.support.episodes import save
from tests.support.simulation import Agent, runs


def lengthened(episode: Episode, words: random.Random) -> Episode:
    """To the size of a tau2 retail episode: 26 messages and about 25 KB, in text that compresses as badly."""

    def text(size: int) -> str:
        return " ".join(f"w{words.getrandbits(10)}" for _ in range(size // 5))

    talk = [Message(role="system", content=ledger.POLICY[:7000])]
    for number in range(8):
        call = ToolCall(raw=text(60), name="read", arguments={"page": number}, result=text(1200))
        talk += [
            Message(role="user", content=text(150)),
            Message(role="assistant", content="", calls=(call,)),
        ]
        talk.append(Message(role="assistant", content=text(400)))
    return episode.model_copy(update={"messages": (*talk, *episode.messages)})


def measure(tasks: int, folder: Path) -> tuple[float, float, float]:
    words = random.Random(0)
    found = runs(tasks, 4, bf16=Agent(), gptq8=Agent(), gptq4=Agent(factors={"unknown_tool": 2.5}))
    sources = [save(folder / run.name, (lengthened(each, words) for each in run.episodes)) for run in found]
    seconds, megabytes = timed_command("compare", *sources, "--html", "report.html", cwd=folder)
    return seconds, megabytes, (folder / "report.html").stat().st_size / 1e6


def seconds_to_open(report: Path) -> float:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.locator("#rows button").first.click()
        page.locator(".side").first.wait_for()
        return time.perf_counter() - started


def main() -> int:
    targets = Targets()
    with tempfile.TemporaryDirectory() as name:
        small, large = (measure(tasks, Path(name)) for tasks in (114, 1140))
        opening = seconds_to_open(Path(name, "report.html"))
    targets.check(
        f"3 x 456 episodes: {small[0]:.1f} s (at most 10), {small[1]:.0f} MB of memory", small[0] <= 10
    )
    targets.check(
        f"reports: {small[2]:.1f} MB and {large[2]:.1f} MB (under 10)", max(small[2], large[2]) < 10
    )
    times, memory = large[0] / small[0], large[1] / small[1]
    targets.check(
        f"ten times the size: {times:.1f} times the time, {memory:.1f} the memory (at most 12)",
        max(times, memory) <= 12,
    )
    targets.check(f"from opening it to a transcript: {opening:.1f} s (at most 3)", opening <= 3)
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
