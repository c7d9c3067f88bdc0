"""qagent's tokens a second on a real llama-server, beside a bare client that sends the same requests.

    python -m benchmarks.llamacpp [MODEL.gguf]

Without a file it uses the tests' one-layer model, whose replies take so little work that the client's share
of the time is far larger than with a real one.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp

from benchmarks.common import Targets
from qagent_mlflow import load_config
from qagent_mlflow.agent.journal import open_journal
from qagent_mlflow.harness.evaluate import run_suites
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.plan.arms import plan_evaluation
from tests.support.gguf_models import write_gguf

REAL_TASKS, TINY_TASKS = 16, 400
# One round takes a few seconds on the one-layer model, and varies by a tenth.
ROUNDS = 5


def through_qagent(arm, folder: Path) -> tuple[float, list[list[dict]]]:
    """Return the tokens a second that the manifest records, and each conversation's requests."""
    conversations = defaultdict(list)
    with arm.backend.start(arm, folder) as tested, open_journal(folder) as journal:
        reply = tested.model.reply

        async def recording(request):
            conversations[request.conversation].append(tested.model.requests.body(request))
            return await reply(request)

        tested.model.reply = recording
        run_suites(tested, arm.settings, journal)
    serving = read_manifest(folder / "manifest.json").serving
    return serving.completion_tokens / serving.seconds, list(conversations.values())


async def bare(url: str, conversations: list[list[dict]], clients: int) -> float:
    waiting, tokens = iter(conversations), 0

    async def client(session: aiohttp.ClientSession) -> None:
        nonlocal tokens
        for requests in waiting:
            for body in requests:
                async with session.post(f"{url}/chat/completions", json=body) as response:
                    answer = await response.json()
                tokens += answer.get("usage", {}).get("completion_tokens", 0)

    async with aiohttp.ClientSession() as session:
        started = time.perf_counter()
        await asyncio.gather(*(client(session) for _ in range(clients)))
    return tokens / (time.perf_counter() - started)


def main(model: str | None = None) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file, tasks = (model, REAL_TASKS) if model else (write_gguf(folder / "tiny.gguf"), TINY_TASKS)
        # Threads that wait for each other would be most of the one-layer model's time.
        engine = {"args": "" if model else "--threads 1"}
        config = load_config(model=str(file), tasks="qagent_tools_starter", limit=tasks, llamacpp=engine)
        [arm] = plan_evaluation(config, None).arms
        rounds = []
        for number in range(ROUNDS):
            rate, conversations = through_qagent(arm, folder / f"run-{number}")
            # A new server, so that the bare client does not find the prompts in the cache.
            with arm.backend.start(arm, folder / f"bare-{number}") as tested:
                url = tested.model.endpoint.url
                rounds.append((rate, asyncio.run(bare(url, conversations, tested.concurrency))))
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    targets = Targets()
    targets.check(
        f"llama-server with {tested.concurrency} slots: {ours:.1f} output tokens a second, "
        f"{ours / theirs:.1%} of a bare client's {theirs:.1f} (at least 90%)",
        ours >= 0.9 * theirs,
    )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
