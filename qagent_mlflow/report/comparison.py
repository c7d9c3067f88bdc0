"""A comparison with its findings and its notes in words, which every format shows alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from qagent_mlflow.analysis.caveats import DataNote
from qagent_mlflow.analysis.compare.comparison import Comparison, compare_runs
from qagent_mlflow.analysis.compare.contrast import NoSharedTask
from qagent_mlflow.analysis.compare.finding_kinds import FindingKind
from qagent_mlflow.analysis.confounds import confounds
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import Check, GateVerdict, verdict_of
from qagent_mlflow.analysis.gate.rules import RuleKind
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.report.findings import Finding, Gated, finding_of, repair_finding
from qagent_mlflow.report.notes import note_line, note_text
from qagent_mlflow.report.stack import StackDifference, stack_differences

_OF_DECISIONS: WeakKeyDictionary[Decision, "WordedComparison | None"] = WeakKeyDictionary()


@dataclass
class WordedComparison(Comparison):
    # By candidate and then by suite: what the gate found, so that no finding contradicts it.
    gated: Mapping[str, Mapping[str, Gated]] = field(default_factory=dict)
    # What went wrong with runs that the comparison therefore lacks.
    failures: Sequence[str] = ()

    @cached_property
    def findings(self) -> list[Finding]:
        """The finding of each contrast, the most serious first."""
        findings = []
        for contrast in self.contrasts:
            gated = self.gated.get(contrast.candidate, {}).get(contrast.suite)
            findings.append(finding_of(contrast, self.noise_of(contrast), gated))
        return sorted(findings, key=lambda finding: list(FindingKind).index(FindingKind(finding.kind)))

    @cached_property
    def repair_findings(self) -> list[Finding]:
        return list(map(repair_finding, self.repairs))

    @cached_property
    def stacks(self) -> dict[str, list[StackDifference]]:
        """By candidate: every way in which its stack differs from its baseline's, the weights included."""
        found = {candidate.name: stack_differences(baseline, candidate) for baseline, candidate in self.pairs}
        return {name: differences for name, differences in found.items() if differences}

    @cached_property
    def confounds(self) -> dict[str, list[str]]:
        """By candidate: how it differs from its baseline besides its precision."""
        found = {candidate.name: confounds(baseline, candidate) for baseline, candidate in self.pairs}
        return {name: list(map(note_text, notes)) for name, notes in found.items() if notes}

    @cached_property
    def caveats(self) -> list[str]:
        """A note on a suite's data that every run has is given once, without a run's name."""
        lines = list(self.failures)
        for by_run in (self.left_out, self.run_caveats):
            for name, notes in by_run.items():
                for note in notes:
                    is_shared = isinstance(note, DataNote) and all(note in own for own in by_run.values())
                    lines.append(note_line(note) if is_shared else f"{name}: {note_line(note)}")
        return list(dict.fromkeys(lines))

    @property
    def notes(self) -> list[str]:
        """All that a reader must know before trusting the findings."""
        return [f"{name}: {text}" for name, texts in self.confounds.items() for text in texts] + self.caveats

    @property
    def pairs(self) -> list[tuple[Run, Run]]:
        return [(self.runs[baseline], self.runs[candidate]) for candidate, baseline in self.baselines.items()]


def worded(
    comparison: Comparison, decisions: Iterable[Decision] = (), failures: Sequence[str] = ()
) -> WordedComparison:
    """`decisions` are the gate's on the same candidates."""
    gated = {decision.candidate.name: _by_suite(decision) for decision in decisions}
    values = {attribute.name: getattr(comparison, attribute.name) for attribute in fields(Comparison)}
    return WordedComparison(**values, gated=gated, failures=failures)


def _by_suite(decision: Decision) -> dict[str, Gated]:
    found = {}
    for paired in decision.evidence:
        results = [result for result in decision.results if result.suite in (paired.suite, "")]
        checks = [result for result in results if isinstance(result, Check)]
        margins = [
            check for check in checks if (check.rule.kind, check.rule.measure) == (RuleKind.MARGIN, "success")
        ]
        found[paired.suite] = Gated(
            verdict_of(results),
            margins[0].rule.amount if margins and margins[0].verdict is GateVerdict.PASS else None,
            decision.tasks_needed.get(paired.suite),
        )
    return found


def comparison_of(decision: Decision) -> WordedComparison | None:
    """Return the comparison of a decision's two runs alone, or None if they share no scored task."""
    if decision not in _OF_DECISIONS:
        try:
            found = compare_runs([decision.baseline, decision.candidate], repair_arm=False)
        except NoSharedTask:
            _OF_DECISIONS[decision] = None
        else:
            # A comparison renames a candidate that has its baseline's name.
            gated = dict.fromkeys(found.runs, _by_suite(decision))
            _OF_DECISIONS[decision] = replace(worded(found), gated=gated)
    return _OF_DECISIONS[decision]


def no_shared_task_text(error: NoSharedTask) -> str:
    if any(note.unscored for note in error.left_out):
        advice = "Their set-up failed on the tasks that they share. `qagent summarize` gives the cause."
    else:
        advice = "Tasks pair by suite, id and content, so both runs need the same tasks."
    return " ".join([str(error), *map(note_line, error.left_out), advice])
