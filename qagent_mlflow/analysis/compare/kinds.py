"""A contrast by task kind. Tasks of one kind fail together, so a suite's mean can hide a lost kind."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from qagent_mlflow.analysis.compare.differences import ALPHA, Difference, difference
from qagent_mlflow.analysis.measures.lookup import MOST_GROUPS, GroupedName, names_within
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.paired import Paired


@dataclass(frozen=True)
class KindResult:
    kind: str
    tasks: int
    # By measure, such as `success`. Each difference is named `kind/KIND/MEASURE`.
    differences: dict[str, Difference]


def results_by_kind(paired: Paired) -> list[KindResult]:
    """Return each kind's differences, the largest loss of success first.

    The kinds are one member of Holm's family, and are corrected among themselves by Bonferroni.
    """
    sizes = Counter(filter(None, paired.task_kinds)).most_common(MOST_GROUPS)
    results = [KindResult(kind, tasks, {}) for kind, tasks in sizes]
    measures = [name for name in names_within(Grouping.KIND) if name in paired.measures]
    for measure in measures:
        for result in results:
            name = str(GroupedName(Grouping.KIND, result.kind, measure))
            found = difference(name, *paired.observed(measure, paired.of_kind(result.kind)), owner=paired)
            found.p = min(1.0, found.p * len(results) * len(measures))
            found.member = found.member and (paired, "kinds")
            result.differences[measure] = found
    return sorted(results, key=lambda result: (result.differences["success"].difference, result.kind))


def interval_by_kind(paired: Paired, found: Difference) -> tuple[float, float] | None:
    """Return the interval that treats the kinds as a sample of all possible kinds, or None without two kinds.

    It is a cluster-robust t interval, widened where needed to hold the interval by task. Kinds that are
    variants of the same scenarios are no such sample, and have none.
    """
    names, groups = np.unique(paired.task_kinds, return_inverse=True)
    if (count := len(names)) < 2 or paired.scenarios < paired.tasks:
        return None
    changes = paired.task_differences(found.measure)
    residuals = np.bincount(groups, changes - changes.mean())
    error = np.sqrt(count / (count - 1) * residuals @ residuals) / len(changes)
    reach = float(stdtrit(count - 1, 1 - ALPHA / 2) * error)
    low, high = min(found.low, found.difference - reach), max(found.high, found.difference + reach)
    return (max(low, -1.0), min(high, 1.0)) if found.is_share else (low, high)
