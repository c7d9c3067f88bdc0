"""Applies a run's defaults, and builds its manifest and an agent for each suite."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from qagent_mlflow._version import __version__
from qagent_mlflow.agent.loop import Agent
from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.agent.protocols import ImportsModules, Model, SkipsTasks, Suite, Task
from qagent_mlflow.agent.repair import PROMPTS, repair_channel
from qagent_mlflow.agent.sampling import expects_reasoning, sampling_of
from qagent_mlflow.agent.scorers import load_scorers
from qagent_mlflow.config.options import DEFAULT_MAX_ERRORS, AgentOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.manifest import Budgets, Engine, Manifest, SuiteRun, Weights
from qagent_mlflow.play_rules import current_rules

_REASONING_TOKENS = 8192

logger = logging.getLogger(__name__)


def set_up(
    model: Model, weights: Weights, engine: Engine, jobs: Sequence[EpisodeJob], options: AgentOptions
) -> tuple[Manifest, dict[str, Agent]]:
    sampling = sampling_of(options)
    # A team's own agent does its own sampling.
    is_sampled_here = any(job.suite.kind != "command" for job in jobs)
    if sampling.temperature == 0 and options.trials > 1 and is_sampled_here:
        logger.warning(
            "All %d trials are greedy, so they repeat each other. Raise --temperature, or use --trials 1.",
            options.trials,
        )
    scorers = load_scorers(options.scorers, private=options.is_private)
    agents: dict[str, Agent] = {}
    suites: dict[str, SuiteRun] = {}
    for name, suite in {job.suite_name: job.suite for job in jobs}.items():
        briefing, channel = suite.briefing, repair_channel(options.repair, name)
        if channel:
            briefing = replace(briefing, system=f"{briefing.system}\n\n{PROMPTS[channel]}".lstrip())
        if options.stream:
            briefing = replace(briefing, request_fields={"stream": True})
        agent = agents[name] = Agent(
            model,
            briefing,
            engine.tool_format,
            sampling,
            _budgets(suite, engine, options),
            options.call_tag,
            scorers,
        )
        tasks = {job.task.id: job.task.hash for job in jobs if job.suite_name == name}
        preamble = [[turn.role, turn.content] for turn in agent.format.preamble]
        described = SuiteRun(
            kind=suite.kind,
            tasks=len(tasks),
            tasks_hash=content_hash(tasks),
            prompt_hash=content_hash([preamble, [tool.schema["function"] for tool in briefing.tools]]),
            budgets=agent.budgets,
            user_simulator=suite.user_simulator,
            repair_channel=channel,
            repair_prompt=PROMPTS[channel] if channel else None,
            environment=suite.describe() | scorers.describe() | ({"stream": "on"} if options.stream else {}),
            modules=suite.modules if isinstance(suite, ImportsModules) else {},
            available_tasks=getattr(suite, "available_tasks", None),
            notes=tuple(getattr(suite, "notes", ())),
            log=getattr(suite, "log_coverage", None),
            commit=getattr(suite, "commit", None),
            private=getattr(suite, "private", False),
            skipped=dict(suite.skipped) if isinstance(suite, SkipsTasks) else {},
        )
        suites[name] = described.model_copy(update={"rules": current_rules(described, engine)})
    if engine.tool_format == "prompted":
        engine = engine.model_copy(update={"tool_parser": f"<{options.call_tag}>"})
    if engine.served_model:
        weights = weights.model_copy(update={"model": engine.served_model})
    manifest = Manifest(
        qagent_version=__version__,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        weights=weights,
        engine=engine,
        sampling=sampling,
        seed=options.seed,
        sampling_seed=options.sampling_seed,
        trials=options.trials,
        suites=suites,
    )
    return manifest, agents


def chosen_tasks(suite: Suite, options: AgentOptions, limit: int | None) -> list[Task]:
    count = limit or suite.default_tasks
    if not options.held_out:
        return suite.tasks(options.seed, count)
    tasks = suite.tasks(options.seed, count + (options.held_out_limit or count))
    if len(tasks) <= count:
        raise InputError(
            f"A suite has {len(tasks)} tasks, which leaves none to hold out for testing a repair. "
            f"Pass --limit {max(len(tasks) // 2, 1)}, or name the channel in --repair."
        )
    return tasks[count:]


def check_reply_fits(max_tokens: int | None, context_length: int | None) -> None:
    if max_tokens and context_length and max_tokens >= context_length:
        raise InputError(
            f"Replies of {max_tokens} tokens leave no room for a prompt in a context of {context_length}. "
            "Lower --max-tokens or raise --context-length."
        )


def _budgets(suite: Suite, engine: Engine, options: AgentOptions) -> Budgets:
    if suite.kind == "command":
        # A team's agent has its own limits. The gateway adds only those that the user set, and 0 is none.
        return Budgets(
            max_errors=options.max_errors,
            max_turns=options.max_turns or 0,
            max_tokens=options.max_tokens or 0,
        )
    max_tokens = suite.max_tokens
    if expects_reasoning(engine, options.thinking):
        max_tokens = max(
            max_tokens, min(_REASONING_TOKENS, (engine.context_length or 2 * _REASONING_TOKENS) // 2)
        )
    max_tokens = options.max_tokens or max_tokens
    check_reply_fits(max_tokens, engine.context_length)
    max_turns = options.max_turns or suite.max_turns + max(0, options.max_errors - DEFAULT_MAX_ERRORS)
    return Budgets(max_errors=options.max_errors, max_turns=max_turns, max_tokens=max_tokens)
