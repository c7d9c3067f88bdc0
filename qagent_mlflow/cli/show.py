"""Prints each command's result, for people or as one JSON document."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qagent_mlflow.report.text import printable

if TYPE_CHECKING:
    from qagent_mlflow.analysis.run import Run
    from qagent_mlflow.analysis.summary import Summary
    from qagent_mlflow.judge.results import Judgement
    from qagent_mlflow.workflows.evaluate.command import Evaluation
    from qagent_mlflow.workflows.sweep.conclusion import Sweep
    from qagent_mlflow.workflows.sweep.dry_run import DryRun


def document(**fields: object) -> None:
    click.echo(json.dumps(fields, indent=2, default=str))


def run(result: "Run", as_json: bool) -> None:
    if as_json:
        document(**_fields(result))
    else:
        _tables([{result.name: result.summary}], result.caveats)


def evaluation(result: "Evaluation", as_json: bool) -> None:
    if as_json:
        document(run_id=result.run_id, output=result.output, version=result.version, **_fields(result.run))
    elif not result.nested:
        run(result.run, as_json=False)
        places({"Episodes": result.output, "Version": result.version}, result.how_to_view)


def sweep(result: "Sweep", as_json: bool) -> None:
    from qagent_mlflow.report import data, findings, gate

    repair, comparison = result.repair, result.comparison
    if not as_json:
        _tables(result.tables, result.caveats)
        if comparison:
            findings.print_findings(comparison)
        if repair:
            click.echo(f"\n{repair.note}")
        places({"Episodes": result.output, "Report": result.report} | result.versions, result.how_to_view)
        if result.choice:
            *lines, last = gate.choice_lines(result.choice)
            steps = [f"To {purpose}, run: {command}" for purpose, command in result.next_commands.items()]
            # The output ends with the precision to ship, or if there is none, with what to try.
            lines += [*steps, last] if result.choice.smallest else [last, *steps]
            click.echo("\n".join(["", *map(printable, lines)]))
        return
    precisions = {
        label: asdict(child) | (_fields(result.runs[label]) if label in result.runs else {})
        for label, child in result.children.items()
    }
    fields: dict[str, object] = (data.document(comparison) if comparison else {}) | {
        "report": result.report,
        "versions": result.versions,
        "gates": {
            label: gate.document(each)
            for label, each in (result.choice.decisions if result.choice else {}).items()
        },
        "control": gate.document(control) if (control := result.choice and result.choice.control) else None,
        "next_commands": list(result.next_commands.values()),
        "smallest_passing": result.choice and result.choice.smallest,
        "run_id": result.run_id,
        "output": result.output,
        "precisions": precisions,
        "caveats": result.caveats,
    }
    if repair:
        pairs = {
            label: {"control": _fields(a), "repaired": _fields(b)} for label, (a, b) in repair.pairs.items()
        }
        fields["repair"] = {
            "channels": repair.channels,
            "held_out": repair.held_out,
            "precisions": pairs,
            "note": repair.note,
        }
    document(**fields)


def plan(result: "DryRun", as_json: bool) -> None:
    if as_json:
        document(**asdict(result))
        return
    lines = ["Precisions, the baseline first:"]
    for label, stack in result.stacks.items():
        lines += [f"  {label}:", *(f"    {part}: {value}" for part, value in stack.items())]
    lines += ["Suites:"]
    lines += [
        f"  {name}: {count or 'the selected'} tasks x {result.trials} trials"
        for name, count in result.tasks.items()
    ]
    lines += ["Settings:", *(f"  {key}: {json.dumps(value)}" for key, value in result.settings.items())]
    lines += [f"Episodes, without any repair arm: {result.episodes or 'known once the data is here'}"]
    lines += [f"On this machine: {note}" for note in result.notes]
    lines += ["Not checked: what is on the hub, endpoints, GPUs and the tracking store."]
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


def _fields(result: "Run") -> dict[str, Any]:
    return {
        "suites": {name: asdict(suite) for name, suite in result.summary.items()},
        "caveats": result.caveats,
    }


def _tables(tables: Sequence[Mapping[str, "Summary"]], caveats: Sequence[str]) -> None:
    from qagent_mlflow.report.table import print_tables

    print_tables(tables, caveats)


def places(files: Mapping[str, Path | str | None], how_to_view: Sequence[str]) -> None:
    lines = [f"{title}: {path}" for title, path in files.items() if path]
    if how_to_view:
        lines += ["To see the run in the MLflow UI:", *(f"  {line}" for line in how_to_view)]
    if lines:
        click.echo("\n".join(["", *map(printable, lines)]))
