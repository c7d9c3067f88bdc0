"""Checks a command's suites and arms before any long work. --checks off does not skip these."""

import logging
from collections.abc import Sequence

from qagent_mlflow.agent.blocking import run_blocking
from qagent_mlflow.agent.protocols import DownloadsData, Suite
from qagent_mlflow.agent.repair import automatic_suites
from qagent_mlflow.agent.setup import chosen_tasks
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.errors import InputError
from qagent_mlflow.workflows.doctor.calibration import check_calibration_is_apart

logger = logging.getLogger(__name__)


def check_suites_and_arms(settings: ArmSettings, arms: Sequence[Arm]) -> None:
    """Raise InputError if a suite or an arm cannot run. `arms` are those with episodes left to play."""
    suites = {entry.name: build_suite(entry.target, settings) for entry in find_suites(settings.tasks)}
    if settings.data and not any(isinstance(suite, DownloadsData) for suite in suites.values()):
        raise InputError(
            "None of these suites reads --data. Remove it, or add an OJBench or BFCL suite to --tasks."
        )
    for suite in suites.values():
        suite.describe()
    for arm in arms:
        arm.backend.check(arm)
        same_endpoint = arm.is_endpoint and arm.precision.url == settings.user_base_url
        if same_endpoint and settings.model in (None, settings.user_model):
            logger.warning(
                "The model under test in %s also plays the user, so its damage can affect both sides of a "
                "conversation. Point --user-base-url at another model.",
                arm.label,
            )
    # This comes last, because it may download test data.
    for name, suite in suites.items():
        check_suite(name, suite, settings)
    check_calibration_is_apart(suites, arms)


def check_suite(name: str, suite: Suite, settings: ArmSettings) -> int:
    """Raise InputError if the suite cannot run, and otherwise return the number of its tasks."""
    suite.describe()
    run_blocking(_connect_helper_models(suite))
    if automatic_suites(settings.repair) & {"", name}:
        chosen_tasks(suite, settings.model_copy(update={"held_out": True}), settings.limit_for(name))
    return len(chosen_tasks(suite, settings, settings.limit_for(name)))


def check_registrable(name: str | None, arms: Sequence[Arm]) -> None:
    """Raise InputError if the arms could not become versions of the registered model `name`."""
    if not name:
        return
    # This imports MLflow, which a dry run otherwise does without.
    from qagent_mlflow.tracking.registry import check_name

    check_name(name)
    if labels := [arm.label for arm in arms if arm.is_endpoint and not arm.declared_checkpoint]:
        raise InputError(
            "--register must know which weights an endpoint serves. Declare them with --checkpoint "
            + ",".join(f"{label}=CHECKPOINT" for label in labels)
        )


async def _connect_helper_models(suite: Suite) -> None:
    async with suite.connect():
        pass
