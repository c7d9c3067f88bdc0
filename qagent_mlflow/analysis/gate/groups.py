"""Splits a suite into groups, since gains in other groups can hide the collapse of one."""

from collections.abc import Mapping

import numpy as np

from qagent_mlflow.analysis.measures.lookup import GroupedName, groups_in, more_is_better
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.paired import Mask, Paired, Table, in_both, task_means
from qagent_mlflow.analysis.stats.signflip import Floats


def split_into_groups(paired: Paired, grouping: Grouping, measure: str) -> dict[str, Paired]:
    """Return each group's values of the measure, as a suite of its own.

    There are none if the only group would be the whole suite.
    """
    if grouping is Grouping.KIND:
        groups = {kind: _of_kind(paired, kind, measure) for kind in sorted(set(paired.task_kinds) - {""})}
    else:
        names = groups_in([*paired.baseline, *paired.candidate], grouping)
        found = {name: _of_group(paired, GroupedName(grouping, name, measure)) for name in names}
        groups = {name: group for name, group in found.items() if group.tasks}
    is_by_tool = grouping in (Grouping.TOOL, Grouping.UNASKED_TOOL)
    return groups if is_by_tool or len(groups) > 1 else {}


def groups_large_enough(groups: Mapping[str, Paired], measure: str, alpha: float) -> list[str]:
    """Return the groups to judge, by a test at `alpha` that is corrected for their number.

    A group that could not fail even in the worst case takes no share of alpha (Tarone's correction).
    """
    least_p = {name: 0.5 ** _tasks_at_stake(group, measure) for name, group in groups.items()}
    shares = 1
    while len(judged := [name for name, p in least_p.items() if p < alpha / shares]) > shares:
        shares += 1
    return judged


def group_means(group: Paired, measure: str) -> tuple[float, float]:
    baseline, candidate = group.observed(measure)
    return (float(baseline.mean()), float(candidate.mean())) if len(baseline) else (0.0, 0.0)


def _tasks_at_stake(group: Paired, measure: str) -> int:
    """Count the tasks that the candidate could lose, or those on which either run has the harmful event."""
    values = np.nan_to_num(group.baseline[measure]).any(axis=1)
    if not more_is_better(measure):
        values = values | np.nan_to_num(group.candidate[measure]).any(axis=1)
    return int(np.count_nonzero(values))


def _of_kind(paired: Paired, kind: str, measure: str) -> Paired:
    rows = paired.of_kind(kind)
    baseline, candidate = (
        _table(measure, table[measure][rows]) for table in (paired.baseline, paired.candidate)
    )
    return Paired(paired.suite, paired.kind, baseline, candidate, task_scenarios=paired.scenarios_of(rows))


def _of_group(paired: Paired, name: GroupedName) -> Paired:
    baseline, candidate = _values(paired.baseline, name), _values(paired.candidate, name)
    rows = in_both(baseline, candidate)
    at_best = paired.candidate_at_best and _by_task(
        name.measure, _values(paired.candidate_at_best, name), rows
    )
    return Paired(
        paired.suite,
        paired.kind,
        _by_task(name.measure, baseline, rows),
        _by_task(name.measure, candidate, rows),
        task_scenarios=paired.scenarios_of(rows),
        candidate_at_best=at_best,
    )


def _values(table: Table, name: GroupedName) -> Floats:
    values = table[str(name)] if str(name) in table else np.full_like(table["success"], np.nan)
    if name.grouping is Grouping.UNASKED_TOOL:
        # Any scored episode could have called the tool.
        return np.where(np.isnan(table["success"]), np.nan, np.nan_to_num(values))
    return values


def _by_task(measure: str, values: Floats, rows: Mask) -> Table:
    return _table(measure, task_means(values[rows])[:, np.newaxis])


def _table(measure: str, values: Floats) -> Table:
    """A table's success shows where its gaps are."""
    return {"success": values, measure: values}
