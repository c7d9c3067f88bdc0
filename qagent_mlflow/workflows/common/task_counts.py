"""Checks, before any model starts, whether the suites have enough tasks for a PASS."""

import logging
import math
from collections.abc import Mapping

from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import RuleKind
from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.config.options import Config
from qagent_mlflow.envs.catalog import build_suite, find_suites

logger = logging.getLogger(__name__)


def warn_of_too_few_tasks(
    config: Config, policy: Policy, tasks: Mapping[str, int | None], candidates: int
) -> None:
    """Warn where even a candidate that matches the baseline on every task could not pass."""
    alpha = policy.settings.alpha / candidates
    for entry in find_suites(config.tasks):
        kind = build_suite(entry.target, config).kind
        margins = [
            rule.amount
            for rule in policy.rules(entry.name, kind)
            if rule.blocking and rule.kind is RuleKind.MARGIN and is_share(rule.measure)
        ]
        # Where no task differs, Gaffke's bound is 1 - alpha ** (1 / tasks).
        counts = [int(math.log(alpha, 1 - margin)) + 1 for margin in margins if 0 < margin < 1]
        count, least = tasks[entry.name], max([policy.settings.min_tasks, *counts])
        if count is not None and count < least:
            logger.warning(
                "%s has %d %s. Even a candidate that matches the baseline on every one needs %d to pass, "
                "and most need several hundred. %s",
                entry.name,
                count,
                "conversations" if kind == "replay" else "tasks",
                least,
                "Give more traffic, or raise --limit." if kind == "replay" else "Raise --limit.",
            )
