"""Chooses which of a sweep's precisions to ship."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision, decide
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Weights
from qagent_mlflow.role import Role


@dataclass(frozen=True)
class Choice:
    decisions: dict[str, Decision]
    # The smallest candidate that passes.
    smallest: str | None
    # False if the sizes are unknown, and the last that was listed is taken for the smallest.
    by_size: bool = True
    # The gate on the sweep's control, which is never chosen.
    control: Decision | None = None


def choose(
    runs: Sequence[Run], policy: Policy, tried: int, earlier_attempts: Mapping[str, int] | None = None
) -> Choice:
    """Gate each run against the first, which is the baseline. `tried` also counts unfinished candidates.

    `earlier_attempts` has, by name, how often the registry holds the same weights on fewer tasks.
    """
    baseline, *others = runs
    decisions = {
        run.name: replace(
            decide(
                baseline, run, policy, candidates=tried, extensions=(earlier_attempts or {}).get(run.name, 0)
            ),
            in_sweep=True,
        )
        for run in others
    }
    control = next((decisions.pop(run.name) for run in others if run.role is Role.CONTROL), None)
    candidates = [run for run in others if run.name in decisions]
    passed = [run for run in reversed(candidates) if decisions[run.name].verdict is GateVerdict.PASS]
    if len(passed) < 2:
        return Choice(decisions, passed[0].name if passed else None, control=control)
    weights = [run.manifest.weights if run.manifest else Weights(model=run.name) for run in passed]
    # Bits come first, since fp8 is made from the 16-bit files as they load.
    sizes = [[each.bits or each.spec.bits for each in weights], [each.checkpoint_bytes for each in weights]]
    keys = list(zip(*(each for each in sizes if all(each)), strict=True))
    return Choice(decisions, passed[keys.index(min(keys)) if keys else 0].name, bool(keys), control)
