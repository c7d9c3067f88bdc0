"""Shows how near each candidate of a sweep with --limit auto is to its verdict."""

import sys
import time
from typing import Never

from tqdm import tqdm

from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.gate.sequential import Standing
from qagent_mlflow.report.text import printable

_SECONDS_BETWEEN_COUNTS, _SECONDS_BETWEEN_STANDINGS = 1, 5


def standing_line(run: str, suite: str, standing: Standing) -> str:
    if standing.verdict is not GateVerdict.INCONCLUSIVE:
        return f"{run} {suite}: {standing.verdict} after {standing.tasks:,} tasks"
    # With every bet won, a PASS may still wait for a tripwire or for min_tasks.
    evidence = f"{min(standing.to_pass, 0.99):.0%} of the way to PASS, {standing.to_fail:.0%} to FAIL"
    outlook = (
        f"about {standing.tasks_needed:,} would decide" if standing.tasks_needed else "too close to forecast"
    )
    return f"{run} {suite}: {evidence} after {standing.tasks:,} tasks; {outlook}"


class StandingsDisplay:
    """Prints a line when a candidate's standing changes, above a count of tasks that is written over.

    Lines that stay also suit a CI log, and the runs' own processes print between them.
    """

    def __init__(self) -> None:
        self._counter: tqdm[Never] = tqdm(bar_format="{desc}", leave=False)
        self._played: dict[str, dict[str, int]] = {}
        self._shown, self._counted_at = "", 0.0
        # By run and suite: the standing that was last printed, and when.
        self._printed: dict[tuple[str, str], tuple[Standing, float]] = {}

    def count(self, run: str, suite: str, tasks: int) -> None:
        self._played.setdefault(run, {})[suite] = tasks
        counts = ", ".join(f"{name} {sum(suites.values()):,}" for name, suites in self._played.items())
        text = printable(f"Tasks played: {counts}")
        if text != self._shown and time.monotonic() >= self._counted_at + _SECONDS_BETWEEN_COUNTS:
            self._counter.set_description_str(text)
            self._shown, self._counted_at = text, time.monotonic()

    def show(self, run: str, suite: str, standing: Standing) -> None:
        printed, moment = self._printed.get((run, suite), (Standing(), -_SECONDS_BETWEEN_STANDINGS))
        is_decided = standing.verdict is not GateVerdict.INCONCLUSIVE
        is_due = is_decided or time.monotonic() >= moment + _SECONDS_BETWEEN_STANDINGS
        if standing.tasks and standing != printed and is_due:
            tqdm.write(printable(standing_line(run, suite, standing)), file=sys.stderr)
            self._printed[run, suite] = standing, time.monotonic()

    def close(self) -> None:
        self._counter.close()
