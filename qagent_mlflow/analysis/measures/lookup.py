"""Finds a measure's row by its name, and computes the rows for an episode."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from qagent_mlflow.analysis.measures.measure import Digest, Grouping, Measure
from qagent_mlflow.analysis.measures.table import MEASURES, budget_row
from qagent_mlflow.analysis.measures.tally import Tally
from qagent_mlflow.episode import Channel, Episode, SuiteKind

AGENT_CHANNELS = tuple(channel for channel in Channel if channel is not Channel.USER_SIDE)
# A measure is given for at most this many kinds of task, or tools.
MOST_GROUPS = 100
_BY_NAME = {row.name: row for row in MEASURES}
_BUDGET = re.compile(r"budget/([1-9][0-9]{0,5})")


@dataclass(frozen=True)
class GroupedName:
    """The parts of a name such as kind/refund/success."""

    grouping: Grouping
    group: str
    measure: str

    def __str__(self) -> str:
        return f"{self.grouping}/{self.group}/{self.measure}"


@cache
def split_name(name: str) -> GroupedName | None:
    """Return None for a measure of a whole suite."""
    parts = name.split("/", 2)
    if len(parts) == 3 and parts[0] in tuple(Grouping):
        return GroupedName(Grouping(parts[0]), parts[1], parts[2])
    return None


@cache
def find_measure(name: str) -> Measure | None:
    """Return the row of a measure, also for its name within a group."""
    if grouped := split_name(name):
        return find_measure(grouped.measure)
    if budget := _BUDGET.fullmatch(name):
        return budget_row(int(budget[1]))
    return _BY_NAME.get(name)


def measure_named(name: str) -> Measure:
    if not (row := find_measure(name)):
        raise KeyError(name)
    return row


def is_share(name: str) -> bool:
    return measure_named(name).is_share


def more_is_better(name: str) -> bool:
    return measure_named(name).more_is_better


def names_in(digest: Digest) -> list[str]:
    return [row.name for row in MEASURES if digest in row.digests]


def names_within(grouping: Grouping) -> list[str]:
    return [row.name for row in MEASURES if grouping in row.groupings]


def tools_in(names: Iterable[str]) -> list[str]:
    """Return the tools that these measures are given for."""
    return list(
        dict.fromkeys(grouped.group for grouped in map(split_name, names) if grouped and _is_tools(grouped))
    )


def tool_measure(tool: str, measure: str = "agreement/arguments") -> str:
    return str(GroupedName(Grouping.TOOL, tool, measure))


def is_by_tool(name: str) -> bool:
    grouped = split_name(name)
    return bool(grouped and _is_tools(grouped))


def measures(episode: Episode) -> dict[str, float]:
    """Return a scored episode's measures. One that it does not record is left out."""
    tally, values = Tally(episode), {}
    for row in _rows_for(episode.kind, episode.max_errors):
        if (value := row.compute(tally)) is not None:
            values[row.name] = float(value)
    for tool in sorted({tool for decision in tally.decisions for tool in decision.recorded_tools}):
        of_tool, name_part = Tally(episode, tool), re.sub(r"[^\w-]", "_", tool)
        for name in names_within(Grouping.TOOL):
            if (value := measure_named(name).compute(of_tool)) is not None:
                values[tool_measure(name_part, name)] = float(value)
    return values


def _is_tools(grouped: GroupedName) -> bool:
    return grouped.grouping is Grouping.TOOL


@cache
def _rows_for(kind: SuiteKind, max_errors: int) -> list[Measure]:
    rows: list[Measure] = []
    for row in MEASURES:
        if kind not in row.kinds or row.within:
            continue
        if _BUDGET.fullmatch(row.name):
            rows += map(budget_row, range(1, max_errors + 1))
        else:
            rows.append(row)
    return rows
