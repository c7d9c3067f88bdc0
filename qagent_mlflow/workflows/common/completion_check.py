"""Finds out whether a folder already holds an arm's whole run, so that its model need not be started."""

from dataclasses import asdict
from pathlib import Path

from qagent_mlflow._version import __version__
from qagent_mlflow.agent.journal import holds_complete_run, is_complete
from qagent_mlflow.agent.protocols import ImportsModules
from qagent_mlflow.agent.setup import chosen_tasks
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.fields import Identity
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import MANIFEST_FILE
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.precision.digests import file_digest


def is_done(arm: Arm, folder: Path) -> bool:
    """Return whether the folder holds every episode that the arm asks for."""
    if not (is_complete(folder) and holds_complete_run(folder, request_hash(arm))):
        return False
    return arm.backend.is_unchanged(arm, read_manifest(folder / MANIFEST_FILE).engine)


def request_hash(arm: Arm) -> str:
    """Hash all that the arm asks for. It reads the weights and tasks, so a change behind a path is noticed.

    Finished runs store this hash. A change to its form makes each of them start its model once more.
    """
    settings, stopping = arm.settings, arm.early_stopping
    suites: dict[str, list[object]] = {}
    for entry in find_suites(settings.tasks):
        suite = build_suite(entry.target, settings)
        tasks = chosen_tasks(suite, settings, settings.limit_for(entry.name))
        briefing = [suite.briefing.system, [asdict(tool) for tool in suite.briefing.tools]]
        suites[entry.name] = [entry.source_hash, briefing, [task.hash for task in tasks]]
        if isinstance(suite, ImportsModules) and suite.modules:
            suites[entry.name].append(suite.modules)
    values = settings.identity(settings.names_with(Identity.FIXED, Identity.BY_VALUE))
    return content_hash(
        [
            __version__,
            values | {"stop_early": "pause" if stopping and stopping.pause_likely else bool(stopping)},
            [arm.precision.definition, arm.backend.name, arm.baseline_dtype],
            suites,
            arm.backend.weights_identity(arm),
            (stopping.policy and file_digest(stopping.policy)) if stopping else False,
        ]
    )
