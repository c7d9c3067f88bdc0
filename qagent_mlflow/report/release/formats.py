"""The release as Markdown, for a pull request and MLflow's description, and as JSON."""

from dataclasses import asdict
from typing import Any

from qagent_mlflow.report.grid import Grid, Row, markdown_grid
from qagent_mlflow.report.release.records import Candidate, Release
from qagent_mlflow.report.stack import stack_sentence
from qagent_mlflow.report.text import markdown_text, printable


def opening(release: Release) -> str:
    """Return the first lines of `markdown`: the verdict, and what was not checked."""
    paragraphs = f"### {markdown_text(release.headline)}", markdown_text(release.not_checked_line)
    return "\n\n".join(filter(None, paragraphs))


def markdown(release: Release) -> str:
    lines = [opening(release)]
    lines += [*markdown_grid(_grid(release)), ""] if release.candidates else [""]
    for candidate in release.candidates:
        stack = f" {stack_sentence(candidate.stack)}" if candidate.stack else ""
        reason = markdown_text(candidate.reason + stack)
        lines.append(f"- **{markdown_text(candidate.name)}: {candidate.verdict}.** {reason}")
    if control := release.control:
        lines.append(f"- **The control, {markdown_text(control.name)}: {control.verdict}.** {control.reason}")
    lines += [f"- **Warning:** {markdown_text(warning)}" for warning in release.warnings]
    for step in release.steps:
        # An indented block cannot be closed by anything in the command.
        lines += ["", f"To {markdown_text(step.purpose)}, run:", "", f"    {printable(step.command)}"]
    notes = dict.fromkeys(candidate.gains_note for candidate in release.candidates)
    return "\n".join(
        [*lines, "", markdown_text(" ".join(filter(None, [release.policy, *release.covers, *notes]))), ""]
    )


def document(release: Release) -> dict[str, Any]:
    return {
        "verdict": release.verdict,
        "headline": release.headline,
        "ship": release.ship,
        "candidates": list(map(_candidate, release.candidates)),
        "control": _candidate(release.control) if release.control else None,
        "steps": list(map(asdict, release.steps)),
        "warnings": release.warnings,
        "not_checked": list(map(asdict, release.not_checked)),
        "policy": release.policy,
    }


def _candidate(candidate: Candidate) -> dict[str, Any]:
    return {
        "name": candidate.name,
        "baseline": candidate.baseline,
        "verdict": candidate.verdict,
        "reason": candidate.reason,
        "bits": candidate.bits,
        "figures": {
            figure.key: {"value": figure.value, "baseline": figure.baseline_value}
            for figure in candidate.figures
        },
        "figures_note": candidate.gains_note,
        "stack_differences": list(map(asdict, candidate.stack)),
        "covers": candidate.covers,
        "not_checked": list(map(asdict, candidate.not_checked)),
    }


def _grid(release: Release) -> Grid:
    titles = {"size": "Size"} if any(candidate.size_text for candidate in release.candidates) else {}
    titles |= {figure.key: figure.title for candidate in release.candidates for figure in candidate.gains}

    def cells(texts: dict[str, str]) -> list[str]:
        return [texts.get(key, "") for key in titles]

    rows = []
    for baseline in release.baselines:
        rows.append(Row([baseline, "baseline", *cells(release.baseline_figures(baseline))]))
        for candidate in release.against(baseline):
            texts = {figure.key: str(figure) for figure in candidate.gains} | {"size": candidate.size_text}
            rows.append(
                Row([candidate.name, candidate.verdict, *cells(texts)], candidate.name == release.ship)
            )
    return Grid(["Candidate", "Verdict", *titles.values()], rows)
