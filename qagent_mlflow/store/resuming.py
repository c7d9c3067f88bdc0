"""Resumes a command from its output folder or from its MLflow run."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from qagent_mlflow.agent.journal import MORE_TRIALS
from qagent_mlflow.analysis.manifest_diff import outdated_rules
from qagent_mlflow.analysis.run import Origin
from qagent_mlflow.config.fields import Identity
from qagent_mlflow.config.loading import load_config, overlay, read_config, validated, write_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import (
    CONFIG_FILE,
    EPISODES_FILE,
    MANIFEST_FILE,
    has_episodes,
    locked,
    parent_command,
)
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.report.commands import again_command
from qagent_mlflow.report.notes import rule_changes_text
from qagent_mlflow.store.folder_names import RUNS_FOLDER
from qagent_mlflow.store.link import as_run_id, read_link, write_link
from qagent_mlflow.tracking.download import read_artifact
from qagent_mlflow.tracking.evidence import download_run, holds_evidence, is_sealed
from qagent_mlflow.tracking.store import (
    COMMAND_TAG,
    TrackedRun,
    children_of,
    existing_run,
    find_run,
)


def linked_run(folder: Path) -> TrackedRun | None:
    """Return the folder's MLflow run, or None if it has none or the run is deleted or in another store."""
    return existing_run(read_link(folder).run_id)


def _can_continue(run: TrackedRun, folder: Path) -> bool:
    """Return whether more episodes may be added to this MLflow run.

    A finished run never changes, because its curves cannot be taken back and a version may rest on it.

    Nor may a run take in other episodes than those that it has begun to upload.
    """
    own = read_link(folder).run_id == run.info.run_id and (folder / EPISODES_FILE).exists()
    return not is_sealed(run) and (own or COMMAND_TAG not in run.data.tags)


def run_to_continue(run: TrackedRun | None, folder: Path, *, is_done: bool) -> TrackedRun | None:
    """Return the MLflow run if the folder's episodes belong in it, and otherwise None."""
    if run and (_can_continue(run, folder) or (is_done and holds_evidence(run, folder))):
        return run
    return None


def check_config_is_ours(folder: Path) -> None:
    """Refuse an output folder in which the run's stored config would replace a file of the user's."""
    if (folder / CONFIG_FILE).exists() and not (has_episodes(folder) or read_link(folder).run_id):
        raise InputError(
            f"{folder} holds no run, but has a {CONFIG_FILE}, which this run would replace with its own. "
            "Rename that file, or choose another --output."
        )


def resumed(config: Config, command: str) -> tuple[Config, Mapping[str, str]]:
    """For --resume, return the run's stored config with the given options applied over it, and the run's
    tags.
    """
    if not config.resume:
        return config, {}
    if not (run_id := as_run_id(config.resume)):
        raise InputError(
            f"--resume takes an MLflow run id of 32 hex digits, not {config.resume!r}. To resume the run in "
            "a folder, repeat its command with --output FOLDER."
        )
    run = find_run(run_id)
    if run.info.lifecycle_stage != "active":
        raise InputError(f"Run {run_id} was deleted. Restore it in MLflow first.")
    made_by = run.data.tags.get(COMMAND_TAG)
    refusal = f"`qagent {command}` cannot resume run {run_id}"
    if made_by not in (None, command):
        raise InputError(f"{refusal}, because `qagent {made_by}` made it. Use `qagent {made_by} --resume`.")
    stored = made_by and read_artifact(run_id, CONFIG_FILE, read_config)
    if not stored:
        raise InputError(f"{refusal}, because it has no stored config. Start again without --resume.")
    given: dict[str, Any] = config.model_dump(exclude_unset=True) | {"resume": run_id}
    given["output"] = config.output or Path(RUNS_FOLDER, f"resume-{run_id[:8]}")
    return validated(Config, overlay(stored, given), f"the config of run {run_id}"), run.data.tags


def check_rules_unchanged(config: Config, folder: Path, runs: Iterable[Path], origin: Origin) -> None:
    """Refuse to add episodes to runs that an earlier release played by other rules."""
    for run in runs:
        if not ((run / MANIFEST_FILE).exists() and (run / EPISODES_FILE).exists()):
            continue
        if changes := outdated_rules(read_manifest(run / MANIFEST_FILE)):
            if not (folder / CONFIG_FILE).exists():
                write_config(folder / CONFIG_FILE, config)
            raise InputError(
                f"{run} cannot be resumed, because this release of qagent plays episodes by other rules: "
                f"{rule_changes_text(changes)}. Its episodes are unchanged, and you can still open them. To "
                f"run it again:\n{again_command(origin, output=f'{folder}-again')}"
            )


def check_same_settings(config: Config, folder: Path, command: str) -> None:
    """Refuse a change to a sweep's fixed options at once. Each run's manifest checks the rest later."""
    if (folder / EPISODES_FILE).exists():
        raise InputError(f"{folder} holds a single run, not a {command}. Choose another --output.")
    if config.resume:
        earlier = resumed(Config(resume=config.resume), command)[0]
    elif (folder / CONFIG_FILE).exists() and any(
        path.stat().st_size for path in folder.glob(f"*/{EPISODES_FILE}")
    ):
        if (held := parent_command(folder)) != command:
            raise InputError(f"{folder} holds a {held}, not a {command}. Choose another --output.")
        earlier = load_config(folder / CONFIG_FILE)
    else:
        return
    has_default_temperature = earlier.temperature is None and config.temperature is None
    if has_default_temperature and earlier.trials == 1 and config.trials > 1:
        raise InputError(
            f"This {command} began with one greedy trial. Several trials are sampled at a higher "
            f"temperature, so the two cannot be mixed. {MORE_TRIALS}"
        )
    changes = [
        f"{name} was {getattr(earlier, name)} and is now {getattr(config, name)}"
        for name in sorted(Config.names_with(Identity.FIXED))
        if getattr(earlier, name) != getattr(config, name)
    ]
    if changes:
        where = f"Run {config.resume} is" if config.resume else f"{folder} holds"
        raise InputError(
            f"{where} a {command} with other settings: {'; '.join(changes)}. Use the same settings to resume "
            "it, or start a new one with another --output."
        )


def restore(folder: Path, run_id: str) -> None:
    """Download the episodes that the MLflow run has and the folder lacks."""
    with locked(folder):
        _claim(folder, run_id)
        download_run(run_id, folder)


def restore_sweep(folder: Path, run_id: str) -> None:
    with locked(folder):
        _claim(folder, run_id)
        children = children_of(find_run(run_id))
    for name, child in children.items():
        if COMMAND_TAG in child.data.tags and re.fullmatch(r"\w[\w.+-]*", name):
            restore(folder / name, child.info.run_id)


def _claim(folder: Path, run_id: str) -> None:
    link = read_link(folder)
    if run_id in (link.run_id, *link.earlier):
        return
    if has_episodes(folder):
        raise InputError(
            f"{folder} holds the episodes of a different run, not those of run {run_id}. Choose another "
            "--output."
        )
    write_link(folder, run_id, logged=False)
