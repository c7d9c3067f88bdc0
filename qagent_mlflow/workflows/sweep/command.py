"""`qagent sweep`: a parent run, one child run for each arm, and their comparison."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.agent.journal import MORE_TRIALS, is_complete
from qagent_mlflow.analysis.gate.policy import Policy, load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.backends.server.backend import endpoint_model
from qagent_mlflow.config.fields import Identity
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError, QagentError, RunError
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE, locked
from qagent_mlflow.role import Role
from qagent_mlflow.tracking import registry, results
from qagent_mlflow.tracking.projects import Child
from qagent_mlflow.tracking.store import COMMAND_TAG, TrackedRun, active_run, store_errors
from qagent_mlflow.workflows.common import resuming
from qagent_mlflow.workflows.common.arm_entries import listed_precisions
from qagent_mlflow.workflows.common.arms import Plan, plan_sweep
from qagent_mlflow.workflows.common.completion_check import is_done
from qagent_mlflow.workflows.common.folder_names import output_folder, short_model_name
from qagent_mlflow.workflows.common.versions import earlier_attempts, register_run
from qagent_mlflow.workflows.doctor.config import check_registrable, check_suites_and_arms
from qagent_mlflow.workflows.doctor.probes import probe_result
from qagent_mlflow.workflows.doctor.resources import resource_results
from qagent_mlflow.workflows.doctor.results import enforce
from qagent_mlflow.workflows.sweep.baseline_check import BaselineCheck, BrokenBaseline
from qagent_mlflow.workflows.sweep.baseline_conflicts import check_baseline
from qagent_mlflow.workflows.sweep.baseline_copy import check_folder, copy_baseline
from qagent_mlflow.workflows.sweep.children import Children
from qagent_mlflow.workflows.sweep.conclusion import Sweep, SweepRuns, conclude
from qagent_mlflow.workflows.sweep.gpu_groups import open_placements
from qagent_mlflow.workflows.sweep.repair import run_repair
from qagent_mlflow.workflows.sweep.stored_baseline import StoredBaseline, reuse_baseline

_CONTROLS = (Role.CONTROL, Role.REPAIR_CONTROL)

logger = logging.getLogger(__name__)


def sweep(config: Config) -> Sweep:
    """Evaluate each of the config's precisions. One that fails is listed in `failed`, and stops no other."""
    config, stored = reuse_baseline(resuming.resumed(config, "sweep")[0])
    plan = plan_sweep(config)
    config, policy = plan.config, load_policy(plan.config.policy)
    check_registrable(config.register, [arm for arm in plan.arms if arm.role is not Role.CONTROL])
    folder = output_folder(config, plan.model, "sweep", _is_finished_and_logged)
    if config.stop_early:
        plan = _with_early_stopping(plan, folder)
    if stored:
        check_baseline(stored, plan.arms, policy)
    check_folder(stored, folder)
    _check_same_settings(config, folder)
    if config.resume:
        resuming.restore_sweep(folder, config.resume)
    _check_before_work(plan, folder)

    with locked(folder):
        name = f"{short_model_name(plan.model)} sweep"
        with active_run(name, config.experiment, resuming.linked_run(folder)) as parent:
            _begin(plan, folder, parent)
            played = _run_arms(plan, policy, folder, parent, stored)
            result = conclude(plan, policy, played, folder, parent)
        resuming.write_link(folder, parent.info.run_id, logged=not result.failed)
    return result


def _with_early_stopping(plan: Plan, folder: Path) -> Plan:
    stopping = EarlyStopping(
        str(folder / (plan.config.baseline_label or plan.arms[0].name)), plan.config.policy
    )
    arms = [replace(arm, early_stopping=stopping) if arm.role is Role.CANDIDATE else arm for arm in plan.arms]
    return replace(plan, arms=arms)


def _check_before_work(plan: Plan, folder: Path) -> None:
    config = plan.config
    resuming.check_rules_unchanged(config, folder, [folder / arm.name for arm in plan.arms], ["sweep"])
    check_suites_and_arms(config, [arm for arm in plan.arms if not is_done(arm, folder / arm.name)])
    if config.checks and not (config.resume or resuming.read_link(folder).run_id):
        enforce(resource_results(plan.arms))
        enforce(probe_result(arm, endpoint_model(arm)) for arm in plan.arms if arm.is_endpoint)


