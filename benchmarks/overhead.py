"""CPU time for a model turn, against a server that answers at once, beside three peers."""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import aiohttp
import orjson

from benchmarks import ledger, mock
from benchmarks.common import Targets, play
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.catalog import build_suite

EPISODES, ROUNDS = 192, 5
HERE = Path(__file__).parent


def script(body: dict) -> dict:
    turn = mock.turn_of(body)
    if not body.get("tools"):
        return {"content": "###STOP###" if turn else "I need help."}
    if turn >= ledger.TURNS - 1:
        return {"content": "Done."}
    if body["tools"][0]["function"]["name"].startswith("read_"):
        return mock.call(f"read_{turn % ledger.TOOLS}", {"account": "a", "page": turn}, turn)
    return mock.call("get_order_details", {"order_id": "#W2378156"}, turn)


async def bare(url: str, tools: list[dict]) -> None:
    async def converse(session: aiohttp.ClientSession) -> None:
        for _ in range(EPISODES // 32):
            messages = [
                {"role": "system", "content": ledger.POLICY},
                {"role": "user", "content": ledger.REQUEST},
            ]
            for _ in range(ledger.TURNS):
                data = orjson.dumps({"model": mock.MODEL, "messages": messages, "tools": tools})
                async with session.post(f"{url}/chat/completions", data=data) as response:
                    messages.append(reply := orjson.loads(await response.read())["choices"][0]["message"])
                for call in reply.get("tool_calls", ()):
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": ledger.PAGE})

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(converse(session) for _ in range(32)))


def cpu_per_turn(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) / EPISODES / ledger.TURNS


def peer(python: str, name: str, url: str) -> float:
    given = {"url": url, "policy": ledger.POLICY, "description": ledger.DESCRIPTION, "page": ledger.PAGE}
    given |= {"request": ledger.REQUEST, "tools": ledger.TOOLS, "turns": ledger.TURNS}
    printed = subprocess.check_output([python, "-P", HERE / name, url], input=json.dumps(given), text=True)
    return float(printed.split()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", required=True, help="a Python that has Inspect AI")
    python = parser.parse_args().inspect
    tools = [tool.schema for tool in build_suite(ledger.__file__, AgentOptions()).briefing.tools]
    with mock.serving(script) as url:

        def ours() -> None:
            play(url, tasks=[ledger.__file__], limit=EPISODES, user="solo")

        ours()
        rounds = [
            (cpu_per_turn(ours), cpu_per_turn(lambda: asyncio.run(bare(url, tools)))) for _ in range(ROUNDS)
        ]
        qagent, loop = map(statistics.median, zip(*rounds, strict=True))
        peers = {
            "Inspect AI": peer(python, "inspect_peer.py", url),
            "tau2-bench": peer(sys.executable, "tau2_peer.py", url),
        }
    targets = Targets()
    print(f"qagent: {qagent * 1000:.2f} ms of CPU a turn")
    targets.check(
        f"bare aiohttp: {loop * 1000:.2f} ms; qagent takes {qagent / loop:.1f} times that (at most 4)",
        qagent <= 4 * loop,
    )
    for name, seconds in peers.items():
        targets.check(
            f"{name}: {seconds * 1000:.1f} ms, {seconds / qagent:.0f} times qagent's (at least 15)",
            seconds >= 15 * qagent,
        )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
