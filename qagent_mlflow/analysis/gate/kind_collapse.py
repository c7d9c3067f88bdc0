"""Tests whether success has collapsed on one kind of task, which gains on other kinds could hide."""

from dataclasses import dataclass

import numpy as np

from qagent_mlflow.analysis.gate.evidence import Evidence
from qagent_mlflow.analysis.gate.rules import KIND_SUCCESS, TOOL_AGREEMENT, Rule


@dataclass(frozen=True)
class KindSplit:
    # The evidence of each kind that is large enough to fail, and of each that is not.
    judged: dict[str, Evidence]
    too_small: dict[str, Evidence]


def split_by_kind(evidence: Evidence, alpha: float, measure: str = KIND_SUCCESS) -> KindSplit:
    """Split a suite by kind, for a test at `alpha` that is corrected for the number of judged kinds.

    A kind that could not fail even by losing every solve takes no share of alpha (Tarone's correction).
    In a replay, the kinds are the tools.
    """
    kinds = np.array(evidence.task_kinds)
    parts = {kind: evidence.of_tasks(kinds == kind) for kind in sorted(set(evidence.task_kinds) - {""})}
    parts = evidence.by_tool() if measure == TOOL_AGREEMENT else parts
    least_p = {
        kind: 0.5 ** np.count_nonzero(np.nan_to_num(part.baseline["success"]).any(axis=1))
        for kind, part in parts.items()
    }
    shares = 1
    while len(judged := {kind for kind, p in least_p.items() if p < alpha / shares}) > shares:
        shares += 1
    return KindSplit(
        {kind: part for kind, part in parts.items() if kind in judged},
        {kind: part for kind, part in parts.items() if kind not in judged},
    )


def success_rule(rule: Rule) -> Rule:
    """Return the tripwire that a `kind/success` rule applies to each kind."""
    return Rule(rule.kind, "success", rule.amount, rule.blocking)


def success_rates(evidence: Evidence) -> tuple[float, float]:
    ours, theirs = evidence.observed("success")
    return (float(ours.mean()), float(theirs.mean())) if len(ours) else (0.0, 0.0)
