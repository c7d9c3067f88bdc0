"""A gate's decision for a terminal, a pull request, a CI system and a program."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from qagent_mlflow.analysis.compare.wording import change, level
from qagent_mlflow.analysis.gate.checks import Check, GateVerdict
from qagent_mlflow.analysis.gate.choice import Choice
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.rules import is_share
from qagent_mlflow.report.grid import Grid, Row, markdown_grid, print_grid, say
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
    lines = []
    for label, decision in choice.decisions.items():
        names = [": ".join(filter(None, [each.suite, each.name])) for each in decision.open_checks]
        more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        lines.append(
            f"{label}: {decision.verdict}" + (f" ({'; '.join(names[:_MOST_NAMED])}{more})" if names else "")
        )
        lines += [
            f"{label}: about {n:,} tasks of {suite} would decide"
            for suite, n in decision.tasks_needed.items()
            if n
        ]
        lines += [f"{label}: {each}" for each in decision.warnings if decision.verdict is GateVerdict.PASS]
    tried = next(iter(choice.decisions.values())).looks.candidates
    corrected = f", corrected for {tried} candidates" if tried > 1 else ""
    if not choice.smallest:
        return [*lines, f"No candidate passes the gate{corrected}."]
    if not choice.by_size:
        lines.append("Not every size is known, so the last that was listed is taken for the smallest.")
    return [*lines, f"The smallest precision that passes the gate{corrected}: {choice.smallest}"]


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
        "tasks_needed": decision.tasks_needed,
        "alpha": decision.alpha,
        "policy_hash": decision.policy.hash,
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
    return check.reason or "{} to {}; estimate {}, bound {}, margin {}.".format(*_figures(check))
