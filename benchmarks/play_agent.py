"""Lets a person or a model play the agent from a shell, against the scripted user.

    python -m benchmarks.play_agent briefing retail
    python -m benchmarks.play_agent play FOLDER --seed 5 <<'END'
    {"retail-0": [{"tool": "get_order", "arguments": {"order_id": "FW-1"}}, "Shall I cancel it?"],
     "telecom-3": []}
    END

Each key is a domain and a task's number. Its moves are tool calls and messages to the customer, and an empty
list only shows the opening message. FOLDER keeps each conversation's moves, and `episodes.jsonl` has the
conversations that have ended.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import click

from qagent_mlflow.agent.dispatch import Dispatcher
from qagent_mlflow.agent.formats import Prompted, tagged_text
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.retail import domain as retail
from qagent_mlflow.envs.telecom import suite as telecom
from qagent_mlflow.episode import Episode, Message, Termination, ToolCall

SUITES = {"retail": retail.suite(AgentOptions()), "telecom": telecom.suite(AgentOptions())}
Move = str | dict[str, Any]


async def replay(name: str, seed: int, moves: list[Move]) -> tuple[list[Message], Episode | None]:
    """Return the conversation after these moves, and its episode if it has ended."""
    domain, _, number = name.partition("-")
    suite = SUITES[domain]
    task = suite.tasks(seed, int(number) + 1)[-1]
    environment, dispatcher = suite.environment(task), Dispatcher(suite.briefing)
    messages, ending = [await environment.start(task)], None
    for move in moves:
        if isinstance(move, str):
            reaction = await environment.respond(move)
            messages += filter(None, [Message(role="assistant", content=move), reaction.message])
            ending = reaction.ending
        else:
            tool, arguments = move["tool"], move.get("arguments", {})
            call = ToolCall(raw=tagged_text(tool, arguments), name=tool, arguments=arguments)
            calls, ends = await dispatcher.run([call], environment)
            messages.append(Message(role="assistant", content="", calls=calls))
            ending = Termination.AGENT_STOP if ends else None
        if ending:
            score = await environment.score(messages)
            return messages, Episode(
                suite=f"qagent_{domain}",
                kind="tools",
                task_id=task.id,
                task_hash=task.hash,
                trial=0,
                seed=seed,
                max_errors=10,
                messages=tuple(messages),
                termination=ending,
                reward=score.reward,
                failure=score.failure,
            )
    return messages, None


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("domain", type=click.Choice(list(SUITES)))
def briefing(domain: str) -> None:
    """Print the domain's policy and tools."""
    click.echo(Prompted(SUITES[domain].briefing).preamble[0].content.rpartition("To call a tool")[0])


@main.command()
@click.argument("folder", type=Path)
@click.option("--seed", default=0)
def play(folder: Path, seed: int) -> None:
    """Make the moves on standard input, and print what follows each."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, moves in json.load(sys.stdin).items():
        path = folder / f"{name}.json"
        earlier = json.loads(path.read_text()) if path.exists() else []
        before, ended = asyncio.run(replay(name, seed, earlier))
        messages, episode = asyncio.run(replay(name, seed, earlier + moves))
        path.write_text(json.dumps(earlier + moves))
        click.echo(f"== {name}")
        for message in messages[len(before) if earlier else 0 :]:
            if message.role == "user":
                click.echo(f"CUSTOMER: {message.content}")
            else:
                click.echo("".join(f"{call.name}: {call.result}\n" for call in message.calls), nl=False)
        if episode:
            click.echo("The conversation has ended.")
        if episode and not ended:
            with (folder / "episodes.jsonl").open("a") as file:
                file.write(episode.to_json() + "\n")


if __name__ == "__main__":
    main()
