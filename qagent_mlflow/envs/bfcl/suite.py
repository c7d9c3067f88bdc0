"""qagent_bfcl, and a suite for each of its four sets."""

import random
from functools import cached_property
from pathlib import Path

from qagent_mlflow.agent.protocols import Briefing, LoopRules, Suite, Task
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.bfcl import wheel
from qagent_mlflow.envs.bfcl.data import TOOL_FILES, read_tasks, read_tools
from qagent_mlflow.envs.bfcl.environment import BfclEnvironment
from qagent_mlflow.envs.bfcl.sets import SCENARIOS, SETS
from qagent_mlflow.episode import SuiteKind
from qagent_mlflow.errors import InputError

_RULES = LoopRules(checks_calls=False, empty_reply_ends_episode=False, max_steps=20)


class BfclSuite(Suite):
    kind: SuiteKind = "tools"
    # The longest task has 8 turns, each with up to 20 replies that hold calls and one that ends it.
    max_turns = 8 * 21
    max_tokens = 4096
    sets: tuple[str, ...] = SETS

    def __init__(self, options: AgentOptions) -> None:
        self._data = options.data
        every = {f"multi_turn_{name}_{number}" for name in self.sets for number in range(SCENARIOS)}
        wanted, skipped = set(options.coding.ids), set(options.coding.skip_ids)
        if unknown := sorted((wanted | skipped) - every):
            raise InputError(
                f"This BFCL suite has no task {unknown[0]!r}. Its ids are like {min(every)}. --ids and "
                "--skip-ids apply to every suite that takes them, so run other suites in a separate "
                "command."
            )
        self._ids = (wanted or every) - skipped
        if not self._ids:
            raise InputError("--skip-ids leaves no task to run. Skip fewer.")

    @cached_property
    def _wheel(self) -> Path:
        return wheel.find_wheel(self._data)

    @cached_property
    def briefing(self) -> Briefing:  # type: ignore[override]
        """BFCL has no system prompt. All its tools are here for the manifest, and each task offers a few."""
        tools = tuple(tool for name in TOOL_FILES for tool in read_tools(self._wheel, name))
        return Briefing("", tools, rules=_RULES)

    @property
    def default_tasks(self) -> int:
        return len(self._ids)

    @property
    def available_tasks(self) -> int:
        return self.default_tasks

    def published_tasks(self, limit: int | None) -> int:
        return min(limit or self.default_tasks, self.default_tasks)

    def tasks(self, seed: int, count: int) -> list[Task]:
        """Take the sets in turn, and every scenario before any comes again, for the most power."""
        scenarios = random.Random(f"bfcl/{seed}").sample(range(SCENARIOS), SCENARIOS)
        sets = [read_tasks(self._wheel, name) for name in self.sets]
        ordered = (
            sets[(place + shift) % len(sets)][scenario]
            for shift in range(len(sets))
            for place, scenario in enumerate(scenarios)
        )
        return [task for task in ordered if task.id in self._ids][:count]

    def environment(self, task: Task) -> BfclEnvironment:
        return BfclEnvironment(self._wheel, task)

    def describe(self) -> dict[str, str]:
        return {"bfcl_version": wheel.VERSION, "bfcl_sha256": wheel.SHA256}


class BaseSuite(BfclSuite):
    sets = ("base",)


class MissingFunctionSuite(BfclSuite):
    sets = ("miss_func",)


class MissingParameterSuite(BfclSuite):
    sets = ("miss_param",)


class LongContextSuite(BfclSuite):
    sets = ("long_context",)
