"""Prints each command's result, for people or as one JSON document."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qagent_mlflow.cli.traffic_outline import traffic_lines
from qagent_mlflow.report.text import printable

if TYPE_CHECKING:
    from qagent_mlflow.analysis.run import Run
    from qagent_mlflow.judge.results import Judgement
    from qagent_mlflow.store.stored_run import StoredRun
    from qagent_mlflow.tracking.links import RunView
    from qagent_mlflow.workflows.evaluate.command import Evaluation
    from qagent_mlflow.workflows.sweep.dry_run import DryRun
    from qagent_mlflow.workflows.sweep.result import Sweep

NO_REPORT = "For a report with every check and the tasks behind it, add --html report.html."


def document(**fields: object) -> None:
    click.echo(json.dumps(fields, indent=2, default=str))


def run(result: "StoredRun", as_json: bool) -> None:
    if as_json:
        document(**_fields(result))
        return
    from qagent_mlflow.report.table import print_tables

    print_tables([{result.name: result.summary}], result.caveats)


def evaluation(result: "Evaluation", as_json: bool) -> None:
    if as_json:
        own = {"output": result.output, "version": result.version, "policy": result.policy}
        document(run_id=result.run_id, **own, **_fields(result.run))
    elif not result.nested:
        run(result.run, as_json=False)
        places({"Episodes": result.output, "Version": result.version}, result.view)


def sweep(result: "Sweep", as_json: bool) -> None:
    from qagent_mlflow.report import data, gate
    from qagent_mlflow.report.release import formats

    repair, comparison = result.repair, result.comparison
    if not as_json:
        _print_sweep(result)
        return
    precisions = {
        label: asdict(child) | (_fields(result.runs[label], result.baseline) if label in result.runs else {})
        for label, child in result.children.items()
    }
    fields: dict[str, object] = (data.document(comparison) if comparison else {}) | {
        "report": result.report,
        "versions": result.versions,
        "release": formats.document(result.release) if result.release else None,
        **gate.choice_document([result.choice] if result.choice else []),
        "links": result.links,
        "start_ui": result.view.start_ui,
        "next_commands": list(result.next_commands.values()),
        "run_id": result.run_id,
        "output": result.output,
        "precisions": precisions,
        "caveats": result.caveats,
    }
    if repair:
        pairs = {
            label: {
                "control": _fields(control, result.baseline),
                "repaired": _fields(repaired, result.baseline),
            }
            for label, (control, repaired) in repair.pairs.items()
        }
        fields["repair"] = {
            "channels": repair.channels,
            "held_out": repair.held_out,
            "precisions": pairs,
            "note": repair.note,
        }
    document(**fields)


def _print_sweep(result: "Sweep") -> None:
    from qagent_mlflow.report.release.terminal import print_release

    effects = result.comparison.repair_findings if result.comparison else []
    said = [
        f"{effect.contrast.candidate} on {effect.contrast.suite}: {effect.headline}." for effect in effects
    ]
    lines = [" ".join([result.repair.note, *said])] if result.repair else []
    where = f"Report: {result.report}" if result.report else f"Episodes: {result.output}"
    lines += [where, *tracking_line(result.view, result.versions)]
    if result.release:
        print_release(result.release, lines, has_report=bool(result.report))
        return
    scores = []
    for label, suites in result.summaries.items():
        rates = [
            f"{summary.measures['success']:.1%} on {name}"
            for name, summary in suites.items()
            if "success" in summary.measures
        ]
        if rates:
            scores.append(f"{label}: success is {', '.join(rates)}.")
    lines = [*scores, *(f"Warning: {caveat}" for caveat in result.caveats), *lines]
    lines.append("There is no verdict, because a verdict needs a baseline and a candidate that both ran.")
    if result.runs:
        folder = result.output / next(iter(result.runs))
        lines.append(f"To see every metric, run: {shlex.join(['qagent', 'summarize', str(folder)])}")
    click.echo("\n".join(["", *map(printable, lines)]))


def tracking_line(view: "RunView | None", versions: Mapping[str, str] | None = None) -> list[str]:
    """Return one line with the run's address and the registered versions, or none if nothing was logged."""
    if not view:
        return []
    line = f"MLflow: {view.page}"
    if view.start_ui:
        line += f" (start it with: {view.start_ui})"
    registered = ", ".join(f"{label} as {uri}" for label, uri in (versions or {}).items())
    return [f"Registered {registered}. {line}" if registered else line]


def plan(result: "DryRun", as_json: bool) -> None:
    if as_json:
        document(**asdict(result))
        return
    lines = ["Precisions, the baseline first:"]
    for label, stack in result.stacks.items():
        lines += [f"  {label}:", *(f"    {part}: {value}" for part, value in stack.items())]
    is_auto = result.settings.get("limit") == "auto"
    up_to = "up to " if is_auto else ""
    lines += ["Suites:"]
    lines += [
        f"  {name}: {up_to}{count or 'the selected'} tasks x {result.trials} trials"
        for name, count in result.tasks.items()
    ]
    lines += traffic_lines(result.traffic)
    lines += ["Settings:", *(f"  {key}: {json.dumps(value)}" for key, value in result.settings.items())]
    episodes = "The most episodes" if is_auto else "Episodes"
    lines += [f"{episodes}, without any repair arm: {result.episodes or 'known once the data is here'}"]
    lines += [f"On this machine: {note}" for note in result.notes]
    command = "whether --command works, which `qagent doctor` tries; " if "command" in result.settings else ""
    lines += [f"Not checked: {command}what is on the hub, endpoints, GPUs and the tracking store."]
    click.echo("\n".join(map(printable, lines)))


def judgement(result: "Judgement", as_json: bool) -> None:
    if as_json:
        document(**asdict(result))
        return
    for case in result.cases:
        used = f"{case.cpu_seconds:6.2f} s {case.memory_bytes / 2**20:6.0f} MiB"
        click.echo(f"{case.verdict:3} {used}  {printable(case.name)}")
    for line in result.message.splitlines():
        click.echo(printable(line))
    click.echo(f"Verdict: {result.verdict}")


def _fields(result: "Run", baseline: "Run | None" = None) -> dict[str, Any]:
    from qagent_mlflow.report.notes import caveat_texts

    return {
        "suites": {name: asdict(suite) for name, suite in result.summary.items()},
        "caveats": caveat_texts(result, baseline),
    }


def places(files: Mapping[str, Path | str | None], view: "RunView | None" = None) -> None:
    lines = [f"{title}: {path}" for title, path in files.items() if path]
    if view:
        lines.append("To see the run in the MLflow UI:")
        lines += [f"  {line}" for line in (view.start_ui, view.page) if line]
    if lines:
        click.echo("\n".join(["", *map(printable, lines)]))
