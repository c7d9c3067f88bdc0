"""Plays a list of jobs on a model: concurrently, with progress, and with each episode saved as it ends."""

import asyncio
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, closing, contextmanager, nullcontext, suppress

from qagent_mlflow.agent.adaptive_concurrency import AdaptiveLimit
from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.concurrency import ConcurrencyLimit, LimitedModel
from qagent_mlflow.agent.hardware import CpuSeconds, processors
from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.agent.loop import Agent
from qagent_mlflow.agent.pace import PacedJobs, Paused
from qagent_mlflow.agent.play import EpisodeJob, RunsCommand, play
from qagent_mlflow.agent.progress import RunProgress
from qagent_mlflow.agent.protocols import Cached, Model, ModelUnderTest, ReportsMemory
from qagent_mlflow.agent.setup import set_up
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.episode import Episode
from qagent_mlflow.errors import QagentError, QuotingError, RunError
from qagent_mlflow.io.output_folder import ERROR_FILE, save_file
from qagent_mlflow.io.redact import redact
from qagent_mlflow.manifest import Serving

# Episodes that may wait for the judge while others use the model. A crash would lose their replies.
_MAX_WAITING_EPISODES = 256


def run_jobs(
    tested: ModelUnderTest, jobs: Sequence[EpisodeJob], options: AgentOptions, journal: Journal | None
) -> list[Episode]:
    """Return the jobs' episodes, in order. Those that the journal already holds are not played again."""
    played: list[Episode] = []
    run_blocking(_run(tested, jobs, options, journal, played.append))
    order = {job.key: index for index, job in enumerate(jobs)}
    return sorted(played, key=lambda episode: order[episode.key])


def record_jobs(
    tested: ModelUnderTest, jobs: Sequence[EpisodeJob], options: AgentOptions, journal: Journal
) -> None:
    """Play the jobs like `run_jobs`, but keep the episodes only in the journal, to save memory."""
    run_blocking(_run(tested, jobs, options, journal, lambda episode: None))


async def _run(
    tested: ModelUnderTest,
    jobs: Sequence[EpisodeJob],
    options: AgentOptions,
    journal: Journal | None,
    keep: Callable[[Episode], None],
) -> None:
    async with tested.model.connect(options) as engine, AsyncExitStack() as stack:
        for suite in {job.suite_name: job.suite for job in jobs}.values():
            await stack.enter_async_context(suite.connect())
            if isinstance(suite, RunsCommand):
                await stack.enter_async_context(suite.serve(tested, engine))
        manifest, agents = set_up(tested.model, tested.weights, engine, jobs, options)
        stored = journal.begin(manifest, {job.key: job.task.hash for job in jobs}) if journal else ()
        progress = stack.enter_context(
            closing(RunProgress(jobs, stored, journal, keep, tested.weights.precision))
        )
        # A model that qagent started has a known capacity, and nobody else to make room for.
        adapts = options.concurrency == "auto" and engine.is_endpoint
        # A team's tests may share files or ports.
        usual = 1 if all(job.suite.kind == "command" for job in jobs) else tested.concurrency
        limit = ConcurrencyLimit(AdaptiveLimit() if adapts else options.fixed_concurrency or usual)
        started, cpu = time.monotonic(), CpuSeconds.now()
        try:
            seed = options.seed if options.sampling_seed is None else options.sampling_seed
            paced = None
            if journal and journal.is_paced:
                paced = PacedJobs(progress.pending, journal.orders, options.trials, journal.folder)
            with _quotes_withheld(journal) if options.is_private else nullcontext():
                await _play_all(agents, seed, limit, progress, journal, paced)
        finally:
            if journal and limit.replies:
                # A disk that is full has already stopped the run, or will at the next write.
                with suppress(RunError):
                    journal.add_serving(await _serving(tested.model, limit, time.monotonic() - started, cpu))
    if paced:
        raise Paused
    progress.conclude()


@contextmanager
def _quotes_withheld(journal: Journal | None) -> Iterator[None]:
    """Keep the text of an error that may quote private traffic in the output folder."""
    try:
        yield
    except Exception as error:
        if isinstance(error, QuotingError) and error.quote:
            message, text = error.message, str(error)
        elif isinstance(error, QagentError):
            raise
        else:
            message = f"The run stopped on a {type(error).__name__}, which is a fault in qagent."
            text = traceback.format_exc()
        if journal:
            save_file(journal.folder / ERROR_FILE, f"{redact(text)}\n")
            message += f" The cause may quote the traffic, so it is only in {journal.folder / ERROR_FILE}."
        raise RunError(message) from None


class _Stop(Exception):
    """Cancels the episodes under way."""


async def _play_all(
    agents: Mapping[str, Agent],
    seed: int,
    limit: ConcurrencyLimit,
    progress: RunProgress,
    journal: Journal | None,
    paced: PacedJobs | None,
) -> None:
    unfinished = asyncio.Semaphore(limit.most + _MAX_WAITING_EPISODES)

    async def play_one(job: EpisodeJob) -> None:
        limited = LimitedModel(agents[job.suite_name].model, limit)
        agent = agents[job.suite_name].through(limited)
        try:
            if journal:
                earlier = journal.unfinished.pop(job.key, None)
                episode = await play(agent, job, seed, earlier, journal.keep_unfinished)
            else:
                episode = await play(agent, job, seed)
            if job.suite.kind == "command":
                limit.count_replies(episode.messages)
            progress.add(episode)
        finally:
            limited.leave()
            unfinished.release()
        if progress.stop_reason:
            raise _Stop

    async def follow(paced: PacedJobs) -> None:
        await paced.follow()
        raise _Stop

    try:
        async with asyncio.TaskGroup() as group:
            if paced:
                group.create_task(follow(paced))
            for planned in () if progress.stop_reason else progress.pending:
                job = await paced.next_job(limit.count) if paced else planned
                await unfinished.acquire()
                await limit.acquire()
                group.create_task(play_one(job))
    except ExceptionGroup as errors:
        if failures := [error for error in errors.exceptions if not isinstance(error, _Stop)]:
            raise failures[0] from None


async def _serving(model: Model, limit: ConcurrencyLimit, seconds: float, cpu: CpuSeconds) -> Serving:
    hits, queries = await model.cache_use() if isinstance(model, Cached) else (0, 0)
    memory = model.memory_use() if isinstance(model, ReportsMemory) else None
    return Serving(
        seconds=seconds,
        prompt_tokens=limit.prompt_tokens,
        completion_tokens=limit.completion_tokens,
        prefix_cache_hit_rate=hits / queries if queries else None,
        prefix_cache_queries=queries,
        concurrency=limit.count,
        memory_bytes=memory.bytes if memory else None,
        memory_kind=memory.kind if memory else None,
        processors=processors(),
        other_load=cpu.other_load_since(),
    )
