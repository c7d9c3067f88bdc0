"""Stores what a sweep or a search gave its gate, so that `compare` and `gate` reach the same verdicts.

The episodes do not hold the policy, whose file may change, or what the registry knew of earlier attempts.
"""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.policy import Policy, load_policy, restore_policy
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.episode import Record, parse_record
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE, is_sweep_folder, save_file
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.text import read_text
from qagent_mlflow.workflows.common.sources import as_run_id

GATE_INPUTS_FILE = "gate-inputs.json"


class History(Record):
    """What counted against one candidate. See `Looks` and `Decision`."""

    candidates: int = Field(1, gt=0)
    extensions: int = Field(0, ge=0)
    earlier_candidates: int = Field(0, ge=0)


class GateInputs(Record):
    schema_version: Literal[1] = Field(1, alias="schema")
    policy_name: str
    # The settings that are laid over the default policy.
    policy: dict[str, Any]
    histories: dict[str, History] = Field(default_factory=dict)


@dataclass(frozen=True)
class StoredGate:
    policy: Policy
    histories: dict[str, History]
    # False for an older or unfinished sweep, whose policy is whatever its config's file holds today.
    is_exact: bool
    warning: str | None = None


def save_gate_inputs(policy: Policy, decisions: Iterable[Decision], folder: Path) -> Path:
    histories = {
        each.candidate.name: History(
            candidates=each.looks.candidates,
            extensions=each.looks.extensions,
            earlier_candidates=each.earlier_candidates,
        )
        for each in decisions
    }
    inputs = GateInputs(policy_name=policy.name, policy=policy.written, histories=histories)
    save_file(folder / GATE_INPUTS_FILE, inputs.model_dump_json(indent=2) + "\n")
    return folder / GATE_INPUTS_FILE


def load_stored_gate(source: str | Path) -> StoredGate:
    """Read the gate's inputs from the folder or the parent run of a sweep or a search."""
    with tempfile.TemporaryDirectory() as scratch:
        if file := _find(source, GATE_INPUTS_FILE, Path(scratch)):
            inputs = _read(file)
            policy = restore_policy(inputs.policy, inputs.policy_name, str(file))
            return StoredGate(policy, inputs.histories, is_exact=True)
        config = _find(source, CONFIG_FILE, Path(scratch))
        path = load_config(config).policy if config else None
    try:
        return StoredGate(load_policy(path), {}, is_exact=False)
    except InputError:
        warning = (
            f"The sweep's policy file, {Path(path or '').name}, cannot be read, so these verdicts are by the "
            "default policy and may differ from the sweep's. Pass --policy to name the file."
        )
        return StoredGate(load_policy(), {}, is_exact=False, warning=warning)


def history_in_sweep(source: str | Path) -> History:
    """Return what a sweep or a search counted against the run, which is given by its folder or its id."""
    if run_id := as_run_id(source):
        from qagent_mlflow.tracking.store import existing_run, few_retries, parent_of

        with few_retries():
            run = existing_run(run_id)
            if not (run and (parent := parent_of(run))):
                return History()
        sweep, name = parent.info.run_id, run.info.run_name
    else:
        path = user_path(source).resolve()
        folder = path if path.is_dir() else path.parent
        sweep, name = folder.parent, folder.name
    with tempfile.TemporaryDirectory() as scratch:
        file = _find(sweep, GATE_INPUTS_FILE, Path(scratch))
        return _read(file).histories.get(name, History()) if file else History()


def _read(file: Path) -> GateInputs:
    return parse_record(GateInputs, read_text(file, "file of the gate's inputs"), str(file))


def _find(source: str | Path, name: str, scratch: Path) -> Path | None:
    if is_sweep_folder(folder := user_path(source)) or not (run_id := as_run_id(source)):
        return folder / name if (folder / name).is_file() else None
    from qagent_mlflow.tracking.download import download_file

    return download_file(run_id, name, scratch)
