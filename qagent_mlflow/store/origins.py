"""Finds the command that made a stored run, and how it was judged, from the files of the run or its sweep."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Origin, PriorAttempts, Run
from qagent_mlflow.config.loading import read_config, read_settings, validated
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE, is_sweep_folder, parent_command
from qagent_mlflow.manifest import Manifest, StoredPolicy
from qagent_mlflow.migrations import traffic_sample_in, upgrade_config
from qagent_mlflow.plan.entries import listed_precisions
from qagent_mlflow.precision.spec import parse_precision
from qagent_mlflow.store.gate_inputs import GATE_INPUTS_FILE, read_gate_inputs
from qagent_mlflow.store.stored_run import LostPolicy, StoredRun

if TYPE_CHECKING:
    from qagent_mlflow.tracking.store import TrackedRun

T = TypeVar("T")


def in_folder(run: StoredRun, folder: Path) -> StoredRun:
    """Add what the run's folder, or its sweep's, says of it."""
    folder = folder.absolute()
    origin, parent = Origin("evaluate", folder, source=str(folder)), folder.parent
    if is_sweep_folder(parent) and _is_arm_of(run, _read(Origin("", parent), CONFIG_FILE, read_config)):
        origin = Origin(parent_command(parent), parent, source=str(folder))
    return _with_origin(run, origin, folder.name)


def in_store(run: StoredRun, tracked: "TrackedRun") -> StoredRun:
    """Add what the run's artifacts, or its sweep's, say of it."""
    from qagent_mlflow.tracking.store import COMMAND_TAG, parent_of

    run_id, parent = tracked.info.run_id, parent_of(tracked)
    origin = Origin("evaluate", run_id=run_id, source=run_id)
    if parent and (command := parent.data.tags.get(COMMAND_TAG)) in ("sweep", "search"):
        origin = Origin(command, run_id=parent.info.run_id, source=run_id)
    return _with_origin(run, origin, run.name)


def precision_option(config: Config | None, manifest: Manifest) -> str | None:
    """Return the --precision of an evaluation, which its config may not hold."""
    label = manifest.weights.precision or ""
    with suppress(InputError):
        for precision in listed_precisions(config) if config else ():
            if precision.label == label:
                return str(precision)
    if config and config.base_url:
        return None
    if manifest.engine.is_endpoint:
        return f"{label}=URL"
    with suppress(InputError):
        if (
            not parse_precision(label).needs_quantizing
            and manifest.weights.checkpoint == manifest.weights.model
        ):
            return label
    return f"{label}={manifest.weights.checkpoint}"


def _with_origin(run: StoredRun, origin: Origin, stored_name: str) -> StoredRun:
    manifest = run.manifest
    assert manifest
    settings = _read(origin, CONFIG_FILE, lambda file: read_settings(file, "config file"))
    config = _config_of(settings)
    sample = manifest.traffic_sample or traffic_sample_in(settings or {})
    run = replace(
        run, policy=_own_policy(manifest, origin, config), traffic_sample=Path(sample) if sample else None
    )
    if settings is None:
        return run
    if origin.command == "evaluate":
        return replace(run, origin=replace(origin, precision=precision_option(config, manifest)))
    if config:
        origin = replace(origin, candidates=config.candidate_count, reuses_baseline=bool(config.baseline))
    run = replace(run, origin=origin)
    if not (inputs := _read(origin, GATE_INPUTS_FILE, read_gate_inputs)):
        return run
    policy = StoredPolicy(name=inputs.policy_name, settings=inputs.policy)
    return replace(run, policy=policy, prior_attempts=inputs.histories.get(stored_name, PriorAttempts()))


def _own_policy(
    manifest: Manifest, origin: Origin, config: Config | None
) -> StoredPolicy | LostPolicy | None:
    """A manifest that lacks its policy leaves only the file that the config names."""
    if manifest.policy:
        return manifest.policy
    if config and config.policy:
        try:
            return load_policy(config.policy).stored
        except InputError:
            return LostPolicy(f"the policy in {config.policy.name}")
    if manifest.sweep_policy_hash:
        return LostPolicy(f"the policy with the hash {manifest.sweep_policy_hash[:12]}")
    return None if origin.command == "evaluate" else load_policy().stored


def _is_arm_of(run: Run, settings: dict[str, Any] | None) -> bool:
    config = _config_of(settings)
    if not (config and run.manifest):
        return False
    with suppress(InputError):
        labels = [precision.label for precision in listed_precisions(config)]
        return bool(run.manifest.role) or run.manifest.weights.precision in labels
    return False


def _config_of(settings: dict[str, Any] | None) -> Config | None:
    with suppress(InputError):
        return validated(Config, upgrade_config(settings), "the stored config") if settings else None
    return None


def _read(origin: Origin, name: str, read: Callable[[Path], T]) -> T | None:
    """A file that is damaged, or that belongs to another program, must not keep the run from opening."""

    def leniently(file: Path) -> T | None:
        with suppress(InputError):
            return read(file)
        return None

    if origin.folder:
        return leniently(origin.folder / name)
    from qagent_mlflow.tracking.download import read_artifact

    return read_artifact(str(origin.run_id), name, leniently)
