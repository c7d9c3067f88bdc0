"""Chooses which of a sweep's precisions to ship."""

from collections.abc import Sequence
from dataclasses import dataclass

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision, decide
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Weights


@dataclass(frozen=True)
class Choice:
    decisions: dict[str, Decision]
    # The smallest candidate that passes.
    smallest: str | None
    # False if the sizes are unknown, and the last that was listed is taken for the smallest.
    by_size: bool = True


def choose(runs: Sequence[Run], policy: Policy, tried: int) -> Choice:
    """Gate each run against the first, which is the baseline. `tried` also counts unfinished candidates."""
    baseline, *candidates = runs
    decisions = {run.name: decide(baseline, run, policy, candidates=tried) for run in candidates}
    passed = [run for run in reversed(candidates) if decisions[run.name].verdict is GateVerdict.PASS]
    if len(passed) < 2:
        return Choice(decisions, passed[0].name if passed else None)
    weights = [run.manifest.weights if run.manifest else Weights(model=run.name) for run in passed]
    # Bits come first, since fp8 is made from the 16-bit files as they load.
    sizes = [[each.bits or each.spec.bits for each in weights], [each.checkpoint_bytes for each in weights]]
    keys = list(zip(*(each for each in sizes if all(each)), strict=True))
    return Choice(decisions, passed[keys.index(min(keys)) if keys else 0].name, bool(keys))
