"""Reads a finished search's folder back as a trail, for `compare`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import Attempt, Outcome
from qagent_mlflow.analysis.search.trail import Trail, Try
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CONFIG_FILE, LADDER_FILE, is_sweep_folder, parent_command
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.text import read_text
from qagent_mlflow.workflows.common.arm_entries import listed_precisions
from qagent_mlflow.workflows.common.sources import load_run

SEARCH_FILE = "search.json"

M = TypeVar("M", bound=BaseModel)


class _Try(BaseModel):
    label: str
    outcome: Outcome
    # None if it was not played.
    verdict: GateVerdict | None
    bits: float | None
    bytes: int | None
    episodes: int
    reason: str | None


class _Result(BaseModel):
    trail: list[_Try]


class _Ladder(BaseModel):
    labels: list[str]


@dataclass(frozen=True)
class StoredSearch:
    # The baseline, and then each try that was played.
    runs: list[Run]
    tries: list[_Try]
    ladder: _Ladder
    reuses_baseline: bool

    def trail(self, decide: Callable[[Run, int], Decision]) -> Trail:
        """Judge each try again. `decide` takes its run and the number of rungs."""
        runs, labels, tries = {run.name: run for run in self.runs}, self.ladder.labels, []
        for each in self.tries:
            outcome, decision = each.outcome, decide(runs[each.label], len(labels)) if each.verdict else None
            if decision and outcome.value in GateVerdict.__members__:
                outcome = Outcome(decision.verdict)
            attempt = Attempt(labels.index(each.label), outcome, each.episodes)
            tries.append(Try(each.label, attempt, each.bits, each.bytes, decision, each.reason))
        return Trail(self.runs[0], labels, tries, 0, self.reuses_baseline)


def load_search(source: str | Path) -> StoredSearch | None:
    """Return None if the source is not a search's folder."""
    folder = user_path(source)
    if not (is_sweep_folder(folder) and parent_command(folder) == "search"):
        return None
    if not (folder / SEARCH_FILE).is_file():
        raise InputError(
            f"The search in {source} has not finished. Run its command again, or name single runs."
        )
    tries, ladder = _read(_Result, folder / SEARCH_FILE).trail, _read(_Ladder, folder / LADDER_FILE)
    if not {each.label for each in tries} <= set(ladder.labels):
        raise InputError(f"In {source}, {SEARCH_FILE} and {LADDER_FILE} disagree. Run the search again.")
    config = load_config(folder / CONFIG_FILE)
    names = [config.baseline_label or listed_precisions(config)[0].label]
    names += [each.label for each in tries if each.verdict]
    runs = [replace(load_run(folder / name), name=name) for name in names]
    return StoredSearch(runs, tries, ladder, bool(config.baseline_label))


def _read(kind: type[M], file: Path) -> M:
    try:
        return kind.model_validate_json(read_text(file, "search's file"))
    except ValidationError:
        raise InputError(f"{file} is damaged. Run the search's command again to write it anew.") from None
