"""`qagent evaluate`: runs one arm, from its checkpoint to its MLflow run."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from qagent_mlflow.agent.journal import Journal, is_complete, open_journal
from qagent_mlflow.agent.pace import Paused
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError, QagentError, RunError, StoreError
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE, server_log
from qagent_mlflow.plan.arm_file import read_arm_file
from qagent_mlflow.plan.arms import Plan, plan_evaluation
from qagent_mlflow.plan.check_results import enforce
from qagent_mlflow.plan.parameters import arm_parameters
from qagent_mlflow.plan.preflight import check_suites_and_arms
from qagent_mlflow.plan.probes import probe_result
from qagent_mlflow.plan.resources import resource_results
from qagent_mlflow.registry.registering import register_run
from qagent_mlflow.store import link, resuming
from qagent_mlflow.store.completion import is_done, stack_hash
from qagent_mlflow.store.folder_names import output_folder, short_model_name
from qagent_mlflow.store.policies import policy_for
from qagent_mlflow.store.publish import log_arm
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.store.stored_run import StoredRun
from qagent_mlflow.tracking import registry, results
from qagent_mlflow.tracking.links import RunView, view_of
from qagent_mlflow.tracking.store import COMMAND_TAG, ROLE_TAG, active_run, parent_of
from qagent_mlflow.tracking.uploads import uploading
from qagent_mlflow.workflows.evaluate.early_stop import early_stop_watcher
from qagent_mlflow.workflows.preparation import prepare_evaluation

_PRECISION_TAG = "qagent.precision"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    run: StoredRun
    output: Path
    run_id: str
    # Whether the MLflow run is the child of another, as in a sweep.
    nested: bool
    view: RunView
    # With --register: models:/NAME/NUMBER.
    version: str | None = None
    # The policy file that the options named, for the gate that follows.
    policy: Path | None = None


def evaluate(config: Config, precision: str | None = None) -> Evaluation:
    """Run the config's suites at one precision. Calling it again with the same options resumes the run."""
    config, tags = resuming.resumed(config, "evaluate")
    plan = plan_evaluation(config, precision or (None if config.base_url else tags.get(_PRECISION_TAG)))
    config = plan.config
    if config.limit == "auto" or config.extend:
        raise InputError(
            "`qagent evaluate` plays a fixed number of tasks. Pass --limit N, or play until a verdict with "
            "`qagent sweep --limit auto`, which takes a stored --baseline too."
        )
    if config.stop_early and not config.baseline:
        raise InputError("--stop-early needs a run to compare with. Pass --baseline SOURCE.")
    baseline = load_run(config.baseline) if config.baseline else None
    if baseline and config.stop_early:
        plan = replace(plan, policy=policy_for(config.policy, baseline))
    folder = _output_folder(plan)
    return _evaluate(prepare_evaluation(plan, folder, baseline), folder, baseline)


def evaluate_arm(file: Path) -> None:
    """Run the arm that a sweep or a search has written to this file."""
    plan, folder, is_paced = read_arm_file(file)
    [arm] = plan.arms
    if is_paced or not is_done(plan, arm, folder):
        check_suites_and_arms(plan, [arm])
    stopping = arm.early_stopping
    baseline = load_run(stopping.baseline) if stopping and stopping.baseline else None
    # The sweep finishes and logs a run that it has paused, once no verdict needs more of it.
    with suppress(Paused):
        _evaluate(plan, folder, baseline, is_paced=is_paced)


