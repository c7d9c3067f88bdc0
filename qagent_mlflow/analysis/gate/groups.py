"""Splits a suite by kind of task or by tool, since gains in other groups can hide the collapse of one."""

from collections.abc import Mapping

import numpy as np

from qagent_mlflow.analysis.measures.lookup import tool_measure, tools_in
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.paired import Paired, task_means


def split_into_groups(paired: Paired, grouping: Grouping, measure: str) -> dict[str, Paired]:
    """Return each group's values of the measure, as the success of a suite of its own."""
    groups = {}
    if grouping is Grouping.KIND:
        for kind in sorted(set(paired.task_kinds) - {""}):
            rows = paired.of_kind(kind)
            tables = {"success": paired.baseline[measure][rows]}, {"success": paired.candidate[measure][rows]}
            groups[kind] = Paired(
                paired.suite, paired.kind, *tables, task_scenarios=paired.scenarios_of(rows)
            )
        return groups
    for tool in tools_in(name for name in paired.baseline if name in paired.candidate):
        name = tool_measure(tool, measure)
        rows = paired.scored_on(name)
        if rows.any():
            baseline, candidate = (
                {"success": task_means(table[name][rows])[:, np.newaxis]}
                for table in (paired.baseline, paired.candidate)
            )
            groups[tool] = Paired(paired.suite, paired.kind, baseline, candidate)
    return groups


def groups_large_enough(groups: Mapping[str, Paired], alpha: float) -> list[str]:
    """Return the groups to judge, by a test at `alpha` that is corrected for their number.

    A group that could not fail even by losing every solve takes no share of alpha (Tarone's correction).
    """
    least_p = {
        name: 0.5 ** np.count_nonzero(np.nan_to_num(group.baseline["success"]).any(axis=1))
        for name, group in groups.items()
    }
    shares = 1
    while len(judged := [name for name, p in least_p.items() if p < alpha / shares]) > shares:
        shares += 1
    return judged


def success_rates(group: Paired) -> tuple[float, float]:
    baseline, candidate = group.observed("success")
    return (float(baseline.mean()), float(candidate.mean())) if len(baseline) else (0.0, 0.0)
