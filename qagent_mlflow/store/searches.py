"""Reads a finished search's folder back as a trail, for `compare`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import Attempt, Outcome
from qagent_mlflow.analysis.search.trail import Skip, Trail, Try
from qagent_mlflow.config.loading import load_config
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import (
    CONFIG_FILE,
    EPISODES_FILE,
    LADDER_FILE,
    is_sweep_folder,
    parent_command,
)
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.text import read_text
from qagent_mlflow.plan.entries import listed_precisions
from qagent_mlflow.store.policies import judge_stored
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.store.sweeps import reused_label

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

    def again(self, rung: int, decision: Decision | None) -> Try:
        """Return the try with the verdict of a new decision, unless it was stopped or skipped."""
        outcome = self.outcome
        if decision and outcome.value in GateVerdict.__members__:
            outcome = Outcome(decision.verdict)
        skipped = None
        if outcome is Outcome.SKIPPED:
            skipped = Skip.PASSED_BUT_TOO_LARGE if decision else Skip.NO_ROOM_FOR_BLOCKS
        error = self.reason if outcome is Outcome.ERROR else None
        return Try(
            self.label, Attempt(rung, outcome, self.episodes), self.bits, self.bytes, decision, skipped, error
        )


class _Result(BaseModel):
    trail: list[_Try]
    episodes: int


class _Ladder(BaseModel):
    labels: list[str]


@dataclass(frozen=True)
class StoredSearch:
    # The baseline, and then each try that was played.
    runs: list[Run]
    tries: list[_Try]
    ladder: _Ladder
    reused_episodes: int

    def trail(self, policy: Policy) -> Trail:
        """Judge each try again."""
        runs, labels, tries = {run.name: run for run in self.runs}, self.ladder.labels, []
        for tried in self.tries:
            decision = None
            if tried.verdict:
                decision = judge_stored(self.runs[0], runs[tried.label], policy, tried=len(labels))
            tries.append(tried.again(labels.index(tried.label), decision))
        return Trail(self.runs[0], labels, tries, self.reused_episodes)


def load_search(source: str | Path) -> StoredSearch | None:
    """Return None if the source is not a search's folder."""
    folder = user_path(source)
    if not (is_sweep_folder(folder) and parent_command(folder) == "search"):
        return None
    if not (folder / SEARCH_FILE).is_file():
        raise InputError(
            f"The search in {source} has not finished. Run its command again, or name single runs."
        )
    result, ladder = _read(_Result, folder / SEARCH_FILE), _read(_Ladder, folder / LADDER_FILE)
    tries = result.trail
    if not {tried.label for tried in tries} <= set(ladder.labels):
        raise InputError(f"In {source}, {SEARCH_FILE} and {LADDER_FILE} disagree. Run the search again.")
    config = load_config(folder / CONFIG_FILE)
    if config.baseline:
        others = (
            path.parent for path in folder.glob(f"*/{EPISODES_FILE}") if path.parent.name not in ladder.labels
        )
        names = [reused_label(config, {path.name: str(path) for path in others})]
    else:
        names = [listed_precisions(config)[0].label]
    names += [tried.label for tried in tries if tried.verdict]
    runs: list[Run] = [replace(load_run(folder / name), name=name) for name in names]
    reused = len(runs[0].episodes) + sum(tried.episodes for tried in tries) - result.episodes
    return StoredSearch(runs, tries, ladder, reused if config.baseline else 0)


def _read(kind: type[M], file: Path) -> M:
    try:
        return kind.model_validate_json(read_text(file, "search's file"))
    except ValidationError:
        raise InputError(f"{file} is damaged. Run the search's command again to write it anew.") from None
