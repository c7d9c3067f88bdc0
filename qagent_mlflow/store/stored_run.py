"""A run as it is loaded, with what the command that made it stored beside it."""

from dataclasses import dataclass, field
from pathlib import Path

from qagent_mlflow.analysis.run import PriorAttempts, Run
from qagent_mlflow.manifest import StoredPolicy
from qagent_mlflow.report.notes import caveat_texts


@dataclass(frozen=True)
class LostPolicy:
    """A policy that judged a run, and that cannot be read any more."""

    name: str


@dataclass(frozen=True)
class StoredRun(Run):
    # The policy by which its sweep last judged it, or which its evaluation named.
    policy: StoredPolicy | LostPolicy | None = None
    prior_attempts: PriorAttempts = field(default_factory=PriorAttempts)
    # For a replay: where its conversations were kept.
    traffic_sample: Path | None = None

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before trusting its metrics."""
        return caveat_texts(self)
