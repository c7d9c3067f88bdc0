"""Plays BFCL tasks through the real loop and the real environments, with replies that are written down."""

import json
from contextlib import nullcontext
from functools import cache

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.envs.bfcl.python_calls import parse_call
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.manifest import Engine
from tests.support.episodes import play_on, suite

NAME = "qagent_bfcl"


@cache
def all_tasks():
    return {task.id: task for task in suite(NAME).tasks(0, 800)}


def reference(task):
    """The reference solution's replies. Each is a list of (name, arguments), or the text that ends a turn."""
    tools = {tool.name: tool for tool in suite(NAME).briefing.tools}

    def named(text):
        call = parse_call(text)
        names = tools[call.name].parameters["properties"]
        return call.name, dict(zip(names, call.positional, strict=False)) | call.keywords

    # Two references have more calls in a turn than BFCL allows replies, so each turn's calls come together.
    turns = ([named(text) for text in turn] for turn in task.content["solution"])
    return [reply for calls in turns for reply in (calls, "Done.") if reply]


class Player:
    """Gives each episode its own list of replies, and then says that it is done."""

    def __init__(self, scripts, tool_format="native"):
        self.scripts = scripts
        self.tool_format = tool_format
        self.requests = []

    def connect(self, options):
        return nullcontext(Engine(backend="script", tool_format=self.tool_format))

    async def reply(self, request):
        self.requests.append(request)
        replies = self.scripts[request.conversation._task["entry"]["id"]]
        step = sum(turn.role == "assistant" for turn in request.turns)
        reply = replies[step] if step < len(replies) else "Done."
        if isinstance(reply, str):
            return Message(role="assistant", content=reply)
        calls = [
            ToolCall(raw=json.dumps([name, given]), id=f"call{number}", name=name, arguments=given)
            for number, (name, given) in enumerate(reply)
        ]
        return Message(role="assistant", content="", calls=calls)

    def forget(self, conversation):
        pass


def play_scripts(player, **options):
    jobs = [EpisodeJob(NAME, suite(NAME), all_tasks()[task], 0) for task in player.scripts]
    return play_on(player, jobs, **options)


def play(task, replies, **options):
    [episode] = play_scripts(Player({task: replies}), **options)
    return episode
