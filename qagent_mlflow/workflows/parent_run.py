"""The parent run of a sweep or a search, around the child runs that it starts."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qagent_mlflow.agent.journal import is_complete
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.loading import write_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.plan.entries import listed_precisions
from qagent_mlflow.plan.parameters import arm_parameters, shared_parameters
from qagent_mlflow.store import link, resuming
from qagent_mlflow.store.folder_names import short_model_name
from qagent_mlflow.tracking import registry, results
from qagent_mlflow.tracking.store import COMMAND_TAG, TrackedRun, active_run, current_run, rename_run
from qagent_mlflow.tracking.uploads import upload_limits

logger = logging.getLogger(__name__)


def is_finished_and_logged(folder: Path) -> bool:
    runs = (path.parent for path in folder.glob(f"*/{EPISODES_FILE}"))
    return link.read_link(folder).logged and all(map(is_complete, runs))


@contextmanager
def open_parent_run(config: Config, model: str | None, folder: Path, command: str) -> Iterator[TrackedRun]:
    """Open the run, and store the config in it and in the folder, so that either can resume the command."""
    with active_run(_run_name(model, command), config.experiment, resuming.linked_run(folder)) as parent:
        link.write_link(folder, parent.info.run_id, logged=False)
        write_config(folder / CONFIG_FILE, config)
        results.set_tags({COMMAND_TAG: command})
        results.log_files([folder / CONFIG_FILE])
        precisions = ",".join(map(str, listed_precisions(config)))
        results.log_params({"precisions": precisions, "baseline": config.baseline})
        if config.register:
            registry.ensure_model(config.register)
        logger.info("To resume on another machine, run: qagent %s --resume %s", command, parent.info.run_id)
        with upload_limits():
            yield parent


def log_shared_parameters(plan: Plan, runs: Mapping[str, Run]) -> None:
    """Log the values that all the arms used. `runs` has those that finished, by label.

    An endpoint's model is known only now, so a run that was opened without one is named after it.
    """
    used = [arm_parameters(arm, runs[arm.label].manifest) for arm in plan.arms if arm.label in runs]
    results.log_params(shared_parameters(used))
    if models := [run.manifest.weights.model for run in runs.values() if run.manifest]:
        command = current_run().data.tags[COMMAND_TAG]
        rename_run(_run_name(None, command), _run_name(models[0], command))


def _run_name(model: str | None, command: str) -> str:
    return f"{short_model_name(model)} {command}"
