"""Builds the suites that a run's settings name, with their tasks."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.agent.protocols import Model, Suite, Task
from qagent_mlflow.agent.setup import chosen_tasks, set_up
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.fields import PerArm
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.manifest import Engine, Manifest, Weights


@dataclass(frozen=True)
class PlannedSuite:
    name: str
    suite: Suite
    settings: ArmSettings

    @cached_property
    def tasks(self) -> list[Task]:
        """Reading these may download the suite's data."""
        return chosen_tasks(self.suite, self.settings, self.settings.limit_for(self.name))

    def jobs(self, trials: int = 1) -> list[EpisodeJob]:
        return [
            EpisodeJob(self.name, self.suite, task, trial) for task in self.tasks for trial in range(trials)
        ]


class Suites:
    """Builds each set of suites once. Most arms of a sweep share theirs."""

    def __init__(self) -> None:
        self._built: dict[str, list[PlannedSuite]] = {}
        # These are small, and outlive the tasks that they were made from.
        self._manifests: dict[tuple[str, ...], Manifest] = {}

    def of(self, settings: ArmSettings) -> list[PlannedSuite]:
        # Of the settings in which arms differ, a suite reads only the tag of a prompted call.
        unread = ArmSettings.names_with(PerArm) | {"repair", "sampling_seed", "orders"}
        shared = ArmSettings.model_fields.keys() - unread
        key = settings.model_dump_json(include=shared | {"call_tag"})
        if key not in self._built:
            self._built[key] = [
                PlannedSuite(entry.name, build_suite(entry.target, settings), settings)
                for entry in find_suites(settings.tasks)
            ]
        return self._built[key]

    def task_hashes(self, settings: ArmSettings) -> dict[tuple[str, str], str]:
        """Return each task's hash, by its suite and id."""
        return {(suite.name, task.id): task.hash for suite in self.of(settings) for task in suite.tasks}

    def forget(self) -> None:
        """Free the tasks, which can be large."""
        self._built.clear()

    def manifest(self, arm: Arm, weights: Weights, engine: Engine) -> Manifest:
        """Return the manifest that the arm would have with these weights on this engine, without a model."""
        settings, chosen = arm.settings, dict[str, object]()
        if settings.tool_format != "auto":
            chosen["tool_format"] = settings.tool_format
        if settings.context_length and not arm.is_endpoint:
            chosen["context_length"] = settings.context_length
        engine = engine.model_copy(update=chosen)
        key = settings.model_dump_json(), weights.model_dump_json(), engine.model_dump_json()
        if key not in self._manifests:
            jobs = [job for planned in self.of(settings) for job in planned.jobs()]
            # The agents that this also builds are never used, so they need no model.
            self._manifests[key] = set_up(cast(Model, None), weights, engine, jobs, settings)[0]
        return self._manifests[key]
