"""Matches imported coding responses to the test data, and judges those that have no verdict."""

from collections.abc import Sequence

from tqdm.asyncio import tqdm

from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.loop import ending_without_answer
from qagent_mlflow.agent.protocols import Suite, Task
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.episode import Episode, Termination
from qagent_mlflow.errors import SetupFault
from qagent_mlflow.importers import NOT_JUDGED
from qagent_mlflow.io.redact import redact


def judge_responses(episodes: Sequence[Episode], options: AgentOptions) -> list[Episode]:
    suites: dict[str, Suite] = {}
    tasks: dict[tuple[str, str], Task] = {}
    for entry in find_suites([episode.suite for episode in episodes]):
        ids = tuple(dict.fromkeys(episode.task_id for episode in episodes if episode.suite == entry.name))
        coding = options.coding.model_copy(update={"ids": ids})
        suite = suites[entry.name] = build_suite(entry.target, options.model_copy(update={"coding": coding}))
        tasks |= {(entry.name, task.id.casefold()): task for task in suite.tasks(options.seed, len(ids))}

    async def judge_all() -> list[Episode]:
        judging = []
        for episode in episodes:
            task = tasks.get((episode.suite, episode.task_id.casefold()))
            judging.append(_judged(episode, suites[episode.suite], task))
        return list(await tqdm.gather(*judging, desc="Judging", unit="response", mininterval=1))

    return run_blocking(judge_all())


async def _judged(episode: Episode, suite: Suite, task: Task | None) -> Episode:
    if task is None:
        # The suite skipped the problem, and has warned of it. A response with no verdict stays unscored.
        return episode
    changes: dict[str, object] = {"labels": dict(task.labels) | episode.labels}
    prompts = [message.content for message in episode.messages if message.role == "user"]
    if prompts == [task.prompt]:
        # Now it pairs with the episodes that qagent plays on the same data.
        changes["task_hash"] = task.hash
    if episode.fault != NOT_JUDGED:
        return episode.model_copy(update=changes)
    reply = episode.messages[-1]
    environment = suite.environment(task)
    try:
        await environment.respond(reply.content)
        score = await environment.score(episode.messages)
    except SetupFault as fault:
        return episode.model_copy(update=changes | {"fault": redact(str(fault))})
    termination = ending_without_answer(reply, environment) or Termination.AGENT_STOP
    result = {"termination": termination, "reward": score.reward, "verdict": score.verdict, "fault": None}
    return episode.model_copy(update=changes | result)
