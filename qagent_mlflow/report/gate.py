"""A gate's decision for a terminal, a pull request, a CI system and a program."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from qagent_mlflow.analysis.compare.wording import change, level
from qagent_mlflow.analysis.gate.checks import Check, GateVerdict
from qagent_mlflow.analysis.gate.choice import Choice
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.next_step import next_commands
from qagent_mlflow.analysis.gate.rules import GROUPED
from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.analysis.stack import stack_sentence
from qagent_mlflow.report.grid import Grid, Row, markdown_grid, print_grid, say
from qagent_mlflow.report.release.build import allow_differences_advice, baseline_reuse
from qagent_mlflow.report.release.sentences import coverage
from qagent_mlflow.report.text import markdown_text, printable

_MOST_NAMED = 3
_LEGEND = (
    "Estimate, bound and margin are candidate minus baseline, in points for shares; a floor's are the "
    "candidate's own. The bound is the worst that the evidence leaves possible, and for a FAIL or a tripwire "
    "the best."
)


def headline(decision: Decision) -> str:
    return f"{decision.verdict}: {decision.candidate.name} against {decision.baseline.name}"


def reasons(decision: Decision) -> Iterator[str]:
    if decision.verdict is GateVerdict.PASS:
        for evidence in decision.evidence:
            checks = (each for each in decision.checks if each.suite == evidence.suite and each.blocking)
            held = "; ".join(each.name for each in checks if each.kind != "tripwire")
            yield f"{evidence.suite}, on {evidence.tasks:,} tasks: {held}."
    for each in decision.checks:
        if each in decision.open_checks or (each.reason and each.blocking):
            yield ": ".join(filter(None, [each.suite, each.name, _explained(each)]))
    yield from coverage(decision)
    suites = decision.candidate.manifest.suites if decision.candidate.manifest else {}
    yield from (f"{name}: {note}" for name, suite in suites.items() for note in suite.notes)
    yield from stack_lines(decision)
    for suite, tasks in decision.tasks_needed.items():
        yield (
            f"{suite}: about {tasks:,} tasks with a new --seed would decide it, if those so far are typical."
            if tasks
            else f"{suite}: an estimate lies too near its margin for any practical number of tasks to decide."
        )
    if decision.alpha < decision.policy.settings.alpha:
        looks = decision.looks
        causes = [f"the runs were extended {looks.extensions} time(s)"] * bool(looks.extensions)
        causes += [f"{looks.candidates} candidates were tried"] * (looks.candidates > 1)
        yield f"A PASS is held to an alpha of {decision.alpha:.2g}, because {' and '.join(causes)}."
    yield from baseline_reuse(decision)
    yield from (f"To decide it, run: {command}" for command in next_commands(decision))


def stack_lines(decision: Decision) -> Iterator[str]:
    """Say how the candidate's stack differs, and how to get a verdict if the policy does not allow that."""
    if decision.stack_differences:
        yield stack_sentence(decision.stack_differences)
    yield from allow_differences_advice(decision)


def print_decision(decision: Decision) -> None:
    for grid in _grids(decision):
        print_grid(grid)
    say(_LEGEND, "dim")
    for warning in decision.warnings:
        say(f"Warning: {warning}", "yellow")
    say("")
    say(headline(decision), "bold")
    for reason in reasons(decision):
        say(f"  {reason}")


def markdown(decision: Decision) -> str:
    lines = [f"### {markdown_text(headline(decision))}", ""]
    lines += [f"- {markdown_text(each)}" for each in reasons(decision)]
    lines += [f"- **Warning:** {markdown_text(each)}" for each in decision.warnings]
    lines += [line for grid in _grids(decision) for line in markdown_grid(grid)]
    return "\n".join([*lines, "", f"{_LEGEND} Policy {decision.policy.hash[:12]}.", ""])


def choice_lines(choice: Choice) -> list[str]:
    """Return each candidate's verdict. The last line names the precision to ship."""
    decisions = [*choice.decisions.values(), *filter(None, [choice.control])]
    outdated = decisions[0].policy.outdated_note
    lines = [outdated] if outdated else []
    for label, decision in choice.decisions.items():
        lines.append(f"{label}: {_verdict_with_causes(decision)}")
        # The label says enough of a candidate that differs in its weights alone.
        if decision.differences_to_allow or any(
            each.part != "weights" for each in decision.stack_differences
        ):
            lines += [f"{label}: {each}" for each in stack_lines(decision)]
        lines += [
            f"{label}: about {n:,} tasks of {suite} would decide"
            for suite, n in decision.tasks_needed.items()
            if n
        ]
        if decision.verdict is GateVerdict.PASS:
            lines += [
                f"{label}: {each}" for each in (*coverage(decision), *decision.warnings) if each != outdated
            ]
    for label, decision in choice.decisions.items():
        lines += [f"To decide {label}, run: {command}" for command in next_commands(decision)]
    if choice.control:
        lines.append(_control_line(choice.control))
    lines += baseline_reuse(decisions[0])
    tried = max(each.looks.candidates for each in decisions)
    corrected = f", corrected for {tried} candidates" if tried > 1 else ""
    if not choice.smallest:
        return [*lines, f"No candidate passes the gate{corrected}."]
    if not choice.by_size:
        lines.append("Not every size is known, so the last that was listed is taken for the smallest.")
    return [*lines, f"The smallest precision that passes the gate{corrected}: {choice.smallest}"]


