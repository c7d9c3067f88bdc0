"""Finds the command that made a stored run, from the config that lies with the run or with its sweep."""

import shlex
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from qagent_mlflow.analysis.run import Origin
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import BASELINE_CONFIG_FILE, CONFIG_FILE, is_sweep_folder, parent_command
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.precision.spec import parse_precision
from qagent_mlflow.workflows.common.arm_entries import listed_precisions, sweep_labels

if TYPE_CHECKING:
    from qagent_mlflow.tracking.store import TrackedRun


def origin_of_folder(folder: Path, manifest: Manifest) -> Origin | None:
    folder = folder.absolute()
    in_sweep = is_sweep_folder(folder.parent) and _sweep_candidates(folder.parent / CONFIG_FILE, manifest)
    output = folder.parent if in_sweep else folder
    if not (config := output / CONFIG_FILE).exists():
        return None
    command = [parent_command(output)] if in_sweep else ["evaluate", *precision_flag(config, manifest)]
    again = shlex.join(["qagent", *command, "--config", str(config)])
    baseline = output / BASELINE_CONFIG_FILE
    return Origin(
        again,
        f"{again} --output {shlex.quote(str(output))}",
        in_sweep or 1,
        shlex.join(["qagent", "evaluate", "--config", str(baseline)]) if baseline.exists() else None,
    )


def origin_of_run(run: "TrackedRun", manifest: Manifest) -> Origin | None:
    from qagent_mlflow.tracking.download import download_file
    from qagent_mlflow.tracking.store import COMMAND_TAG, few_retries, parent_of

    with few_retries():
        parent = parent_of(run)
    owner = parent if parent and parent.data.tags.get(COMMAND_TAG) in ("sweep", "search") else run
    run_id = owner.info.run_id
    with tempfile.TemporaryDirectory() as scratch:
        if not (config := download_file(run_id, CONFIG_FILE, Path(scratch))):
            return None
        candidates = 1 if owner is run else _sweep_candidates(config, manifest) or 1
        command = (
            ["evaluate", *precision_flag(config, manifest)]
            if owner is run
            else [owner.data.tags[COMMAND_TAG]]
        )
        reuses = owner is not run and download_file(run_id, BASELINE_CONFIG_FILE, Path(scratch))
    return Origin(
        _from_stored_config(run_id, CONFIG_FILE, command),
        f"qagent {command[0]} --resume {run_id}",
        candidates,
        _from_stored_config(run_id, BASELINE_CONFIG_FILE, ["evaluate"]) if reuses else None,
    )


def _from_stored_config(run_id: str, name: str, command: list[str]) -> str:
    folder = f"qagent-runs/config-{run_id[:8]}"
    download = f"mlflow artifacts download --run-id {run_id} --artifact-path {name} --dst-path {folder}"
    return f"{download} && {shlex.join(['qagent', *command, '--config', f'{folder}/{name}'])}"


def _sweep_candidates(config: Path, manifest: Manifest) -> int | None:
    """Return the number of the sweep's candidates, or None if this run is not one of its arms."""
    # A config that no longer loads, or belongs to another program, must not keep the run from opening.
    with suppress(InputError):
        stored = load_config(config)
        if manifest.weights.precision in sweep_labels(stored) or manifest.role:
            return stored.candidate_count
    return None


def precision_flag(config: Path, manifest: Manifest) -> list[str]:
    """Return the --precision of an evaluation, which its config may not hold."""
    label = manifest.weights.precision or ""
    with suppress(InputError):
        stored = load_config(config)
        if listed := [each for each in listed_precisions(stored) if each.label == label]:
            return ["--precision", str(listed[0])]
        if stored.base_url:
            return []
    if manifest.engine.is_endpoint:
        return ["--precision", f"{label}=URL"]
    with suppress(InputError):
        if (
            not parse_precision(label).needs_quantizing
            and manifest.weights.checkpoint == manifest.weights.model
        ):
            return ["--precision", label]
    return ["--precision", f"{label}={manifest.weights.checkpoint}"]
