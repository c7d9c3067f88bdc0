"""Runs side by side: one table a suite, for a terminal, for Markdown and as plain columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from qagent_mlflow.analysis.measures.lookup import (
    find_measure,
    is_share,
    measure_named,
    split_name,
    tool_measure,
    tools_in,
)
from qagent_mlflow.analysis.measures.measure import Shown
from qagent_mlflow.analysis.summary import SuiteSummary, Summary
from qagent_mlflow.report import grid
from qagent_mlflow.report.grid import Grid, markdown_grid, print_grid, say
from qagent_mlflow.report.text import markdown_text

# Each has runs by label, and the first is the one that the others are set against.
Tables = Sequence[Mapping[str, Summary]]

# Success is shown for each kind of task if there are this few, as there are sets in BFCL.
_MOST_KINDS = 4
_MOST_TOOLS = 20
_REPLAY_LEGEND = (
    "In a replay, an episode is a conversation and a turn is a decision. Success is the share of replies "
    "that agree with the recording in everything. agreement/tool and agreement/arguments are shares of the "
    "recorded calls, and counts are per conversation."
)
_ABSENT = "n/a"


@dataclass(frozen=True)
class MeasureRow:
    suite: str
    measure: str
    values: tuple[float | None, ...]
    is_share: bool

    def cells(self) -> list[str]:
        """Format each run's value. After the first run, its difference from the first follows in brackets."""
        if self.is_share:
            scale, unit, digits = 100, "%", 1
        else:
            # A measure is a mean, and any other row is a total.
            scale, unit, digits = 1, "", 2 if find_measure(self.measure) else 0
        cells: list[str] = []
        for value in self.values:
            cell = _ABSENT if value is None else f"{value * scale:.{digits}f}{unit}"
            if cells and value is not None and self.values[0] is not None and value != self.values[0]:
                cell += f" ({(value - self.values[0]) * scale:+.{digits}f})"
            cells.append(cell)
        return cells


def rows(runs: Mapping[str, Summary]) -> dict[str, list[MeasureRow]]:
    """Return each suite's rows. A channel, verdict or ending that no run has is left out."""
    suites = dict.fromkeys(suite for summary in runs.values() for suite in summary)
    return {
        suite: list(_suite_rows(suite, [summary.get(suite) for summary in runs.values()])) for suite in suites
    }


def _suite_rows(suite: str, arms: Sequence[SuiteSummary | None]) -> Iterator[MeasureRow]:
    def row(name: str, read: Callable[[SuiteSummary], float | None], *, is_share: bool) -> MeasureRow:
        return MeasureRow(suite, name, tuple(read(arm) if arm else None for arm in arms), is_share)

    def measure(name: str) -> MeasureRow:
        return row(name, lambda arm: arm.measures.get(name), is_share=is_share(name))

    names = list(dict.fromkeys(name for arm in arms if arm for name in arm.measures))
    yield row("episodes", lambda arm: arm.episodes, is_share=False)
    yield row("unscored", lambda arm: arm.unscored, is_share=False)
    yield measure("success")
    for level in dict.fromkeys(level for arm in arms if arm for level in arm.by_difficulty):
        parts = (arm.by_difficulty.get(level) if arm else None for arm in arms)
        successes = tuple(part.success if part else None for part in parts)
        yield MeasureRow(suite, f"difficulty/{level}/success", successes, is_share=True)
    kinds = [name for name in names if name.startswith("kind/") and name.endswith("/success")]
    if 1 < len(kinds) <= _MOST_KINDS:
        yield from map(measure, kinds)
    if (k := max(max(arm.pass_hat_k, default=1) for arm in arms if arm)) > 1:
        yield row(f"pass@{k}", lambda arm: arm.pass_at_k.get(k), is_share=True)
        yield row(f"pass^{k}", lambda arm: arm.pass_hat_k.get(k), is_share=True)
    if "turns" in names:
        yield row("tool calls", lambda arm: arm.tool_calls, is_share=False)
        yield row("failed calls", lambda arm: sum(arm.errors.values()), is_share=False)
    if any(arm.recovery for arm in arms if arm):
        yield row("recovery/episode", lambda arm: arm.recovery.get("episode"), is_share=True)
        yield row("recovery/next_call", lambda arm: arm.recovery.get("next_call"), is_share=True)
    if "executor/valid" in names and any(measure("executor/valid").values):
        yield row("successes_with_executor", lambda arm: arm.successes_with_executor, is_share=True)
    for name in names:
        shown = Shown.NEVER if split_name(name) or name == "success" else measure_named(name).shown
        if shown is Shown.ALWAYS or (shown is Shown.IF_SEEN and any(measure(name).values)):
            yield measure(name)
    yield from (measure(tool_measure(tool)) for tool in tools_in(names)[:_MOST_TOOLS])


def legend(tables: Tables) -> str:
    text = (
        "budget/B is the share of episodes solved with fewer than B failed calls. "
        "The rows errors/, executor/ and user/ are counts per episode."
    )
    suites = [suite for runs in tables for summary in runs.values() for suite in summary.values()]
    if replays := sum("ungrounded_ids" in summary.measures for summary in suites):
        text = _REPLAY_LEGEND if replays == len(suites) else f"{text} {_REPLAY_LEGEND}"
    if not any("turns" in suite.measures for suite in suites):
        text = ""
    if len(tables[0]) > 1:
        text += " Brackets show the difference from the first column."
    return text.lstrip()


def grids(tables: Tables) -> list[Grid]:
    return [
        Grid(
            [suite, *runs], [grid.Row([row.measure, *row.cells()], row.measure == "success") for row in found]
        )
        for runs in tables
        for suite, found in rows(runs).items()
    ]


def print_tables(tables: Tables, caveats: Sequence[str]) -> None:
    for table in grids(tables):
        print_grid(table)
    say(legend(tables), "dim")
    for caveat in caveats:
        say(caveat, "yellow")


def markdown(tables: Tables) -> str:
    lines = [line for table in grids(tables) for line in markdown_grid(table)]
    return "\n".join([*lines, "", markdown_text(legend(tables)), ""]).lstrip()


def columns(runs: Mapping[str, Summary]) -> dict[str, list[str | float | None]]:
    """Return the same figures unrounded, by column, with shares from 0 to 1."""
    flat = [row for suite_rows in rows(runs).values() for row in suite_rows]
    table: dict[str, list[str | float | None]] = {
        "suite": [row.suite for row in flat],
        "measure": [row.measure for row in flat],
    }
    for index, label in enumerate(runs):
        table[f"{label} (run)" if label in table else label] = [row.values[index] for row in flat]
    return table


def main_figures(runs: Mapping[str, Summary]) -> dict[str, dict[str, float]]:
    """Return each run's figures by SUITE/MEASURE: success, and the whole suite's measures that any run has.

    A run has 0 for what only another run has, so that no cell of a comparison is blank.
    """
    found: dict[str, dict[str, float]] = {name: {} for name in runs}
    for suite, suite_rows in rows(runs).items():
        for row in suite_rows:
            is_of_suite = find_measure(row.measure) and not split_name(row.measure)
            if row.measure == "success" or (is_of_suite and any(row.values)):
                for name, value in zip(runs, row.values, strict=True):
                    if value is not None:
                        found[name][f"{suite}/{row.measure}"] = value
    return found
