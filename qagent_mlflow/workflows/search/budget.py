"""A search's budget of episodes, and whether its tasks are enough for a PASS."""

import logging
from collections.abc import Mapping

import numpy as np

from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import RuleKind
from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.analysis.search.procedure import default_budget
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.errors import InputError
from qagent_mlflow.workflows.search.ladder import Ladder

logger = logging.getLogger(__name__)


def episode_budget(ladder: Ladder, run_episodes: int) -> int:
    """Return the most episodes of the whole search. A stored baseline's count too, though none is played."""
    most = ladder.config.max_episodes
    if not most:
        return default_budget(len(ladder.rungs), run_episodes)
    least = run_episodes * (1 if ladder.stored else 2)
    if most < least:
        runs = "One candidate takes" if ladder.stored else "The baseline and one candidate take"
        raise InputError(
            f"{runs} {least:,} episodes, but --max-episodes is {most:,}. Raise it, or lower --limit."
        )
    return most + run_episodes * bool(ladder.stored)


def warn_of_too_few_tasks(ladder: Ladder, policy: Policy, tasks: Mapping[str, int]) -> None:
    """Warn where even a candidate that matches the baseline on every task could not pass."""
    alpha = policy.settings.alpha / len(ladder.rungs)
    for entry in find_suites(ladder.config.tasks):
        rules = policy.rules(entry.name, build_suite(entry.target, ladder.config).kind)
        margins = [
            rule.amount
            for rule in rules
            if rule.blocking and rule.kind is RuleKind.MARGIN and is_share(rule.measure)
        ]
        # Where no task differs, Gaffke's bound is 1 - alpha ** (1 / tasks).
        counts = [int(np.log(alpha) / np.log(1 - margin)) + 1 for margin in margins if 0 < margin < 1]
        if tasks[entry.name] < (least := max([policy.settings.min_tasks, *counts])):
            logger.warning(
                "%s has %d tasks. Even a candidate that matches the baseline on every task needs %d to pass, "
                "and most need several hundred. Raise --limit.",
                entry.name,
                tasks[entry.name],
                least,
            )
