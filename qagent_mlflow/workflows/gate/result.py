"""What `qagent gate` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.errors import InputError
from qagent_mlflow.report.comparison import comparison_of
from qagent_mlflow.report.gate import ReportedCheck, reported_checks
from qagent_mlflow.report.release.build import release_of_decision
from qagent_mlflow.report.release.records import Notice, Release
from qagent_mlflow.store.sources import Source, run_id_of
from qagent_mlflow.workflows.conclusion import Conclusion

if TYPE_CHECKING:
    from qagent_mlflow.tracking.links import RunView


@dataclass(frozen=True)
class Gate:
    decision: Decision
    # The version that was tagged, and the alias that it now has because of this decision.
    version: str | None = None
    promoted: str | None = None
    run_id: str | None = None
    view: "RunView | None" = None
    # The version that held that alias before, and the shell command that moves the alias back to it.
    previous: str | None = None
    rollback: str | None = None
    # About the model's aliases. The release has the others.
    warnings: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> GateVerdict:
        return self.decision.verdict

    @cached_property
    def release(self) -> Release:
        return release_of_decision(self.decision, notices=list(map(Notice, self.warnings)))

    @property
    def checks(self) -> list[ReportedCheck]:
        return reported_checks(self.decision)

    @property
    def conclusion(self) -> Conclusion:
        return Conclusion(self.release, comparison_of(self.decision))


def completed(decision: Decision, sources: Sequence[Source | None]) -> Decision:
    """Refuse runs that share no task, and count the baseline's earlier uses near the sources in the store."""
    if not decision.evidence:
        raise InputError(
            f"{decision.baseline.name} and {decision.candidate.name} share no task. Tasks pair by suite, id "
            "and content, so both runs need the same tasks."
        )
    near = [run_id_of(source) for source in sources if isinstance(source, str | Path)]
    if not any(near):
        return decision
    from qagent_mlflow.store.baseline_uses import with_earlier_candidates

    return with_earlier_candidates(decision, near)
