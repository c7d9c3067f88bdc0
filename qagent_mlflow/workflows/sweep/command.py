"""`qagent sweep`: a parent run, one child run for each arm, and their comparison."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import QagentError
from qagent_mlflow.io.garbage import rare_collections
from qagent_mlflow.io.output_folder import locked
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.plan.gpu_groups import open_placements
from qagent_mlflow.plan.task_counts import warn_of_too_few_tasks
from qagent_mlflow.registry.registering import register_run
from qagent_mlflow.role import Role
from qagent_mlflow.store import link, resuming
from qagent_mlflow.store.baseline import StoredBaseline, plan_with_baseline, reuse_baseline
from qagent_mlflow.store.baseline_copy import with_earlier_extension
from qagent_mlflow.store.continuing import take_candidate
from qagent_mlflow.store.folder_names import output_folder
from qagent_mlflow.tracking.store import TrackedRun
from qagent_mlflow.workflows.auto.play import AutoPlay
from qagent_mlflow.workflows.children import Children
from qagent_mlflow.workflows.parent_run import is_finished_and_logged, open_parent_run
from qagent_mlflow.workflows.preparation import prepare_sweep
from qagent_mlflow.workflows.sweep.repair import run_repair
from qagent_mlflow.workflows.sweep.result import Sweep, SweepRuns, conclude_sweep

_COMMAND = "sweep"
_CONTROLS = (Role.CONTROL, Role.REPAIR_CONTROL)


@rare_collections()
def sweep(config: Config) -> Sweep:
    """Evaluate each of the config's precisions. One that fails is listed in `failed`, and stops no other."""
    config, continued = take_candidate(resuming.resumed(config, _COMMAND)[0])
    config, stored = reuse_baseline(config)
    plan = plan_with_baseline(config, stored)
    folder = output_folder(plan.config, plan.model, _COMMAND, is_finished_and_logged)
    stored = stored and with_earlier_extension(stored, config, folder)
    if config.stop_early and config.limit != "auto":
        plan = _with_early_stopping(plan, folder)
    plan = prepare_sweep(plan, folder, _COMMAND, stored, continued)
    if plan.candidates:
        warn_of_too_few_tasks(plan, {suite.name: len(suite.tasks) for suite in plan.suites.of(plan.config)})
    with locked(folder):
        if config.limit != "auto":
            plan.suites.forget()
        with open_parent_run(plan.config, plan.model, folder, _COMMAND) as parent:
            played = _run_arms(plan, folder, parent, stored)
            result = conclude_sweep(plan, played, folder, parent, stored)
        link.write_link(folder, parent.info.run_id, logged=not result.failed)
    return result


def _with_early_stopping(plan: Plan, folder: Path) -> Plan:
    stopping = EarlyStopping(str(folder / plan.baseline_name))
    arms = [replace(arm, early_stopping=stopping) if arm.role is Role.CANDIDATE else arm for arm in plan.arms]
    return replace(plan, arms=arms)


def _run_arms(plan: Plan, folder: Path, parent: TrackedRun, stored: StoredBaseline | None) -> SweepRuns:
    config, played = plan.config, SweepRuns()

    def register(run: Run, run_id: str) -> None:
        is_own = run.role not in _CONTROLS and not (stored and run.role is Role.BASELINE)
        if config.register and run.manifest and run.manifest.finished and is_own:
            try:
                version = register_run(config.register, run, run_id, is_baseline=run.role is Role.BASELINE)
                played.versions[run.name] = version.uri
            except QagentError as error:
                played.unregistered[run.name] = str(error)

    with open_placements(plan.started_arms) as placements:
        children = Children(plan, parent, folder, placements, register)
        if config.limit == "auto":
            auto = AutoPlay(children, stored)
            auto.play([auto.follow(arm) for arm in plan.arms if arm.role is not Role.BASELINE])
            played.runs = auto.finish()
        elif stored:
            played.runs = {plan.baseline_name: children.reuse(stored)} | children.run(plan.arms)
        else:
            played.runs = _run_precisions(plan.arms, children)
        # A repair arm needs every precision, since a missing one could change which channel is repaired.
        precisions = [arm for arm in plan.arms if arm.role is not Role.CONTROL]
        if config.repair and all(arm.label in played.runs for arm in precisions):
            wanted = {label.lower() for label in config.repair_precisions}
            repaired = [arm for arm in precisions if arm.label in wanted] or precisions
            runs = {label: run for label, run in played.runs.items() if run.role is not Role.CONTROL}
            played.repair = run_repair(config.repair, repaired, runs, children.run, plan.suites)
    played.children = children.outcomes
    return played


def _run_precisions(arms: Sequence[Arm], children: Children) -> dict[str, Run]:
    baseline, *candidates = arms
    # A candidate that may stop early needs the baseline's whole run, so it cannot run beside it.
    later = candidates if any(arm.early_stopping for arm in candidates) else []
    runs = children.run_with_baseline_check([baseline] if later else arms)
    if baseline.label not in runs:
        later = [replace(arm, early_stopping=None) for arm in later]
    return runs | children.run(later)
