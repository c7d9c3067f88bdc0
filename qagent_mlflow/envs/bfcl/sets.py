"""BFCL's four multi-turn sets. Task N of each is a variant of the same scenario."""

import re

from qagent_mlflow.analysis.scenarios import SCENARIO
from qagent_mlflow.episode import TASK_KIND

SETS = ("base", "miss_func", "miss_param", "long_context")
SCENARIOS = 200
TASK_ID = re.compile(rf"multi_turn_({'|'.join(SETS)})_(\d+)")


def task_labels(task_id: str) -> dict[str, str]:
    """Return the set and the scenario of a task such as multi_turn_base_7."""
    found = TASK_ID.fullmatch(task_id)
    assert found, task_id
    return {TASK_KIND: found[1], SCENARIO: found[2]}
