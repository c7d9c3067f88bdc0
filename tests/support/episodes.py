"""Ways to get episodes: played through the real runner, or written out by hand."""

import json
from functools import cache

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.agent.runner import run_jobs
from qagent_mlflow.analysis.pairing import by_suite
from qagent_mlflow.backends.server.endpoint import Endpoint
from qagent_mlflow.backends.server.model import ServerModel
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.catalog import build_suite, catalog
from qagent_mlflow.episode import Episode, Message, ProgramRun, ToolCall
from qagent_mlflow.manifest import Budgets, Engine, Manifest, Sampling, SuiteRun, Weights
from qagent_mlflow.migrations import upgrade_manifest
from tests.support.server import MODEL

TOOLS = "qagent_tools_starter"
CODE = "qagent_code_starter"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def suite(name):
    return build_suite(catalog()[name].target, AgentOptions())


def jobs(name=TOOLS, count=1, trials=1, seed=1234):
    tasks = suite(name).tasks(seed, count)
    return [EpisodeJob(name, suite(name), task, trial) for task in tasks for trial in range(trials)]


def play_on(model, todo, journal=None, **options):
    return run_jobs(ModelUnderTest(model, Weights(model=MODEL)), todo, AgentOptions(**options), journal)


def play_all(server, todo, journal=None, **options):
    return play_on(ServerModel(Endpoint(server.url), MODEL), todo, journal, **options)


def play(server, name=TOOLS, **options):
    [episode] = play_all(server, jobs(name), **options)
    return episode


def episode(task="a", trial=0, reward=1, errors=(), runs=(), **fields):
    calls = [ToolCall(raw="", error=channel) for channel in errors]
    calls += [ToolCall(raw="", run=ProgramRun(program=program)) for program in runs]
    defaults = {
        "suite": "suite",
        "kind": "tools",
        "max_errors": 10,
        "termination": "setup_fault" if reward is None else "agent_stop",
        "messages": [Message(role="assistant", content="", calls=calls)],
    }
    return Episode(task_id=task, task_hash=task, trial=trial, seed=0, reward=reward, **(defaults | fields))


def save(folder, episodes, manifest=None):
    """As an output folder."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "episodes.jsonl").write_text("".join(each.to_json() + "\n" for each in episodes))
    if manifest:
        (folder / "manifest.json").write_text(manifest.model_dump_json())
    return folder


def manifest_of(episodes, weights=None, **changes):
    """Of a finished run that has these episodes."""
    suites = {
        name: SuiteRun(
            kind=found[0].kind,
            tasks=len({each.task_id for each in found}),
            tasks_hash="tasks",
            prompt_hash="prompt",
            budgets=Budgets(max_errors=10, max_turns=20, max_tokens=100),
        )
        for name, found in by_suite(episodes).items()
    }
    fields = {
        "qagent_version": "0",
        "created_at": "2026-01-01T00:00:00+00:00",
        "finished": True,
        "weights": weights or Weights(model="model"),
        "engine": Engine(backend="server", tool_format="native"),
        "sampling": Sampling(temperature=0),
        "seed": 0,
        "trials": 1 + max(each.trial for each in episodes),
        "suites": suites,
    }
    return Manifest(**fields | changes)


def as_loaded(manifest):
    """The manifest as it is read from a file, with every migration applied."""
    return Manifest.model_validate(upgrade_manifest(json.loads(manifest.model_dump_json())))
