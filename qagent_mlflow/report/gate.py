"""A gate's decision for a pull request, a CI system and a program."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from qagent_mlflow.analysis.compare.wording import change, level
from qagent_mlflow.analysis.gate.checks import Check, GateVerdict
from qagent_mlflow.analysis.gate.choice import Choice
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.next_step import next_commands
from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.analysis.stack import stack_sentence
from qagent_mlflow.report.grid import Grid, Row, markdown_grid
from qagent_mlflow.report.release import (
    Release,
    check_sentence,
    formats,
    main_check,
    main_reason,
    release_of_decision,
)
from qagent_mlflow.report.release.build import allow_differences_advice, baseline_reuse
from qagent_mlflow.report.release.sentences import coverage
from qagent_mlflow.report.text import markdown_text, printable

_LEGEND = (
    "The estimate is the candidate's value minus the baseline's, in percentage points for a share. The "
    "margin is the worst change that the policy allows. The bound is the worst that the evidence leaves "
    "possible, or the best for a FAIL or a tripwire. A floor's figures are the candidate's own values."
)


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


def other_causes(decision: Decision) -> list[str]:
    """Say what each check found that caused the verdict, except the one that the main reason gives."""
    main = main_check(decision)
    causes = (each for each in decision.open_checks if each is not main and each.kind != "evidence")
    several = len(decision.evidence) > 1
    return [f"{each.suite}: " * several + check_sentence(each, decision) for each in causes]


def markdown(decision: Decision, release: Release | None = None) -> str:
    """Return the release, and then every check. The release is the decision's own unless it is given."""
    lines = [formats.markdown(release or release_of_decision(decision))]
    if causes := other_causes(decision):
        lines += [
            f"Other checks that are {decision.verdict}:",
            "",
            *(f"- {markdown_text(each)}" for each in causes),
        ]
    notes = decision.change_warnings if decision.verdict is GateVerdict.PASS else list(coverage(decision))
    lines += ["", "Notes:", "", *(f"- {markdown_text(each)}" for each in notes)] if notes else []
    lines += [line for grid in _grids(decision) for line in markdown_grid(grid)]
    return "\n".join([*lines, "", _LEGEND, ""])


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
        "reason": main_reason(decision),
        "checks": [asdict(each) for each in decision.checks],
        "reasons": list(reasons(decision)),
        "warnings": decision.warnings,
        "stack_differences": [asdict(each) for each in decision.stack_differences],
        "skipped": {suite: list(map(str, rules)) for suite, rules in decision.skipped.items()},
        "tasks_needed": decision.tasks_needed,
        "next_commands": next_commands(decision),
        "alpha": decision.alpha,
        "policy": decision.policy.name,
        "policy_hash": decision.policy.hash,
        "earlier_candidates": decision.earlier_candidates,
    }


def choice_document(choices: Sequence[Choice]) -> dict[str, Any]:
    """Return the JSON keys that a sweep and `compare` share. With several sweeps, only `gates` has values."""
    only = choices[0] if len(choices) == 1 else None
    return {
        "gates": {name: document(each) for choice in choices for name, each in choice.decisions.items()},
        "control": document(only.control) if only and only.control else None,
        "smallest_passing": only.smallest if only else None,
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
