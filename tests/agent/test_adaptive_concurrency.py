"""The adaptive limit against simulated servers, on a simulated clock."""

import asyncio
import heapq
import random
from collections import deque
from statistics import median

import pytest

from qagent_mlflow.agent.adaptive_concurrency import FEWEST, MOST, AdaptiveLimit
from qagent_mlflow.agent.concurrency import ConcurrencyLimit, LimitedModel
from qagent_mlflow.episode import Message


def simulate(slots, seconds, *, seed=0, others=lambda now: 0, slowness=lambda now: 1, refuses=False):
    """Return the limit at each of our replies, by time. `others` is the number of other clients' requests."""
    chance, limit = random.Random(seed), AdaptiveLimit()
    now, running, queue, counts, limits, refusals = 0.0, [], deque(), {True: 0, False: 0}, [], 0
    while now < seconds:
        for ours, wanted in ((True, limit.count), (False, others(now))):
            while counts[ours] < wanted:
                counts[ours] += 1
                queue.append(ours)
                if ours:
                    limit.started(now)
        while queue and len(running) < slots:
            heapq.heappush(running, (now + slowness(now) * chance.lognormvariate(0, 1), queue.popleft()))
        if refuses and queue:
            refusals += 1
            limit.refused()
        now, ours = heapq.heappop(running)
        counts[ours] -= 1
        if ours:
            limit.ended(now, 20)
            limits.append((now, limit.count))
    return limits, refusals


def typical(limits, start, end):
    return median(count for now, count in limits if start <= now < end)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("slots", [1, 8, 64, 256])
def test_it_fills_a_server_without_a_long_queue(slots, seed):
    limits, _ = simulate(slots, 250, seed=seed)
    settled = [count for now, count in limits if now > 50]
    assert sum(min(count, slots) for count in settled) >= 0.97 * slots * len(settled)
    assert median(settled) <= 5 * max(slots, FEWEST)


def test_it_backs_off_while_others_use_the_server_and_comes_back_after():
    limits, _ = simulate(64, 600, others=lambda now: 128 if 100 < now < 200 else 0)
    assert typical(limits, 160, 200) < typical(limits, 50, 100) / 3
    assert typical(limits, 400, 600) >= 64


def test_replies_that_become_slow_for_good_do_not_keep_it_at_its_lowest():
    limits, _ = simulate(64, 3000, slowness=lambda now: 1 if now < 100 else 5)
    assert typical(limits, 2000, 3000) >= 64


def test_it_stays_at_or_below_what_a_refusing_server_takes():
    limits, refusals = simulate(40, 400, refuses=True)
    assert 28 <= typical(limits, 100, 400) <= 40
    assert refusals < 0.1 * len(limits)


def test_it_has_a_ceiling():
    assert max(count for _, count in simulate(5000, 40)[0]) == MOST


def test_episodes_keep_to_a_limit_that_rises_and_falls():
    class Scripted(AdaptiveLimit):
        def ended(self, now, tokens):
            self.count = 12 if len(seen) < 100 else 2

    class Slow:
        in_flight = 0

        async def reply(self, request):
            self.in_flight += 1
            seen.append(self.in_flight)
            await asyncio.sleep(0.001)
            self.in_flight -= 1
            return Message(role="assistant", content="")

    async def episode(limit):
        await limit.acquire()
        limited = LimitedModel(model, limit)
        for _ in range(10):
            await limited.reply(None)
        limited.leave()

    async def run():
        limit = ConcurrencyLimit(Scripted())
        await asyncio.gather(*(episode(limit) for _ in range(30)))

    seen, model = [], Slow()
    asyncio.run(run())
    assert (len(seen), max(seen[:4]), max(seen), max(seen[120:])) == (300, FEWEST, 12, 2)
