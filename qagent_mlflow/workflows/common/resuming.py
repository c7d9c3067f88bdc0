"""Links an output folder to its MLflow run, so that a command can resume."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from qagent_mlflow.analysis.play_rules import outdated_rules
from qagent_mlflow.config.fields import NotStored
from qagent_mlflow.config.loading import overlay, read_settings, validated
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import (
    CONFIG_FILE,
    EPISODES_FILE,
    MANIFEST_FILE,
    has_episodes,
    locked,
    save_file,
)
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.tracking.download import download_run, read_artifact
from qagent_mlflow.tracking.store import (
    COMMAND_TAG,
    TrackedRun,
    children_of,
    existing_run,
    few_retries,
    find_run,
)
from qagent_mlflow.workflows.common.sources import as_run_id

_LINK_FILE = "mlflow.json"


@dataclass(frozen=True)
class RunLink:
    run_id: str | None = None
    # Whether that run has all that the folder has.
    logged: bool = False
    # The runs that it extends.
    earlier: tuple[str, ...] = ()


def read_link(folder: Path) -> RunLink:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads((folder / _LINK_FILE).read_bytes())
        return RunLink(as_run_id(stored["run_id"]), bool(stored["logged"]), tuple(stored["earlier"]))
    return RunLink()


def write_link(folder: Path, run_id: str, *, logged: bool) -> None:
    old = read_link(folder)
    earlier = tuple(each for each in (*old.earlier, old.run_id) if each and each != run_id)
    save_file(folder / _LINK_FILE, json.dumps(asdict(RunLink(run_id, logged, earlier))) + "\n")


def linked_run(folder: Path) -> TrackedRun | None:
    """Return the folder's MLflow run, or None if it has none or the run is deleted or in another store."""
    with few_retries():
        return existing_run(read_link(folder).run_id)


def can_continue(run: TrackedRun, folder: Path) -> bool:
    """Return whether more episodes may be added to this MLflow run.

    A finished run never changes, because its curves cannot be taken back and a version may rest on it.

    Nor may a run take in other episodes than those that it has begun to upload.
    """
    own = read_link(folder).run_id == run.info.run_id and (folder / EPISODES_FILE).exists()
    return run.info.status != "FINISHED" and (own or COMMAND_TAG not in run.data.tags)


def write_config(path: Path, config: Config) -> None:
    stored = config.model_dump(mode="json", exclude=Config.names_with(NotStored), exclude_none=True)
    save_file(path, yaml.safe_dump(stored, sort_keys=False))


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
    stored = made_by and read_artifact(run_id, CONFIG_FILE, lambda file: read_settings(file, "config file"))
    if not stored:
        raise InputError(f"{refusal}, because it has no stored config. Start again without --resume.")
    given: dict[str, Any] = config.model_dump(exclude_unset=True) | {"resume": run_id}
    given["output"] = config.output or Path("qagent-runs", f"resume-{run_id[:8]}")
    return validated(Config, overlay(stored, given), f"the config of run {run_id}"), run.data.tags


def check_rules_unchanged(config: Config, folder: Path, runs: Sequence[Path], command: Sequence[str]) -> None:
    """Refuse to add episodes to runs that an earlier release played by other rules."""
    for run in runs:
        if not ((run / MANIFEST_FILE).exists() and (run / EPISODES_FILE).exists()):
            continue
        if changes := outdated_rules(read_manifest(run / MANIFEST_FILE)):
            if not (folder / CONFIG_FILE).exists():
                write_config(folder / CONFIG_FILE, config)
            again = ["qagent", *command, "--config", str(folder / CONFIG_FILE), "--output", f"{folder}-again"]
            raise InputError(
                f"{run} cannot be resumed, because this release of qagent plays episodes by other rules: "
                f"{'; '.join(changes)}. Its episodes are unchanged, and you can still open them. To run it "
                f"again:\n{shlex.join(again)}"
            )


def restore(folder: Path, run_id: str) -> None:
    """Download the episodes that the MLflow run has and the folder lacks."""
    with locked(folder):
        _claim(folder, run_id)
        download_run(run_id, folder)


def restore_sweep(folder: Path, run_id: str) -> None:
    with locked(folder), few_retries():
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
