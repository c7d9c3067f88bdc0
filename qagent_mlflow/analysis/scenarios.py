"""Tasks that are variants of one scenario succeed and fail together, so they are one unit in every test."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from qagent_mlflow.analysis.stats.signflip import Floats

# The label that names a task's scenario. A task without it is a scenario of its own.
SCENARIO = "scenario"


def scenario_of(task_id: str, labels: Mapping[str, str]) -> str:
    return labels.get(SCENARIO, task_id)


def scenario_means(values: Floats, scenarios: Sequence[str] | NDArray[np.str_]) -> Floats:
    """Average the rows that share a scenario. `scenarios` names each row's, or is empty if none share one."""
    if len(set(scenarios)) == len(scenarios):
        return values
    _, groups, sizes = np.unique(scenarios, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), *values.shape[1:]))
    np.add.at(sums, groups, values)
    # Rounded, so that changes which cancel within a scenario leave exactly zero.
    return np.round((sums.T / sizes).T, 14)
