"""Says in one line what a verdict did not check."""

from collections.abc import Sequence
from dataclasses import replace

from qagent_mlflow.analysis.gate.coverage import Gap, Unchecked, not_checked
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.guards import GUARD
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.measures.lookup import is_share
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.io.text import counted
from qagent_mlflow.report.release.records import NotChecked
from qagent_mlflow.report.wording import subject

_MOST_NAMES = 3
# For each grouping: the nouns for one group and for several.
GROUP_NOUNS = {
    Grouping.KIND: ("kind of task", "kinds of task"),
    Grouping.TOOL: ("tool", "tools"),
    Grouping.UNASKED_TOOL: ("tool", "tools"),
    Grouping.TURN: ("range of turns", "ranges of turns"),
    Grouping.PROMPT_LENGTH: ("length of prompt", "lengths of prompt"),
}


def not_checked_in(decision: Decision) -> list[NotChecked]:
    """Word each gap once. The counts of several suites are added up."""
    merged: dict[tuple[Gap, str | None], Unchecked] = {}
    for unchecked in not_checked(decision):
        # Only a PASS could be taken to rule a rise out.
        if unchecked.gap is Gap.SMALL_RISES and decision.verdict is not GateVerdict.PASS:
            continue
        key = unchecked.gap, unchecked.grouping
        merged[key] = _sum(merged[key], unchecked) if key in merged else unchecked
    return [
        NotChecked(unchecked.gap.value, unchecked.count, unchecked.names, _words(unchecked, decision))
        for unchecked in merged.values()
    ]


def _sum(first: Unchecked, second: Unchecked) -> Unchecked:
    larger, smaller = (second, first) if (second.size or 0) > (first.size or 0) else (first, second)
    names = tuple(dict.fromkeys([*larger.names, *smaller.names]))
    if first.gap is Gap.RARE_HARMS:
        return larger
    counts_names = first.gap in (Gap.SKIPPED_CHECKS, Gap.SMALL_RISES, Gap.IGNORED_SETTINGS)
    return replace(larger, count=len(names) if counts_names else first.count + second.count, names=names)


def _words(unchecked: Unchecked, decision: Decision) -> str:
    count, paired = unchecked.count, decision.paired(unchecked.suite)
    match unchecked.gap:
        case Gap.ALL_BUT_SUCCESS:
            results = counted(count, "result")
            return f"what the agent did, or with which model, since the {results} show only success"
        case Gap.MEANING_OF_TEXT:
            return f"the meaning of {count:,} text {'reply' if count == 1 else 'replies'}"
        case Gap.MEANING_OF_ARGUMENTS:
            return f"the meaning of {counted(count, 'reworded argument')}"
        case Gap.WHOLE_TASKS:
            return "whether whole tasks get solved"
        case Gap.CLAIMS:
            return "whether the agent did what it says it did"
        case Gap.STREAMING:
            # The sum hides which suites it is about, and another suite may have streamed.
            suites = [other.suite for other in not_checked(decision) if other.gap is Gap.STREAMING]
            return "streaming" if len(suites) == len(decision.evidence) else f"streaming in {_listed(suites)}"
        case Gap.IGNORED_FIELDS:
            return f"{_listed(unchecked.names)}, which a back end ignored in {counted(count, 'request')}"
        case Gap.IGNORED_SETTINGS:
            return f"the effect of {_listed(unchecked.names)}, which the server did not apply"
        case Gap.REFUSED_FIELDS:
            return f"{_listed(unchecked.names)}, which the baseline refused in {counted(count, 'request')}"
        case Gap.SKIPPED_CALLS:
            return f"{counted(count, 'call')} in the log's skipped records"
        case Gap.UNSCORED:
            return counted(count, f"unscored {paired.traits.episode}")
        case Gap.SMALL_GROUPS:
            one, several = GROUP_NOUNS[Grouping(unchecked.grouping or "")]
            groups = f"{count:,} {one if count == 1 else several}"
            return f"{groups} with too little data ({_listed(unchecked.names)})"
        case Gap.SKIPPED_CHECKS:
            return f"{_listed(unchecked.names)}, which the runs do not record"
        case Gap.RARE_HARMS:
            task, rarest = paired.traits.task, int(1 / (unchecked.size or 1))
            return (
                f"rare harms, since one that strikes under 1 {task} in {rarest:,} may not have come up in "
                f"these {count:,}, and one under {GUARD:.0%} can pass (the policy's min_tasks plays on)"
            )
        case Gap.SMALL_RISES:
            measure, size = unchecked.names[0], unchecked.size or 0
            amount = (
                f"{100 * size:.0f} points" if is_share(measure) else f"{size:.2f} per {paired.traits.episode}"
            )
            others = f", and smaller ones in {counted(count - 1, 'other measure')}" if count > 1 else ""
            return f"a rise of up to {amount} in {subject(measure, paired.kind)}{others}"


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES + 1:
        return f"{', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES} more"
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