def _begin(plan: Plan, folder: Path, parent: TrackedRun) -> None:
    config = plan.config
    resuming.write_link(folder, parent.info.run_id, logged=False)
    resuming.write_config(folder / CONFIG_FILE, config)
    with store_errors(InputError, "Check that you may write artifacts and models to it."):
        results.set_tags({COMMAND_TAG: "sweep"})
        results.log_files([folder / CONFIG_FILE])
        precisions = ",".join(map(str, listed_precisions(config)))
        results.log_params({"precisions": precisions, "baseline": config.baseline})
        if config.register:
            registry.ensure_model(config.register)
    logger.info("If this machine is lost, continue with: qagent sweep --resume %s", parent.info.run_id)


def _run_arms(
    plan: Plan, policy: Policy, folder: Path, parent: TrackedRun, stored: StoredBaseline | None
) -> SweepRuns:
    config, played = plan.config, SweepRuns()

    def register(run: Run, run_id: str) -> None:
        if config.register and run.manifest and run.manifest.finished and run.role not in _CONTROLS:
            try:
                version = register_run(config.register, run, run_id, is_baseline=run.role is Role.BASELINE)
                played.versions[run.name] = version.uri
                with store_errors(RunError, "Run the same command again."):
                    played.earlier_attempts[run.name] = earlier_attempts(
                        version, run, policy.settings.min_tasks
                    )
            except QagentError as error:
                played.unregistered[run.name] = str(error)

    with open_placements(plan.arms) as placements:
        children = Children(plan, parent, folder, placements, register)
        if stored:
            baseline, run_id = copy_baseline(stored, folder, parent)
            children.outcomes[baseline.name] = Child(run_id, None)
            played.baseline_run_id = stored.run_id
            played.runs = {baseline.name: baseline} | children.run(plan.arms)
        else:
            played.runs = _run_precisions(plan.arms, children)
        # A repair arm needs every precision, since a missing one could change which channel is repaired.
        precisions = [arm for arm in plan.arms if arm.role is not Role.CONTROL]
        if config.repair and all(arm.label in played.runs for arm in precisions):
            wanted = {label.lower() for label in config.repair_precisions}
            repaired = [arm for arm in precisions if arm.label in wanted] or precisions
            runs = {label: run for label, run in played.runs.items() if run.role is not Role.CONTROL}
            played.repair = run_repair(config.repair, repaired, runs, children.run)
    played.children = children.outcomes
    return played


def _run_precisions(arms: Sequence[Arm], children: Children) -> dict[str, Run]:
    baseline, *candidates = arms
    check = BaselineCheck(children.folder / baseline.name)
    # A candidate that may stop early needs the baseline's whole run, so it cannot run beside it.
    later = candidates if any(arm.early_stopping for arm in candidates) else []
    try:
        runs = children.run([baseline] if later else arms, check if baseline.settings.checks else None)
    except BrokenBaseline as error:
        raise InputError(
            f"{error}\nThe episodes are in {check.set_aside()}. To run anyway, pass --checks off."
        ) from None
    if baseline.label not in runs:
        later = [replace(arm, early_stopping=None) for arm in later]
    return runs | children.run(later)


def _is_finished_and_logged(folder: Path) -> bool:
    runs = (path.parent for path in folder.glob(f"*/{EPISODES_FILE}"))
    return resuming.read_link(folder).logged and all(map(is_complete, runs))


def _check_same_settings(config: Config, folder: Path) -> None:
    """Refuse a change to a fixed option at once. Each run's manifest checks the rest once its model is up."""
    if (folder / EPISODES_FILE).exists():
        raise InputError(f"{folder} holds a single run, and no sweep. Choose another --output.")
    if config.resume:
        earlier = resuming.resumed(Config(resume=config.resume), "sweep")[0]
    elif (folder / CONFIG_FILE).exists() and any(
        path.stat().st_size for path in folder.glob(f"*/{EPISODES_FILE}")
    ):
        earlier = load_config(folder / CONFIG_FILE)
    else:
        return
    if earlier.temperature is config.temperature is None and earlier.trials == 1 < config.trials:
        raise InputError(
            f"This sweep began with one greedy trial, and more trials are sampled. {MORE_TRIALS}"
        )
    values = {
        name: (getattr(earlier, name), getattr(config, name)) for name in Config.names_with(Identity.FIXED)
    }
    if changes := [f"{name} was {was} and is now {now}" for name, (was, now) in values.items() if was != now]:
        where = f"Run {config.resume} is" if config.resume else f"{folder} holds"
        raise InputError(
            f"{where} a sweep with other settings: "
            f"{'; '.join(sorted(changes))}. Use the same settings to resume it, or start another."
        )