def _evaluate(plan: Plan, folder: Path, baseline: Run | None, *, is_paced: bool = False) -> Evaluation:
    config, [arm], began = plan.config, plan.arms, time.time()
    with open_journal(folder) as journal:
        journal.orders, journal.is_paced = arm.settings.orders, is_paced
        done = not is_paced and is_done(plan, arm, folder)
        earlier = resuming.run_to_continue(resuming.linked_run(folder), folder, is_done=done)
        with active_run(f"{short_model_name(plan.model)} {arm.label}", config.experiment, earlier) as tracked:
            run_id = tracked.info.run_id
            if config.register:
                registry.ensure_model(config.register)
            journal.on_begin = partial(_link_folder_to_run, plan, folder, run_id)
            if done:
                journal.on_begin()
            else:
                if arm.early_stopping and baseline:
                    journal.watcher = early_stop_watcher(arm.early_stopping, baseline, plan.gate_policy)
                _play(plan, journal, run_id)
            run = replace(load_run(folder), reused_before=began)
            log_arm(arm, run, folder, run_id, config.traces, baseline)
            nested = parent_of(tracked) is not None
        version = _register(config.register, run, run_id)
        link.write_link(folder, run_id, logged=True)
    return Evaluation(run, folder, run_id, nested, view_of(tracked), version, config.policy)


def _register(name: str | None, run: Run, run_id: str) -> str | None:
    if not name:
        return None
    if not (run.manifest and run.manifest.finished):
        logger.warning("%s was stopped early, so it was not registered.", run.name)
        return None
    try:
        return register_run(name, run, run_id, is_baseline=False).uri
    except StoreError as error:
        raise RunError(f"The episodes are saved, and the same command registers them. {error}") from None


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


def _output_folder(plan: Plan) -> Path:
    config, [arm] = plan.config, plan.arms
    # The config's mapping for a precision holds settings that are part of the run's identity.
    own = config.precisions if arm.precision.mapped_name else (str(arm.precision),)
    alone = config.model_copy(update={"precisions": own})
    return output_folder(alone, None if arm.is_endpoint else config.model, arm.label, _is_finished_and_logged)


def _is_finished_and_logged(folder: Path) -> bool:
    return is_complete(folder) and link.read_link(folder).logged


def _link_folder_to_run(plan: Plan, folder: Path, run_id: str) -> None:
    """Call this only once the folder is known to hold no other run, so that a refusal changes nothing."""
    [arm] = plan.arms
    link.write_link(folder, run_id, logged=False)
    resuming.write_config(folder / CONFIG_FILE, plan.config)
    tags = {COMMAND_TAG: "evaluate", _PRECISION_TAG: str(arm.precision)}
    # The model is loaded by now, so a store that has just gone down must not stop the episodes.
    with _only_warning(folder):
        results.log_files([folder / CONFIG_FILE])
        results.set_tags(tags | ({ROLE_TAG: arm.role.value} if arm.role else {}))
        results.log_params(arm_parameters(arm))


def _play(plan: Plan, journal: Journal, run_id: str) -> None:
    from qagent_mlflow.harness.evaluate import run_suites

    [arm] = plan.arms
    folder, checks = journal.folder, arm.settings.checks
    journal.endpoint_url, journal.stack_hash = arm.precision.url, stack_hash(arm)
    journal.sweep_fields = _planned_fields(plan)
    try:
        if checks and not (folder / EPISODES_FILE).exists():
            enforce(resource_results([arm]))
        with uploading(run_id, journal), arm.backend.start(arm, folder) as started:
            if checks and arm.backend.probe_after_start:
                enforce([probe_result(arm, started.model, plan.suites.of(arm.settings))])
            # lm-eval builds the suites again, from their task files.
            plan.suites.forget()
            run_suites(started, arm.settings, journal)
    except BaseException as error:
        with _only_warning(folder):
            results.log_files([] if arm.settings.is_private else [server_log(folder, arm.backend.name)])
        if isinstance(error, RunError) and journal.begun:
            raise RunError(
                f"{error}\nThe finished episodes are in {folder}. Run the same command again to resume, or "
                f"on another machine pass --resume {run_id}."
            ) from None
        raise


@contextmanager
def _only_warning(folder: Path) -> Iterator[None]:
    """Turn a failure of the store into a warning."""
    try:
        yield
    except QagentError as error:
        logger.warning("%s The files are in %s.", error, folder)
