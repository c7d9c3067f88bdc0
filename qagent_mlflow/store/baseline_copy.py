"""Gives a sweep its own copy of a stored baseline, so that the sweep opens and compares like any other."""

from dataclasses import replace
from pathlib import Path

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.loading import load_config, write_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.episode import read_episodes
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import (
    CONFIG_FILE,
    EPISODES_FILE,
    MANIFEST_FILE,
    has_episodes,
    locked,
)
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.plan.entries import listed_precisions, settings_of
from qagent_mlflow.plan.parameters import run_parameters
from qagent_mlflow.role import Role
from qagent_mlflow.store import link
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.extensions import extends, latest_extension
from qagent_mlflow.store.publish import log_run
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.tracking import results
from qagent_mlflow.tracking.store import COMMAND_TAG, ROLE_TAG, TrackedRun, active_run, children_of


def check_folder(baseline: StoredBaseline | None, folder: Path) -> None:
    """Refuse an output folder whose runs were played beside another baseline, or beside one of their own."""
    if not ((folder / CONFIG_FILE).exists() and any(folder.glob(f"*/{EPISODES_FILE}"))):
        # No sweep has played here, but an evaluation may have used the folder that the copy would take.
        if baseline:
            _check_room_for_copy(baseline, folder / baseline.run.name)
        return
    reuses_baseline = bool(load_config(folder / CONFIG_FILE).baseline)
    if reuses_baseline and not baseline:
        raise InputError(
            f"{folder} holds a sweep that reused a stored baseline. Pass the same --baseline to resume it, "
            "or choose another --output."
        )
    if baseline and not (reuses_baseline and _holds(folder / baseline.run.name, baseline)):
        raise InputError(
            f"{folder} holds runs that were compared with another baseline. Choose another --output."
        )


def _check_room_for_copy(baseline: StoredBaseline, folder: Path) -> None:
    if has_episodes(folder) and not _holds(folder, baseline):
        raise InputError(
            f"{folder} holds another run, which the copy of the baseline would replace. Choose another "
            "--output."
        )


def with_earlier_extension(baseline: StoredBaseline, config: Config, folder: Path) -> StoredBaseline:
    """With --limit auto, start from what earlier sweeps added to the baseline, unless this one began."""
    if config.limit != "auto" or config.resume or (folder / baseline.run.name / MANIFEST_FILE).exists():
        return baseline
    # A folder has the text of private episodes, which their copy in the store lacks.
    if not baseline.run_id and any(episode.private for episode in baseline.run.facts):
        return baseline
    run = latest_extension(baseline.run, baseline.tracked_id)
    return replace(baseline, run=run, manifest=run.manifest or baseline.manifest)


def copy_baseline(baseline: StoredBaseline, folder: Path, parent: TrackedRun) -> tuple[Run, str]:
    """Store the copy in the sweep's folder and as a child of its run. Return it with that child's id."""
    name = baseline.run.name
    own = folder / name
    child = children_of(parent).get(name)
    if not _is_copy(own, baseline) and _holds(own, baseline):
        # The sweep logs an extension itself, once it is long enough.
        return replace(load_run(own), name=name, role=Role.BASELINE), child.info.run_id if child else ""
    with locked(own):
        journal = Journal(own)
        # The folder's own episodes stay, since they may have the private text that the store's lack.
        if not _has_whole_copy(own, baseline):
            journal.write(baseline.run.episodes)
        journal.write_manifest(baseline.manifest.model_copy(update={"role": Role.BASELINE}))
        write_config(own / CONFIG_FILE, baseline.config)
    run = replace(load_run(own), name=name, role=Role.BASELINE)
    if not (child and child.info.status == "FINISHED"):
        with active_run(name, None, child) as child:
            results.set_tags(
                {
                    COMMAND_TAG: "reuse",
                    ROLE_TAG: Role.BASELINE.value,
                    "qagent.reused_from": baseline.source,
                }
            )
            results.log_files([own / CONFIG_FILE])
            log_run(run, own, child.info.run_id, traces=0)
            results.log_params(_parameters(baseline))
    link.write_link(own, child.info.run_id, logged=True)
    return run, child.info.run_id


def _parameters(baseline: StoredBaseline) -> dict[str, str]:
    """Return the parameters that the baseline would have as an arm that was played."""
    config, manifest = baseline.config, baseline.manifest
    own = listed_precisions(config)
    settings = settings_of(config, own[0]) if own else config.arm_settings()
    return run_parameters(settings, baseline.run.name, manifest.engine.backend, manifest)


def _holds(folder: Path, baseline: StoredBaseline) -> bool:
    """Return whether the folder has a copy of the baseline, or an extension of it."""
    if _is_copy(folder, baseline):
        return True
    is_extended = (folder / MANIFEST_FILE).exists() and read_manifest(folder / MANIFEST_FILE).orders
    return bool(is_extended) and extends(load_run(folder), baseline.run)


def _has_whole_copy(folder: Path, baseline: StoredBaseline) -> bool:
    file = folder / EPISODES_FILE
    if not (_is_copy(folder, baseline) and file.exists()):
        return False
    return len(read_episodes(file)) == len(baseline.run.episodes)


def _is_copy(folder: Path, baseline: StoredBaseline) -> bool:
    if not (folder / MANIFEST_FILE).exists():
        return False
    copy = read_manifest(folder / MANIFEST_FILE)
    return copy.model_dump(exclude={"role"}) == baseline.manifest.model_dump(exclude={"role"})
