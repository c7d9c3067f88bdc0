"""`qagent compare`."""

import os
from pathlib import Path

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import as_json, error_rules, path_option, policy_file
from qagent_mlflow.cli.help import Command
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.config.shares import parse_share
from qagent_mlflow.errors import InputError
from qagent_mlflow.report.text import printable


@click.command(cls=Command)
@click.argument("sources", nargs=-1, required=True, metavar="BASELINE CANDIDATE...")
@path_option("--html", "Write the HTML report to this file.")
@policy_file
@path_option("--markdown", "Write the verdicts and the findings to this file, for a pull request.")
@path_option("--csv", "Write every difference to this CSV file.")
@path_option("--charts", "Write a PNG chart for each suite into this folder.", metavar="DIR")
@click.option(
    "--margin",
    metavar="X",
    help="Count a change in success up to this size as equivalent. Default: 7.5%. For single runs "
    "without --policy, a value that you give is also the gate's margin on success.",
)
@click.option("--details", is_flag=True, help="Also print every difference and the figures of each finding.")
@error_rules
@as_json
def compare(
    sources: tuple[str, ...],
    margin: str | None,
    policy: Path | None,
    error_rules: Path | None,
    details: bool,
    as_json: bool,
    **files: Path | None,
) -> None:
    """Compare candidates with a baseline task by task, and say which may ship. It exits 0 for any verdict.

    Each run is a SOURCE, as for `summarize`. A sweep's folder or parent run, or a search's folder, stands for
    all of its runs.
    """
    with stdout_to_stderr():
        from qagent_mlflow.report import comparison_tables
        from qagent_mlflow.report.release.terminal import print_release
        from qagent_mlflow.workflows import compare as workflow

        try:
            share = parse_share(margin) if margin else None
        except ValueError as error:
            raise InputError(f"--margin cannot be {margin!r}: {error}.") from None
        comparison = workflow.compare(*_split(sources), error_rules=error_rules, policy=policy, margin=share)
        comparison.conclusion.save(**files)
        view = workflow.log_if_tracked(comparison)
    if as_json:
        show.document(**comparison.document())
        return
    if details or not comparison.release:
        comparison_tables.print_differences(comparison)
        comparison_tables.print_findings(comparison)
    report = f"Report: {files['html']}" if files["html"] else show.NO_REPORT
    lines = [report, *show.tracking_line(view)]
    if comparison.release:
        print_release(comparison.release, lines)
    else:
        click.echo(
            "\n".join(["", *map(printable, lines), "There is no verdict, because no run is a candidate."])
        )


def _split(sources: tuple[str, ...]) -> list[str]:
    """Split the sources at commas. MLproject passes several candidates as one parameter, and none as ""."""
    parts = []
    for source in sources:
        # Several paths together can be longer than one may be, where `Path.exists` raises.
        parts += [source] if os.path.lexists(source) else source.split(",")
    return [part.strip() for part in parts if part.strip()]