def _verdict_with_causes(decision: Decision) -> str:
    causes = [
        ": ".join(
            filter(None, [each.suite, each.name, each.reason.rstrip(".") if each.measure in GROUPED else ""])
        )
        for each in decision.open_checks
    ]
    more = f", and {len(causes) - _MOST_NAMED} more" if len(causes) > _MOST_NAMED else ""
    lead = "" if decision.verdict is GateVerdict.FAIL else "not shown: "
    return decision.verdict + (f" ({lead}{'; '.join(causes[:_MOST_NAMED])}{more})" if causes else "")


def _control_line(control: Decision) -> str:
    meaning = {
        GateVerdict.PASS: "The baseline passes against itself, so the set-up is steady enough.",
        GateVerdict.FAIL: "The baseline fails against itself, so the set-up is too noisy for the policy. "
        "A candidate's FAIL may be noise too.",
        GateVerdict.INCONCLUSIVE: "Even the baseline cannot pass against itself, so the set-up is too "
        "noisy for the policy, or has too few tasks.",
    }
    return (
        f"The control, {control.candidate.name}: {_verdict_with_causes(control)}. {meaning[control.verdict]}"
    )


def choice_markdown(choice: Choice) -> str:
    *lines, last = map(markdown_text, choice_lines(choice))
    return "\n".join([f"**{last}**", "", *(f"- {line}" for line in lines)])


def junit(decision: Decision) -> str:
    """Return JUnit XML. INCONCLUSIVE is an error, because CI systems would show a skipped test as green."""
    tags = [
        None
        if each.verdict is GateVerdict.PASS
        else "skipped"
        if not each.blocking
        else "failure"
        if each.verdict is GateVerdict.FAIL
        else "error"
        for each in decision.checks
    ]
    counts = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    totals = {"tests": str(len(tags))} | {name: str(tags.count(tag)) for name, tag in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="qagent gate")
    for check, tag in zip(decision.checks, tags, strict=True):
        names = {"classname": printable(check.suite or "runs"), "name": printable(check.name)}
        case = ElementTree.SubElement(suite, "testcase", names)
        text = printable(_explained(check))
        if tag:
            ElementTree.SubElement(case, tag, message=text, type=check.verdict).text = text
        else:
            ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def document(decision: Decision) -> dict[str, Any]:
    return {
        "verdict": decision.verdict,
        "baseline": decision.baseline.name,
        "candidate": decision.candidate.name,
        "checks": [asdict(each) for each in decision.checks],
        "reasons": list(reasons(decision)),
        "warnings": decision.warnings,
        "stack_differences": [asdict(each) for each in decision.stack_differences],
        "skipped": {suite: list(map(str, rules)) for suite, rules in decision.skipped.items()},
        "tasks_needed": decision.tasks_needed,
        "next_commands": next_commands(decision),
        "alpha": decision.alpha,
        "policy_hash": decision.policy.hash,
        "earlier_candidates": decision.earlier_candidates,
    }


def _grids(decision: Decision) -> Iterator[Grid]:
    for evidence in decision.evidence:
        rows = [
            Row(
                [each.name, *_figures(each), each.verdict + ("" if each.blocking else " (warns)")],
                each.verdict is not GateVerdict.PASS,
            )
            for each in decision.checks
            if each.suite == evidence.suite and each.measure
        ]
        yield Grid([evidence.suite, "baseline", "candidate", "estimate", "bound", "margin", "verdict"], rows)


def _figures(check: Check) -> list[str]:
    share = is_share(check.measure or "")
    form = level if check.kind == "floor" else change
    levels = [level(value or 0, is_share=share) for value in (check.baseline, check.candidate)]
    others = (check.estimate, check.bound, check.margin)
    return levels + ["n/a" if value is None else form(value, is_share=share) for value in others]


def _explained(check: Check) -> str:
    if not check.measure:
        return check.reason
    return check.reason or "{} to {}; estimate {}, bound {}, margin {}.".format(*_figures(check))
