"""Plays a list of jobs on a model: concurrently, with progress, and with each episode saved as it ends."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress

from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.concurrency import ConcurrencyLimit, LimitedModel
from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.agent.loop import Agent
from qagent_mlflow.agent.play import EpisodeJob, play
from qagent_mlflow.agent.progress import RunProgress
from qagent_mlflow.agent.protocols import Cached, Model, ModelUnderTest
from qagent_mlflow.agent.setup import set_up
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Episode
from qagent_mlflow.errors import RunError
from qagent_mlflow.manifest import Serving

# Episodes that may wait for the judge while others use the model. A crash would lose their replies.
_MOST_WAITING = 256


def run_jobs(
    subject: ModelUnderTest, jobs: Sequence[EpisodeJob], options: AgentOptions, journal: Journal | None
) -> list[Episode]:
    """The jobs' episodes, in order. Those that the journal already holds are not played again."""
    played: list[Episode] = []
    run_blocking(_run(subject, jobs, options, journal, played.append))
    order = {job.key: index for index, job in enumerate(jobs)}
    return sorted(played, key=lambda episode: order[episode.key])


def record_jobs(
    subject: ModelUnderTest, jobs: Sequence[EpisodeJob], options: AgentOptions, journal: Journal
) -> None:
    """As `run_jobs`, with the episodes in the journal alone, so that memory does not grow with them."""
    run_blocking(_run(subject, jobs, options, journal, lambda episode: None))


async def _run(
    subject: ModelUnderTest,
    jobs: Sequence[EpisodeJob],
    options: AgentOptions,
    journal: Journal | None,
    keep: Callable[[Episode], None],
) -> None:
    async with subject.model.connect(options) as engine, AsyncExitStack() as stack:
        for suite in {job.suite_name: job.suite for job in jobs}.values():
            await stack.enter_async_context(suite.connect())
        manifest, agents = set_up(subject.model, subject.weights, engine, jobs, options)
        stored = journal.begin(manifest, {job.key: job.task.hash for job in jobs}) if journal else ()
        tally = stack.enter_context(
            closing(RunProgress(jobs, stored, journal, keep, subject.weights.precision))
        )
        seats = ConcurrencyLimit(options.concurrency or subject.concurrency)
        started = time.monotonic()
        try:
            await _play_all(agents, options.seed, seats, tally)
        finally:
            if journal and seats.replies:
                # A disk that is full has already stopped the run, or will at the next write.
                with suppress(RunError):
                    journal.add_serving(await _serving(subject.model, seats, time.monotonic() - started))
    tally.conclude()


class _Stop(Exception):
    """Cancels the episodes under way."""


async def _play_all(
    agents: Mapping[str, Agent], seed: int, seats: ConcurrencyLimit, tally: RunProgress
) -> None:
    unfinished = asyncio.Semaphore(seats.count + _MOST_WAITING)

    async def play_one(job: EpisodeJob) -> None:
        seat = LimitedModel(agents[job.suite_name].model, seats)
        try:
            tally.add(await play(agents[job.suite_name].through(seat), job, seed))
        finally:
            seat.leave()
            unfinished.release()
        if tally.stop_reason:
            raise _Stop

    try:
        async with asyncio.TaskGroup() as group:
            for job in () if tally.stop_reason else tally.pending:
                await unfinished.acquire()
                await seats.acquire()
                group.create_task(play_one(job))
    except ExceptionGroup as errors:
        if failures := [error for error in errors.exceptions if not isinstance(error, _Stop)]:
            raise failures[0] from None


async def _serving(model: Model, seats: ConcurrencyLimit, seconds: float) -> Serving:
    hits, queries = await model.cache_use() if isinstance(model, Cached) else (0, 0)
    return Serving(
        seconds=seconds,
        prompt_tokens=seats.prompt_tokens,
        completion_tokens=seats.completion_tokens,
        prefix_cache_hit_rate=hits / queries if queries else None,
        prefix_cache_queries=queries,
    )
