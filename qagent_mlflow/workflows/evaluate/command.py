"""`qagent evaluate`: runs one arm, from its checkpoint to its MLflow run."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from qagent_mlflow.agent.journal import is_complete, open_journal
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError, RunError, StoreError
from qagent_mlflow.io.garbage import rare_collections
from qagent_mlflow.plan.arms import Plan, plan_evaluation
from qagent_mlflow.registry.registering import register_run
from qagent_mlflow.store import link, resuming
from qagent_mlflow.store.completion import is_done
from qagent_mlflow.store.folder_names import output_folder, short_model_name
from qagent_mlflow.store.live_log import LiveLog
from qagent_mlflow.store.policies import policy_for
from qagent_mlflow.store.publish import log_arm, log_settings
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.store.stored_run import StoredRun
from qagent_mlflow.tracking import registry
from qagent_mlflow.tracking.links import RunView, view_of
from qagent_mlflow.tracking.store import PRECISION_TAG, active_run, parent_of
from qagent_mlflow.tracking.uploads import upload_limits
from qagent_mlflow.workflows.evaluate.play import link_folder, play
from qagent_mlflow.workflows.preparation import prepare_evaluation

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


@rare_collections()
def evaluate(config: Config, precision: str | None = None) -> Evaluation:
    """Run the config's suites at one precision. Calling it again with the same options resumes the run."""
    config, tags = resuming.resumed(config, "evaluate")
    plan = plan_evaluation(config, precision or (None if config.base_url else tags.get(PRECISION_TAG)))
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


def _evaluate(plan: Plan, folder: Path, baseline: Run | None) -> Evaluation:
    config, [arm], began = plan.config, plan.arms, time.time()
    with open_journal(folder) as journal:
        done = is_done(plan, arm, folder)
        earlier = resuming.run_to_continue(resuming.linked_run(folder), folder, is_done=done)
        with active_run(f"{short_model_name(plan.model)} {arm.label}", config.experiment, earlier) as tracked:
            run_id = tracked.info.run_id
            if config.register:
                registry.ensure_model(config.register)
            if done:
                link_folder(plan, folder, run_id)
                log_settings(arm, folder, run_id)
            else:
                with upload_limits(), LiveLog(arm, folder, run_id) as live:
                    play(plan, journal, run_id, baseline, live.begin)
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


def _output_folder(plan: Plan) -> Path:
    config, [arm] = plan.config, plan.arms
    # The config's mapping for a precision holds settings that are part of the run's identity.
    own = config.precisions if arm.precision.mapped_name else (str(arm.precision),)
    alone = config.model_copy(update={"precisions": own})
    return output_folder(alone, None if arm.is_endpoint else config.model, arm.label, _is_finished_and_logged)


def _is_finished_and_logged(folder: Path) -> bool:
    return is_complete(folder) and link.read_link(folder).logged
