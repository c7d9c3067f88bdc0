"""Stores what a sweep or a search gave its gate, so that `compare` and `gate` reach the same verdicts.

A finished run never changes, but its sweep can be judged again by another policy, or with more candidates.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import PriorAttempts
from qagent_mlflow.episode import Record, parse_record
from qagent_mlflow.io.output_folder import save_file
from qagent_mlflow.io.text import read_text

GATE_INPUTS_FILE = "gate-inputs.json"


class GateInputs(Record):
    schema_version: Literal[1] = Field(1, alias="schema")
    policy_name: str
    # The settings that are laid over the default policy.
    policy: dict[str, Any]
    # By the candidate's name.
    histories: dict[str, PriorAttempts] = Field(default_factory=dict)


def save_gate_inputs(policy: Policy, decisions: Iterable[Decision], folder: Path) -> Path:
    histories = {decision.candidate.name: decision.prior_attempts for decision in decisions}
    inputs = GateInputs(policy_name=policy.name, policy=policy.stored.settings, histories=histories)
    save_file(folder / GATE_INPUTS_FILE, inputs.model_dump_json(indent=2) + "\n")
    return folder / GATE_INPUTS_FILE


def read_gate_inputs(file: Path) -> GateInputs:
    return parse_record(GateInputs, read_text(file, "file of the gate's inputs"), str(file))
