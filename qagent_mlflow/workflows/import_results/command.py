"""`qagent import`: others' results as an MLflow run."""

import re
from pathlib import Path

from qagent_mlflow.agent.journal import open_journal
from qagent_mlflow.analysis.error_rules import read_rules
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import FORMATS, read_results, results_name
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.store.folder_names import output_folder
from qagent_mlflow.store.publish import log_run
from qagent_mlflow.store.stored_run import StoredRun
from qagent_mlflow.tracking import results
from qagent_mlflow.tracking.links import view_of
from qagent_mlflow.tracking.store import active_run, parent_of
from qagent_mlflow.workflows.evaluate.command import Evaluation
from qagent_mlflow.workflows.import_results.judging import judge_responses


def import_results(
    path: Path, config: Config, *, download: bool = False, error_rules: Path | None = None
) -> Evaluation:
    """Import a file of results.

    With the config's `data` or with `download`, responses with no verdict are judged.
    """
    imported = read_results(path, read_rules(error_rules) if error_rules else [])
    if imported is None:
        raise InputError(f"{path} is not in a format that qagent imports. Give {FORMATS}.")
    name = re.sub(r"(\.(jsonl?|xml|[ct]sv|eval))?(\.gz)?$", "", results_name(path))

    def is_taken(folder: Path) -> bool:
        return (folder / EPISODES_FILE).exists() or (folder / MANIFEST_FILE).exists()

    folder = output_folder(config.model_copy(update={"model": name}), name, "import", is_taken)
    if is_taken(folder):
        raise InputError(f"{folder} already holds a run. Choose another --output.")
    episodes = imported.episodes
    if config.data or download:
        if imported.format != "ojbench":
            raise InputError(
                f"{path} is scored already, so there is nothing to judge. Leave out --data and --download."
            )
        episodes = judge_responses(episodes, config)
    with open_journal(folder) as journal:
        journal.write(episodes)
    run = StoredRun(name, episodes, None)
    with active_run(name, config.experiment) as tracked:
        results.log_params(
            {
                "imported_from": path.name,
                "format": imported.format,
                "model": config.model or imported.model,
                "user_simulator": imported.user_simulator,
            }
        )
        traces = config.traces if any(episode.messages for episode in episodes) else 0
        log_run(run, folder, tracked.info.run_id, traces)
        return Evaluation(run, folder, tracked.info.run_id, bool(parent_of(tracked)), view_of(tracked))
