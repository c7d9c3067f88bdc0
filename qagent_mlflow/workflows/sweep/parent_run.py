"""The steps that a sweep and a search share, around the child runs that each of them starts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from qagent_mlflow.agent.journal import MORE_TRIALS, is_complete
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.backends.server.backend import endpoint_model
from qagent_mlflow.config.fields import Identity
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE, parent_command
from qagent_mlflow.tracking import registry, results
from qagent_mlflow.tracking.store import COMMAND_TAG, TrackedRun, store_errors
from qagent_mlflow.workflows.common import resuming
from qagent_mlflow.workflows.common.arm_entries import listed_precisions
from qagent_mlflow.workflows.common.arms import Plan
from qagent_mlflow.workflows.common.completion_check import is_done
from qagent_mlflow.workflows.doctor.config import check_suites_and_arms
from qagent_mlflow.workflows.doctor.probes import probe_result
from qagent_mlflow.workflows.doctor.resources import resource_results
from qagent_mlflow.workflows.doctor.results import enforce
from qagent_mlflow.workflows.sweep.baseline_check import BaselineCheck, BrokenBaseline
from qagent_mlflow.workflows.sweep.children import Children

logger = logging.getLogger(__name__)


def is_finished_and_logged(folder: Path) -> bool:
    runs = (path.parent for path in folder.glob(f"*/{EPISODES_FILE}"))
    return resuming.read_link(folder).logged and all(map(is_complete, runs))


def check_same_settings(config: Config, folder: Path, command: str) -> None:
    """Refuse a change to a fixed option at once. Each run's manifest checks the rest once its model is up."""
    if (folder / EPISODES_FILE).exists():
        raise InputError(f"{folder} holds a single run, not a {command}. Choose another --output.")
    if config.resume:
        earlier = resuming.resumed(Config(resume=config.resume), command)[0]
    elif (folder / CONFIG_FILE).exists() and any(
        path.stat().st_size for path in folder.glob(f"*/{EPISODES_FILE}")
    ):
        if (held := parent_command(folder)) != command:
            raise InputError(f"{folder} holds a {held}, not a {command}. Choose another --output.")
        earlier = load_config(folder / CONFIG_FILE)
    else:
        return
    if earlier.temperature is config.temperature is None and earlier.trials == 1 < config.trials:
        raise InputError(
            f"This {command} began with one greedy trial. Several trials are sampled at a higher "
            f"temperature, so the two cannot be mixed. {MORE_TRIALS}"
        )
    values = {
        name: (getattr(earlier, name), getattr(config, name)) for name in Config.names_with(Identity.FIXED)
    }
    if changes := [f"{name} was {was} and is now {now}" for name, (was, now) in values.items() if was != now]:
        where = f"Run {config.resume} is" if config.resume else f"{folder} holds"
        raise InputError(
            f"{where} a {command} with other settings: {'; '.join(sorted(changes))}. Use the same settings "
            "to resume it, or start a new one with another --output."
        )


def check_before_work(plan: Plan, folder: Path, command: str) -> None:
    config = plan.config
    resuming.check_rules_unchanged(config, folder, [folder / arm.name for arm in plan.arms], [command])
    check_suites_and_arms(config, [arm for arm in plan.arms if not is_done(arm, folder / arm.name)])
    if config.checks and not (config.resume or resuming.read_link(folder).run_id):
        enforce(resource_results(plan.arms))
        enforce(probe_result(arm, endpoint_model(arm)) for arm in plan.arms if arm.is_endpoint)


def begin(config: Config, folder: Path, parent: TrackedRun, command: str) -> None:
    """Store the config in the folder and in the parent run, so that either can resume the command."""
    resuming.write_link(folder, parent.info.run_id, logged=False)
    resuming.write_config(folder / CONFIG_FILE, config)
    with store_errors(InputError, "Check that you may write artifacts and models to it."):
        results.set_tags({COMMAND_TAG: command})
        results.log_files([folder / CONFIG_FILE])
        precisions = ",".join(map(str, listed_precisions(config)))
        results.log_params({"precisions": precisions, "baseline": config.baseline})
        if config.register:
            registry.ensure_model(config.register)
    logger.info("To resume on another machine, run: qagent %s --resume %s", command, parent.info.run_id)


def run_with_baseline_check(arms: Sequence[Arm], children: Children) -> dict[str, Run]:
    """Run the arms, and stop them all if the first episodes of the first one show a fault of the set-up."""
    check = BaselineCheck(children.folder / arms[0].name)
    try:
        return children.run(arms, check if arms[0].settings.checks else None)
    except BrokenBaseline as error:
        raise InputError(
            f"{error}\nThe episodes are in {check.set_aside()}. To run anyway, pass --checks off."
        ) from None
