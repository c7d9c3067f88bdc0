"""--concurrency auto beside the best fixed value, on mock servers with 8, 64 and 256 slots."""

import asyncio
import sys

import aiohttp

from benchmarks import mock
from benchmarks.common import Targets, play

MEDIAN_SECONDS, TURNS = 0.25, 4
# Each slot serves this many episodes, so a run takes about a minute and a half.
EPISODES_PER_SLOT = 50
TASKS = 200


def script(body: dict) -> dict:
    turn = mock.turn_of(body)
    if turn >= TURNS - 1:
        return {"content": "Done."}
    return mock.call("find_order", {"customer": "Ann", "item": "lamp"}, turn)


async def replies_per_second(url: str) -> float:
    """Measure from the first request until the last episode has begun, so the search for the limit counts."""
    async with aiohttp.ClientSession() as session, session.get(f"{url}/spans") as response:
        spans = await response.json()
    first, last = min(start for start, _, _ in spans), max(start for start, _, turn in spans if not turn)
    return sum(end <= last for _, end, _ in spans) / (last - first)


def throughput(slots: int, concurrency: int | str) -> float:
    # Each run gets a new server, so that all see the same latencies.
    with mock.serving(script, slots, MEDIAN_SECONDS) as url:
        trials = slots * EPISODES_PER_SLOT // TASKS
        play(url, tasks="qagent_tools_starter", limit=TASKS, trials=trials, concurrency=concurrency)
        return asyncio.run(replies_per_second(url))


def main() -> int:
    targets = Targets()
    for slots in (8, 64, 256):
        # Fewer leave slots idle, and twice as many already keep a queue before every slot.
        fixed = {count: throughput(slots, count) for count in (slots, 2 * slots)}
        best, auto = max(fixed, key=fixed.__getitem__), throughput(slots, "auto")
        targets.check(
            f"{slots} slots: auto has {auto / fixed[best]:.1%} of the throughput of --concurrency {best} "
            f"({auto:.0f} against {fixed[best]:.0f} replies a second; at least 90%)",
            auto >= 0.9 * fixed[best],
        )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
