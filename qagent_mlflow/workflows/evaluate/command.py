"""`qagent evaluate`: runs one arm, from its checkpoint to its MLflow run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qagent_mlflow.agent.journal import Journal, is_complete, open_journal
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError, QagentError, RunError
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE, is_sweep_folder, server_log
from qagent_mlflow.role import Role
from qagent_mlflow.tracking import registry, results
from qagent_mlflow.tracking.links import how_to_view
from qagent_mlflow.tracking.store import COMMAND_TAG, active_run, parent_of, store_errors
from qagent_mlflow.tracking.uploads import drop_parts, uploading
from qagent_mlflow.workflows.common import resuming
from qagent_mlflow.workflows.common.arms import Plan, plan_evaluation
from qagent_mlflow.workflows.common.completion_check import is_done, request_hash
from qagent_mlflow.workflows.common.folder_names import output_folder, short_model_name
from qagent_mlflow.workflows.common.parameters import arm_parameters
from qagent_mlflow.workflows.common.publish import log_run
from qagent_mlflow.workflows.common.sources import load_run
from qagent_mlflow.workflows.common.traffic import with_pinned_traffic
from qagent_mlflow.workflows.common.versions.registering import register_run
from qagent_mlflow.workflows.doctor.config import check_registrable, check_suites_and_arms
from qagent_mlflow.workflows.doctor.probes import probe_result
from qagent_mlflow.workflows.doctor.resources import resource_results
from qagent_mlflow.workflows.doctor.results import enforce
from qagent_mlflow.workflows.evaluate.early_stop import early_stop_watcher

_PRECISION_TAG, _ROLE_TAG = "qagent.precision", "qagent.role"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    run: Run
    output: Path
    run_id: str
    # Whether the MLflow run is the child of another, as in a sweep.
    nested: bool
    how_to_view: list[str]
    # With --register: models:/NAME/NUMBER.
    version: str | None = None
    # The policy file that the options named, for the gate that follows.
    policy: Path | None = None


def evaluate(config: Config, precision: str | None = None) -> Evaluation:
    """Run the config's suites at one precision. Calling it again with the same options resumes the run."""
    config, tags = resuming.resumed(config, "evaluate")
    plan = plan_evaluation(config, precision or (None if config.base_url else tags.get(_PRECISION_TAG)))
    config, [arm] = plan.config, plan.arms
    check_registrable(config.register, [arm])
    if config.register and arm.role in (Role.CONTROL, Role.REPAIR_CONTROL):
        raise InputError(
            "A sweep's control run is only there for comparison, so it cannot be registered as a version. "
            "Leave out --register."
        )
    baseline = load_run(config.baseline) if config.baseline else None
    watcher = early_stop_watcher(arm.early_stopping, baseline)
    folder = _prepare_folder(plan)
    plan = with_pinned_traffic(plan, folder)
    config, [arm] = plan.config, plan.arms
    if not is_done(arm, folder):
        check_suites_and_arms(arm.settings, [arm])

    with open_journal(folder) as journal:
        done, earlier = is_done(arm, folder), resuming.linked_run(folder)
        reopened = earlier if earlier and (done or resuming.can_continue(earlier, folder)) else None
        with active_run(
            f"{short_model_name(plan.model)} {arm.label}", config.experiment, reopened
        ) as tracked:
            run_id = tracked.info.run_id
            if config.register:
                with store_errors(InputError, "Check that you may write models to it."):
                    registry.ensure_model(config.register)
            link = partial(_link_folder_to_run, plan, folder, run_id)
            if done:
                link()
            else:
                journal.on_begin, journal.watcher, journal.endpoint_url = link, watcher, arm.precision.url
                journal.request_hash, journal.sweep_fields = request_hash(arm), _sweep_fields(config)
                _play(arm, journal, run_id)
            run = load_run(folder)
            logger.info("The episodes are saved in %s. Logging them to MLflow.", folder)
            with store_errors(
                RunError, f"The episodes are safe in {folder}. Run the same command again to upload them."
            ):
                results.log_params(arm_parameters(arm, run.manifest))
                log_run(run, folder, run_id, config.traces, baseline)
                drop_parts(run_id)
                nested = parent_of(tracked) is not None
        version = _register(config.register, run, run_id)
        resuming.write_link(folder, run_id, logged=True)
    return Evaluation(run, folder, run_id, nested, how_to_view(tracked), version, config.policy)


def _register(name: str | None, run: Run, run_id: str) -> str | None:
    if not name:
        return None
    if not (run.manifest and run.manifest.finished):
        logger.warning("%s was stopped early, so it was not registered.", run.name)
        return None
    return register_run(name, run, run_id, is_baseline=False).uri


def _sweep_fields(config: Config) -> dict[str, object]:
    """Return what a sweep knows that `qagent gate` needs in order to reach the same verdict."""
    if not config.role:
        return {}
    return {
        "role": config.role,
        "sweep_candidates": config.candidate_count,
        "sweep_policy_hash": config.sweep_policy_hash,
        "seen_scenarios": config.seen_scenarios,
    }


def _prepare_folder(plan: Plan) -> Path:
    """Choose the output folder, fetch a resumed run's episodes into it, and check that it can go on."""
    config, [arm] = plan.config, plan.arms
    # The config's mapping for a precision holds settings that are part of the run's identity.
    own = config.precisions if arm.precision.mapped_name else (str(arm.precision),)
    alone = config.model_copy(update={"precisions": own})
    folder = output_folder(
        alone, None if arm.is_endpoint else config.model, arm.label, _is_finished_and_logged
    )
    if is_sweep_folder(folder):
        raise InputError(
            f"{folder} holds a sweep. Run `qagent sweep` to go on with it, or choose another --output."
        )
    if config.resume:
        resuming.restore(folder, config.resume)
    resuming.check_rules_unchanged(config, folder, [folder], ["evaluate", "--precision", str(arm.precision)])
    return folder


def _is_finished_and_logged(folder: Path) -> bool:
    return is_complete(folder) and resuming.read_link(folder).logged


def _link_folder_to_run(plan: Plan, folder: Path, run_id: str) -> None:
    """Call this only once the folder is known to hold no other run, so that a refusal changes nothing."""
    [arm] = plan.arms
    resuming.write_link(folder, run_id, logged=False)
    resuming.write_config(folder / CONFIG_FILE, plan.config)
    tags = {COMMAND_TAG: "evaluate", _PRECISION_TAG: str(arm.precision)}
    # The model is loaded by now, so a store that has just gone down must not stop the episodes.
    with _only_warning(folder):
        results.log_files([folder / CONFIG_FILE])
        results.set_tags(tags | ({_ROLE_TAG: arm.role.value} if arm.role else {}))
        results.log_params(arm_parameters(arm))


def _play(arm: Arm, journal: Journal, run_id: str) -> None:
    from qagent_mlflow.harness.evaluate import run_suites

    folder, checks = journal.folder, arm.settings.checks
    try:
        if checks and not (folder / EPISODES_FILE).exists():
            enforce(resource_results([arm]))
        with uploading(run_id, journal), arm.backend.start(arm, folder) as started:
            if checks and arm.backend.probe_after_start:
                enforce([probe_result(arm, started.model)])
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
        with store_errors(RunError, f"The files are in {folder}."):
            yield
    except QagentError as error:
        logger.warning("%s", error)
