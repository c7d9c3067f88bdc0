"""One rule of a policy. Each kind of rule is a claim about the mean of one value per task."""

from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.analysis.stats.signflip import Floats

_MORE_IS_BETTER = (
    "success",
    "budget/",
    "path/",
    "verdict/AC",
    "executor/",
    "kind/success",
    "agreement/",
    "tool/",
)
# The tripwire on this measure tests success within each kind of task.
KIND_SUCCESS = "kind/success"
# The tripwire on this one tests agreement/arguments within the recorded calls of each tool.
TOOL_AGREEMENT = "tool/agreement"
GROUPED = (KIND_SUCCESS, TOOL_AGREEMENT)


class RuleKind(StrEnum):
    MARGIN = "margin"
    RELATIVE_MARGIN = "relative_margin"
    TRIPWIRE = "tripwire"
    FLOOR = "floor"


def more_is_better(measure: str) -> bool:
    return measure.startswith(_MORE_IS_BETTER) and measure != "path/unsolved"


@dataclass(frozen=True)
class Rule:
    kind: RuleKind
    measure: str
    amount: float
    # False for one that only warns.
    blocking: bool = True

    @property
    def sign(self) -> int:
        return 1 if more_is_better(self.measure) else -1

    def limit(self, baseline: Floats) -> Floats:
        """Return the worst that the candidate may be, beside these values of the baseline's."""
        match self.kind:
            case RuleKind.MARGIN:
                return baseline - self.sign * self.amount
            case RuleKind.RELATIVE_MARGIN:
                return baseline * (1 - self.sign * self.amount)
            case RuleKind.TRIPWIRE:
                return baseline * float(self.amount**-self.sign)
            case RuleKind.FLOOR:
                return baseline * 0 + self.amount

    def slack(self, baseline: Floats, candidate: Floats) -> Floats:
        """Return how far the candidate is on the good side of its limit.

        The rule holds if the mean is positive.
        """
        return self.sign * (candidate - self.limit(baseline))

    @property
    def allowance(self) -> str:
        match self.kind:
            case RuleKind.MARGIN if is_share(self.measure):
                return f"within {self.amount * 100:g} points"
            case RuleKind.MARGIN:
                return f"within {self.amount:g} an episode"
            case RuleKind.RELATIVE_MARGIN:
                return f"within {self.amount * 100:g}% of the baseline's"
            case RuleKind.TRIPWIRE:
                return f"tripwire at {self.amount:g} times"
            case RuleKind.FLOOR:
                return (
                    f"at least {self.amount * 100:g}%"
                    if is_share(self.measure)
                    else f"at least {self.amount:g}"
                )

    def __str__(self) -> str:
        return f"{self.measure} {self.allowance}"
