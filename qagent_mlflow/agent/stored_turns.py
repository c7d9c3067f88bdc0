"""Rebuilds the requests behind a stored episode's replies, so that a model can be asked them again."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace

from qagent_mlflow.agent.loop import Agent
from qagent_mlflow.agent.play import Directs, EpisodeJob
from qagent_mlflow.agent.protocols import OffersTools, Overflow, Request
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Episode, Message, model_replies
from qagent_mlflow.manifest import Engine


@dataclass(frozen=True)
class StoredTurn:
    request: Request
    reply: Message


async def stored_turns(agent: Agent, job: EpisodeJob, episode: Episode) -> list[StoredTurn]:
    """Return the episode's turns in order. No tool is run, and no user is asked."""
    environment = job.suite.environment(job.task)
    if isinstance(environment, Directs):
        listener = _Listener()
        opening = [Message(role="system", content=agent.system)] if agent.system else []
        await environment.direct(agent.through(listener), opening, episode.seed)
        replies = model_replies(episode.messages, episode.kind)
        # The store's copy of a private episode has no text, and a reply that overflowed was never made.
        return [
            StoredTurn(request, reply)
            for request, reply in zip(listener.requests, replies, strict=False)
            if reply.replayed and reply.replayed.recorded and reply.seconds is not None
        ]
    if isinstance(environment, OffersTools):
        agent = agent.with_tools(environment.tools)
    found: list[StoredTurn] = []
    turns = agent.format.preamble
    for message in episode.messages:
        if message.role == "assistant":
            found.append(StoredTurn(agent.request(None, turns, episode.seed + len(found)), message))
        elif found and isinstance(environment, OffersTools):
            # The tools may have changed with the user's next message.
            break
        if message.role != "system":
            turns += tuple(agent.format.show(message))
    return found


class _Listener:
    """Takes the place of a model, and only notes what it is asked."""

    def __init__(self) -> None:
        self.requests: list[Request] = []

    def connect(self, options: AgentOptions) -> AbstractAsyncContextManager[Engine]:
        raise NotImplementedError

    async def reply(self, request: Request) -> Message | Overflow:
        self.requests.append(replace(request, conversation=None))
        return Overflow()

    def forget(self, conversation: object) -> None:
        return
