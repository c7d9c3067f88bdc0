"""Gives a sweep its own copy of a stored baseline, so that the sweep opens and compares like any other."""

from dataclasses import replace
from pathlib import Path

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import (
    BASELINE_CONFIG_FILE,
    CONFIG_FILE,
    EPISODES_FILE,
    MANIFEST_FILE,
    locked,
)
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.role import Role
from qagent_mlflow.store import resuming
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.publish import log_run
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.tracking import results
from qagent_mlflow.tracking.store import COMMAND_TAG, TrackedRun, active_run, children_of


def check_folder(baseline: StoredBaseline | None, folder: Path) -> None:
    """Refuse an output folder whose runs were played beside another baseline, or beside one of their own."""
    if not ((folder / CONFIG_FILE).exists() and any(folder.glob(f"*/{EPISODES_FILE}"))):
        return
    reuses_baseline = bool(load_config(folder / CONFIG_FILE).baseline)
    if reuses_baseline and not baseline:
        raise InputError(
            f"{folder} holds a sweep that reused a stored baseline. Pass the same --baseline to resume it, "
            "or choose another --output."
        )
    if baseline and not (reuses_baseline and _is_copy(folder / baseline.run.name, baseline)):
        raise InputError(
            f"{folder} holds runs that were compared with another baseline. Choose another --output."
        )


def copy_baseline(baseline: StoredBaseline, folder: Path, parent: TrackedRun) -> tuple[Run, str]:
    """Store the copy in the sweep's folder and as a child of its run. Return it with that child's id."""
    name = baseline.run.name
    own = folder / name
    resuming.write_config(folder / BASELINE_CONFIG_FILE, baseline.config)
    with locked(own):
        journal = Journal(own)
        journal.write(baseline.run.episodes)
        journal.write_manifest(baseline.manifest.model_copy(update={"role": Role.BASELINE}))
        resuming.write_config(own / CONFIG_FILE, baseline.config)
    run = replace(load_run(own), name=name, role=Role.BASELINE)
    results.log_files([folder / BASELINE_CONFIG_FILE])
    child = children_of(parent).get(name)
    if not (child and child.info.status == "FINISHED"):
        with active_run(name, None, child) as child:
            results.set_tags(
                {
                    COMMAND_TAG: "reuse",
                    "qagent.role": Role.BASELINE.value,
                    "qagent.reused_from": baseline.source,
                }
            )
            results.log_files([own / CONFIG_FILE])
            log_run(run, own, child.info.run_id, traces=0)
    resuming.write_link(own, child.info.run_id, logged=True)
    return run, child.info.run_id


def _is_copy(folder: Path, baseline: StoredBaseline) -> bool:
    if not (folder / MANIFEST_FILE).exists():
        return False
    copy = read_manifest(folder / MANIFEST_FILE)
    return copy.model_dump(exclude={"role"}) == baseline.manifest.model_dump(exclude={"role"})
