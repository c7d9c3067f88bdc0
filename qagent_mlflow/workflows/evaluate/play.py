"""Plays one arm into its folder. The caller logs it, so a sweep's child need not import MLflow."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from qagent_mlflow.agent.journal import Journal, open_journal
from qagent_mlflow.agent.pace import Paused
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.loading import write_config
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE
from qagent_mlflow.plan.arm_file import read_arm_file, reporting
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.plan.check_results import enforce
from qagent_mlflow.plan.preflight import check_suites_and_arms
from qagent_mlflow.plan.probes import probe_result
from qagent_mlflow.plan.resources import resource_results
from qagent_mlflow.plan.stack_hash import stack_hash
from qagent_mlflow.store.link import write_link


def play_child(file: Path, run_id: str, owner: int) -> None:
    """Play the arm that a sweep or a search has written to this file. `owner` is their process id."""
    # A sweep pauses a run that is ahead of the others, or that no verdict needs more of.
    with reporting(file) as report_beginning, suppress(Paused):
        plan, folder, is_paced = read_arm_file(file)
        [arm] = plan.arms
        check_suites_and_arms(plan, [arm])
        baseline = None
        if arm.early_stopping and arm.early_stopping.baseline:
            from qagent_mlflow.store.sources import load_run

            baseline = load_run(arm.early_stopping.baseline)
        with open_journal(folder) as journal:
            journal.is_paced = is_paced
            try:
                play(plan, journal, run_id, baseline, report_beginning)
            except KeyboardInterrupt:
                if all(process.pid != owner for process in psutil.Process().parents()):
                    from qagent_mlflow.store.child_run import end_orphan

                    end_orphan(arm, folder, run_id, has_begun=journal.begun)
                raise


def play(
    plan: Plan, journal: Journal, run_id: str, baseline: Run | None, on_begin: Callable[[], None]
) -> None:
    """Start the arm's model and play its suites. `on_begin` is called before the first new episode."""
    from qagent_mlflow.harness.evaluate import run_suites

    [arm] = plan.arms
    folder, checks = journal.folder, arm.settings.checks

    def begin() -> None:
        link_folder(plan, folder, run_id)
        on_begin()

    journal.on_begin, journal.orders = begin, arm.settings.orders
    journal.endpoint_url, journal.stack_hash = arm.precision.url, stack_hash(arm)
    journal.sweep_fields = _planned_fields(plan)
    if arm.early_stopping and baseline:
        from qagent_mlflow.workflows.evaluate.early_stop import early_stop_watcher

        journal.watcher = early_stop_watcher(arm.early_stopping, baseline, plan.gate_policy)
    try:
        if checks and not (folder / EPISODES_FILE).exists():
            enforce(resource_results([arm]))
        with arm.backend.start(arm, folder) as started:
            if checks and arm.backend.probe_after_start:
                enforce([probe_result(arm, started.model, plan.suites.of(arm.settings))])
            # lm-eval builds the suites again, from their task files.
            plan.suites.forget()
            run_suites(started, arm.settings, journal)
    except RunError as error:
        if not journal.begun:
            raise
        raise RunError(
            f"{error}\nThe finished episodes are in {folder}. Run the same command again to resume, or "
            f"on another machine pass --resume {run_id}."
        ) from None


def link_folder(plan: Plan, folder: Path, run_id: str) -> None:
    """Call this only once the folder is known to hold no other run, so that a refusal changes nothing."""
    write_link(folder, run_id, logged=False)
    write_config(folder / CONFIG_FILE, plan.config)


def _planned_fields(plan: Plan) -> dict[str, object]:
    """Return the manifest's fields that `qagent gate` needs in order to reach the same verdict."""
    [arm] = plan.arms
    sample = arm.settings.traffic_sample
    found: dict[str, object] = {
        "baseline_dtype": arm.baseline_dtype,
        "traffic_sample": sample and str(sample),
    }
    if plan.policy:
        found |= {"policy": plan.policy.stored, "sweep_policy_hash": plan.policy.hash}
    if arm.role:
        found |= {"role": arm.role, "sweep_candidates": plan.tried, "seen_scenarios": arm.seen_scenarios}
    return found
