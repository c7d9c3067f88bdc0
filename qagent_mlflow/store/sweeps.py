"""A whole sweep as a SOURCE: its output folder, or its parent run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.roles import CONTROL_LABEL, REPAIR_ROLES, run_name
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE, EPISODES_FILE, is_sweep_folder
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.plan.entries import listed_precisions
from qagent_mlflow.role import Role
from qagent_mlflow.store.link import as_run_id
from qagent_mlflow.store.sources import load_run


def load_sweep(source: str | Path) -> list[Run] | None:
    """Return a sweep's runs, the baseline first, or None if the source is not a sweep."""
    folder = user_path(source)
    if is_sweep_folder(folder):
        found = {path.parent.name: str(path.parent) for path in folder.glob(f"*/{EPISODES_FILE}*")}
        return _runs(source, load_config(folder / CONFIG_FILE), found)
    if not (run_id := as_run_id(source)):
        return None
    from qagent_mlflow.tracking.download import read_artifact
    from qagent_mlflow.tracking.store import COMMAND_TAG, children_of, find_run

    run = find_run(run_id)
    is_sweep = run.data.tags.get(COMMAND_TAG) == "sweep"
    if not (is_sweep and (config := read_artifact(run_id, CONFIG_FILE, load_config))):
        return None
    found = {name: child.info.run_id for name, child in children_of(run).items()}
    return _runs(source, config, found)


def reused_label(config: Config, found: Mapping[str, str]) -> str:
    """Return the name of a sweep's copy of its stored baseline.

    `found` has each child's SOURCE by its name.
    """
    played = {precision.label for precision in listed_precisions(config)}
    for name in sorted(found.keys() - played):
        if load_run(found[name]).role is Role.BASELINE:
            return name
    return "its stored baseline"


def _runs(source: str | Path, config: Config, found: dict[str, str]) -> list[Run]:
    labels = [precision.label for precision in listed_precisions(config)]
    if config.baseline:
        labels.insert(0, reused_label(config, found))
    if missing := [label for label in labels if label not in found]:
        raise InputError(
            f"The sweep {source} has no episodes of {', '.join(missing)}. Repeat the sweep's command to "
            "finish it, or name its finished runs one by one."
        )
    # The repair arm's runs come last. A precision that the config no longer has is left out.
    names = list(dict.fromkeys([*labels, CONTROL_LABEL]))
    names += [run_name(label, role) for label in labels for role in REPAIR_ROLES]
    return [replace(load_run(found[name]), name=name) for name in names if name in found]
