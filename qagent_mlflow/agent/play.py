"""Turns one trial of one task into an episode, and decides whose fault a failure is."""

import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol, cast, runtime_checkable

from qagent_mlflow.agent.loop import Agent
from qagent_mlflow.agent.protocols import Environment, ModelUnderTest, Score, Suite, Task
from qagent_mlflow.agent.retries import KeptReplies, RetriedModel
from qagent_mlflow.episode import CommandRun, Episode, Message, Termination
from qagent_mlflow.errors import FinalFault, PromptCut, SetupFault
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.redact import redact
from qagent_mlflow.manifest import Engine

ATTEMPTS = 2
_PROPER_ENDINGS = (Termination.AGENT_STOP, Termination.USER_STOP)


@runtime_checkable
class Directs(Protocol):
    """An environment that itself decides which histories the agent replies to, as a replay does."""

    async def direct(self, agent: Agent, messages: list[Message], seed: int) -> Termination:
        """Play the episode through `agent.converse`, and append its transcript to `messages`."""


@runtime_checkable
class RunsItself(Protocol):
    """An environment of a suite that runs a command. The agent's loop is the command's, and not qagent's."""

    # How the command ended, once it has.
    command_run: CommandRun | None

    async def run(self, messages: list[Message], kept: KeptReplies, repair_prompt: str) -> Termination:
        """Play the episode, and append its transcript to `messages`."""


@runtime_checkable
class RunsCommand(Protocol):
    """A suite whose episodes a team's own program plays. The program reaches the model through a gateway."""

    def serve(self, tested: ModelUnderTest, engine: Engine) -> AbstractAsyncContextManager[None]:
        """Keep the gateway to the connected model open for the whole run."""

    def turn(self) -> AbstractAsyncContextManager[object]:
        """Wait until another command may run."""


@dataclass(frozen=True)
class EpisodeJob:
    suite_name: str
    suite: Suite
    task: Task
    trial: int

    @property
    def key(self) -> tuple[str, str, int]:
        return self.suite_name, self.task.id, self.trial

    def sampling_seed(self, run_seed: int) -> int:
        # 28 bits, because some servers take a signed 32-bit seed and the turn is added to it.
        return int(content_hash([run_seed, *self.key])[:7], 16)


async def play(
    agent: Agent,
    job: EpisodeJob,
    run_seed: int,
    earlier: Episode | None = None,
    on_interrupt: Callable[[Episode], None] = lambda episode: None,
) -> Episode:
    """Play the job's episode. After a fault of the set-up it is tried again, and then left unscored.

    A retry goes on from the replies that the model has made, those of an `earlier` run included. If the whole
    run stops, `on_interrupt` gets the episode so far.
    """
    async with cast(RunsCommand, job.suite).turn() if job.suite.kind == "command" else nullcontext():
        return await _play(agent, job, run_seed, earlier, on_interrupt)


async def _play(
    agent: Agent,
    job: EpisodeJob,
    run_seed: int,
    earlier: Episode | None,
    on_interrupt: Callable[[Episode], None],
) -> Episode:
    kept, unscored = KeptReplies(earlier), earlier
    agent = agent.through(RetriedModel(agent.model, kept))
    for _ in range(ATTEMPTS):
        attempt = _Attempt(agent, job, job.sampling_seed(run_seed))
        try:
            return attempt.episode(*await attempt.play(kept))
        except BaseException as error:
            # The attempt that got furthest is stored, since it shows the most of what the model did.
            if not unscored or len(attempt.messages) >= len(unscored.messages):
                unscored = attempt.episode(Termination.SETUP_FAULT, None)
            if isinstance(error, FinalFault):
                final = {"final_fault": True, "prompt_cut": isinstance(error, PromptCut)}
                return unscored.model_copy(update=final | {"fault": redact(str(error)), "kept_replies": ()})
            replies = kept.end_attempt(attempt.messages, job.suite.kind)
            unscored = unscored.model_copy(update={"kept_replies": replies})
            if not isinstance(error, SetupFault):
                on_interrupt(unscored)
                raise
            unscored = unscored.model_copy(update={"fault": redact(str(error))})
    assert unscored
    return unscored


class _Attempt:
    """One try at an episode. Its transcript survives a fault."""

    def __init__(self, agent: Agent, job: EpisodeJob, seed: int) -> None:
        self.messages: list[Message] = []
        self._agent = agent
        self._job = job
        self._seed = seed
        self._started = time.time()
        self._environment: Environment | None = None

    async def play(self, kept: KeptReplies) -> tuple[Termination, Score]:
        environment = self._environment = self._job.suite.environment(self._job.task)
        if self._job.suite.kind == "command":
            assert isinstance(environment, RunsItself)
            # The suite has no system prompt of its own, so the agent's is just the repair prompt.
            termination = await environment.run(self.messages, kept, self._agent.system)
        else:
            termination = await self._converse(environment)
        score = await environment.score(self.messages)
        score = replace(score, scores=await self._agent.scorers.score(self.messages, self._job.suite.kind))
        return termination, score if termination in _PROPER_ENDINGS else replace(score, reward=0)

    async def _converse(self, environment: Environment) -> Termination:
        agent, messages = self._agent, self.messages
        if agent.system:
            messages.append(Message(role="system", content=agent.system))
        try:
            if isinstance(environment, Directs):
                return await environment.direct(agent, messages, self._seed)
            messages.append(await environment.start(self._job.task))
            return await agent.converse(environment, messages, self._seed)
        finally:
            agent.model.forget(environment)

    def episode(self, termination: Termination, score: Score | None) -> Episode:
        job, messages = self._job, self.messages
        return Episode(
            suite=job.suite_name,
            kind=job.suite.kind,
            task_id=job.task.id,
            task_hash=job.task.hash,
            trial=job.trial,
            seed=self._seed,
            max_errors=self._agent.budgets.max_errors,
            messages=tuple(messages),
            termination=termination,
            reward=score.reward if score else None,
            failure=score.failure if score and score.reward < 1 else None,
            verdict=score.verdict if score else None,
            rejection=score.rejection if score else None,
            program=score.program if score else None,
            first_verdict=score.first_verdict if score else None,
            asked_to_submit=score.asked_to_submit if score else None,
            submitted=score.submitted if score else None,
            command=getattr(self._environment, "command_run", None),
            scores=dict(score.scores) if score else {},
            private=getattr(job.suite, "private", False),
            labels=dict(job.task.labels),
            prompt_tokens=sum(message.prompt_tokens or 0 for message in messages),
            completion_tokens=sum(message.completion_tokens or 0 for message in messages),
            started_at=round(self._started, 3),
            seconds=round(time.time() - self._started, 3),
        )
