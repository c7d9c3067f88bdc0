"""`qagent sweep`: a parent run, one child run for each arm, and their comparison."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.gate.policy import Policy, load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import QagentError, RunError
from qagent_mlflow.io.output_folder import locked
from qagent_mlflow.role import Role
from qagent_mlflow.tracking.projects import Child
from qagent_mlflow.tracking.store import TrackedRun, active_run, store_errors
from qagent_mlflow.workflows.common import resuming
from qagent_mlflow.workflows.common.arms import Plan, plan_sweep
from qagent_mlflow.workflows.common.folder_names import output_folder, short_model_name
from qagent_mlflow.workflows.common.traffic import with_pinned_traffic
from qagent_mlflow.workflows.common.versions.registering import earlier_attempts, register_run
from qagent_mlflow.workflows.doctor.config import check_registrable
from qagent_mlflow.workflows.sweep import parent_run
from qagent_mlflow.workflows.sweep.baseline_conflicts import check_baseline
from qagent_mlflow.workflows.sweep.baseline_copy import check_folder, copy_baseline
from qagent_mlflow.workflows.sweep.children import Children
from qagent_mlflow.workflows.sweep.conclusion import Sweep, SweepRuns, conclude
from qagent_mlflow.workflows.sweep.gpu_groups import open_placements
from qagent_mlflow.workflows.sweep.repair import run_repair
from qagent_mlflow.workflows.sweep.stored_baseline import StoredBaseline, reuse_baseline

_CONTROLS = (Role.CONTROL, Role.REPAIR_CONTROL)


def sweep(config: Config) -> Sweep:
    """Evaluate each of the config's precisions. One that fails is listed in `failed`, and stops no other."""
    config, stored = reuse_baseline(resuming.resumed(config, "sweep")[0])
    plan = plan_sweep(config)
    config, policy = plan.config, load_policy(plan.config.policy)
    check_registrable(config.register, [arm for arm in plan.arms if arm.role is not Role.CONTROL])
    folder = output_folder(config, plan.model, "sweep", parent_run.is_finished_and_logged)
    plan = with_pinned_traffic(plan, folder)
    if config.stop_early:
        plan = _with_early_stopping(plan, folder)
    if stored:
        check_baseline(stored, plan.arms, policy)
    check_folder(stored, folder)
    parent_run.check_same_settings(config, folder, "sweep")
    if config.resume:
        resuming.restore_sweep(folder, config.resume)
    parent_run.check_before_work(plan, folder, "sweep")

    with locked(folder):
        name = f"{short_model_name(plan.model)} sweep"
        with active_run(name, config.experiment, resuming.linked_run(folder)) as parent:
            parent_run.begin(plan.config, folder, parent, "sweep")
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
    # A candidate that may stop early needs the baseline's whole run, so it cannot run beside it.
    later = candidates if any(arm.early_stopping for arm in candidates) else []
    runs = parent_run.run_with_baseline_check([baseline] if later else arms, children)
    if baseline.label not in runs:
        later = [replace(arm, early_stopping=None) for arm in later]
    return runs | children.run(later)
