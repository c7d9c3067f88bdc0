"""Each candidate of the release, with its checks and the tasks on which it changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from qagent_mlflow.analysis.compare.comparison import DEFAULT_MARGIN, Comparison
from qagent_mlflow.analysis.compare.contrast import Contrast, NoSharedTask, contrasts
from qagent_mlflow.analysis.gate.results import WORST_FIRST, Check, GateVerdict
from qagent_mlflow.report.page.checks import Checks, checks_of
from qagent_mlflow.report.page.tasks import TaskBook
from qagent_mlflow.report.release.records import Candidate
from qagent_mlflow.report.release.sentences import main_result

# What each verdict means, in the few words that fit under it.
_MEANINGS = {
    "PASS": "within every limit",
    "FAIL": "breaks a limit",
    "INCONCLUSIVE": "too little evidence",
    "error": "could not be run",
    "dropped": "unlikely to pass",
    "skipped": "not judged",
}


@dataclass(frozen=True)
class CandidateView:
    candidate: Candidate
    contrasts: Sequence[Contrast]
    checks: Checks | None
    # The tasks on which its success is lower than the baseline's, and higher.
    worse: int
    better: int

    @property
    def meaning(self) -> str:
        if self.candidate.verdict == GateVerdict.PASS and self.checks and self.checks.skipped:
            return "but some checks were skipped"
        return _MEANINGS.get(self.candidate.verdict, "")

    @property
    def scores(self) -> str:
        """Its success beside the baseline's on each suite. Empty if the verdict's reason already gives it."""
        main = self.candidate.decision and main_result(self.candidate.decision)
        is_of_success = isinstance(main, Check) and main.rule.measure == "success"
        if self.is_judged and is_of_success and len(self.contrasts) == 1:
            return ""
        scores = []
        for contrast in self.contrasts:
            success = contrast.differences["success"]
            where = f" on {contrast.suite}" if len(self.contrasts) > 1 else ""
            scores.append(f"{success.candidate:.1%} against the baseline's {success.baseline:.1%}{where}")
        return "; ".join(scores)

    @property
    def is_judged(self) -> bool:
        return self.candidate.verdict in GateVerdict.__members__

    @property
    def unit(self) -> str:
        nouns = {contrast.paired.traits.task for contrast in self.contrasts}
        return nouns.pop() if len(nouns) == 1 else "task"


def seriousness(candidate: Candidate) -> int:
    """Return a key that sorts FAIL first, then INCONCLUSIVE and PASS, and last those with no verdict."""
    order: list[str] = list(WORST_FIRST)
    return order.index(candidate.verdict) if candidate.verdict in order else len(order)


def candidate_view(candidate: Candidate, found: Sequence[Contrast], book: TaskBook) -> CandidateView:
    topics = list(filter(None, (book.topic(contrast, "success") for contrast in found)))
    return CandidateView(
        candidate,
        found,
        checks_of(candidate.decision, found, book) if candidate.decision else None,
        sum(topic.worse for topic in topics),
        sum(topic.better for topic in topics),
    )


def contrasts_of(candidate: Candidate, comparison: Comparison | None) -> list[Contrast]:
    """Return the candidate's contrast on each suite. A search's comparison lacks most of its candidates."""
    if not (decision := candidate.decision):
        return []
    if comparison:
        found = [
            contrast
            for contrast in comparison.contrasts
            # A comparison renames a run whose name another run has.
            if comparison.runs[contrast.candidate].episodes is decision.candidate.episodes
            or (contrast.baseline, contrast.candidate) == (candidate.baseline, candidate.name)
        ]
        if found:
            return found
    try:
        return contrasts(decision.baseline, decision.candidate, DEFAULT_MARGIN)[0]
    except NoSharedTask:
        return []
