"""`qagent evaluate`: one precision, from its checkpoint to its MLflow run."""

import logging
from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.agent.repair import parse_repairs
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError, QagentError, RunError
from qagent_mlflow.journal import EPISODES_FILE, Journal, is_complete, open_journal
from qagent_mlflow.options import Config
from qagent_mlflow.precision.spec import Precision, parse_precision
from qagent_mlflow.tracking import results
from qagent_mlflow.tracking.links import how_to_view
from qagent_mlflow.tracking.store import COMMAND_TAG, TrackedRun, active_run, has_parent, store_errors
from qagent_mlflow.tracking.uploads import drop_parts, uploading
from qagent_mlflow.workflows import resuming
from qagent_mlflow.workflows.arms import Arm, arms_of, own_precision, settled
from qagent_mlflow.workflows.backends import VLLM_LOG, start
from qagent_mlflow.workflows.checkup import check_machine, check_model
from qagent_mlflow.workflows.output import model_name, output_folder
from qagent_mlflow.workflows.preflight import check_all
from qagent_mlflow.workflows.publish import log_run
from qagent_mlflow.workflows.request import is_done, request_hash
from qagent_mlflow.workflows.sources import load_run
from qagent_mlflow.workflows.sweep_sources import CONFIG_FILE, is_sweep_folder
from qagent_mlflow.workflows.watch import gate_watcher

_PRECISION_TAG = "qagent.precision"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    run: Run
    output: Path
    run_id: str
    # Whether the MLflow run is another's child, as in a sweep.
    nested: bool
    how_to_view: list[str]


def evaluate(config: Config, precision: str | None = None) -> Evaluation:
    """Run the config's suites at one precision. The same call again resumes."""
    config, tags = resuming.resumed(config, "evaluate")
    config = settled(config)
    parse_repairs(config.repair)
    chosen = _choose(config, precision or (None if config.base_url else tags.get(_PRECISION_TAG)))
    [arm] = arms_of(config, [chosen])
    baseline = load_run(config.baseline) if config.baseline else None
    watcher = gate_watcher(config, baseline)
    folder = output_folder(
        config.model_copy(update={"precisions": (str(arm.precision),)}), chosen.label, _is_over
    )
    if is_sweep_folder(folder):
        raise InputError(
            f"{folder} holds a sweep. Run `qagent sweep` to go on with it, or choose another --output."
        )
    if config.resume:
        resuming.restore(folder, config.resume)
    resuming.check_rules_unchanged(config, folder, [folder], ["evaluate", "--precision", str(arm.precision)])
    if not is_done(arm, folder):
        check_all(config, [arm])
    with open_journal(folder) as journal:
        journal.watcher = watcher
        played = is_done(arm, folder)
        earlier = resuming.linked_run(folder)
        reopened = earlier if earlier and (played or resuming.may_go_on(earlier, folder)) else None
        with active_run(f"{model_name(config)} {chosen.label}", config.experiment, reopened) as tracked:

            def adopt() -> None:
                _adopt(folder, tracked, arm, chosen)

            if played:
                adopt()
            else:
                journal.on_begin, journal.request = adopt, request_hash(arm)
                _play(arm, journal, tracked.info.run_id)
            run = load_run(folder)
            logger.info("Saved in %s. Logging to MLflow.", folder)
            with store_errors(RunError, f"The episodes are safe in {folder}. The same command uploads them."):
                results.log_params(
                    {"model": run.manifest and run.manifest.weights.model, "precision": chosen.label}
                )
                log_run(config, run, folder, tracked.info.run_id, baseline)
                drop_parts(tracked.info.run_id)
        resuming.write_link(folder, tracked.info.run_id, logged=True)
    return Evaluation(run, folder, tracked.info.run_id, has_parent(tracked), how_to_view(tracked))


def _is_over(folder: Path) -> bool:
    return is_complete(folder) and resuming.read_link(folder).logged


def _adopt(folder: Path, tracked: TrackedRun, arm: Arm, precision: Precision) -> None:
    """Only once the folder's episodes are known to be this command's, so that a refusal changes nothing."""
    resuming.write_link(folder, tracked.info.run_id, logged=False)
    resuming.write_config(folder / CONFIG_FILE, arm.config)
    # The model is loaded by now, so a store that has just gone down must not stop the episodes.
    _try_to_log(folder / CONFIG_FILE, {COMMAND_TAG: "evaluate", _PRECISION_TAG: str(precision)})


def _play(arm: Arm, journal: Journal, run_id: str) -> None:
    from qagent_mlflow.harness.evaluate import run_suites

    folder = journal.folder
    try:
        if arm.config.checks and not (folder / EPISODES_FILE).exists():
            check_machine([arm])
        with uploading(run_id, journal), start(arm, folder) as subject:
            if arm.config.checks and arm.backend == "vllm":
                check_model(arm, subject.model)
            run_suites(subject, arm.config, journal)
    except BaseException as error:
        _try_to_log(folder / VLLM_LOG, {})
        if isinstance(error, RunError) and journal.begun:
            raise RunError(
                f"{error}\nFinished episodes are in {folder}. The same command resumes, "
                f"and on another machine --resume {run_id}."
            ) from None
        raise


def _choose(config: Config, precision: str | None) -> Precision:
    if precision:
        return parse_precision(precision)
    if len(config.precisions) > 1:
        raise InputError(
            f"The config has several precisions ({', '.join(config.precisions)}). Pass --precision."
        )
    return parse_precision(config.precisions[0]) if config.precisions else own_precision(config)


def _try_to_log(file: Path, tags: dict[str, str]) -> None:
    try:
        with store_errors(RunError, f"The files are in {file.parent}."):
            results.log_files([file])
            results.set_tags(tags)
    except QagentError as error:
        logger.warning("%s", error)
