"""`qagent gate`, and the commands around it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import as_json, error_rules, path_option, policy_file
from qagent_mlflow.cli.help import Command
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.errors import InputError

if TYPE_CHECKING:
    from qagent_mlflow.workflows.gate.result import Gate

_MOST_CAUSES = 4


@click.command(cls=Command)
@click.argument("baseline")
@click.argument("candidate")
@policy_file
@click.option("--promote", metavar="ALIAS", help="Move this alias to the candidate's version if it passes.")
@click.option(
    "--version", metavar="URI", help="If CANDIDATE is a run, tag this version: models:/NAME/NUMBER."
)
@click.option(
    "--checkpoint", metavar="TEXT", help="If CANDIDATE was an endpoint, name the weights that it served."
)
@path_option("--junit", "Write the checks to this file as JUnit XML.")
@path_option("--markdown", "Write the verdict and the checks to this file, for a pull request.")
@path_option("--html", "Write the HTML report to this file.")
@error_rules
@as_json
def gate(baseline: str, candidate: str, as_json: bool, **options: str | None) -> int:
    """Decide whether a candidate may ship. It exits 0 for PASS, 1 for FAIL and 3 for INCONCLUSIVE.

    Each run is a SOURCE, as for `summarize`. A candidate such as models:/NAME/2 is tagged with the verdict.
    """
    with stdout_to_stderr():
        from qagent_mlflow.report import gate as report
        from qagent_mlflow.report.release import formats
        from qagent_mlflow.report.release.notices import decision_warnings
        from qagent_mlflow.workflows.gate.command import gate

        result = gate(baseline, candidate, **{name: value for name, value in options.items() if value})
    if as_json:
        registry = {"version": result.version, "promoted": result.promoted, "run_id": result.run_id}
        registry |= {"previous": result.previous, "rollback": result.rollback}
        document = report.document(result.decision) | registry | {"release": formats.document(result.release)}
        show.document(**document | {"warnings": [*decision_warnings(result.decision), *result.warnings]})
    else:
        _print_gate(result, options["promote"], options["html"])
    return result.verdict.exit_code


def _print_gate(result: "Gate", alias: str | None, html: str | None) -> None:
    from qagent_mlflow.report.release.sentences import other_causes
    from qagent_mlflow.report.release.terminal import print_release

    causes = other_causes(result.decision)
    details = [f"  {cause}" for cause in causes[:_MOST_CAUSES]]
    if more := len(causes[_MOST_CAUSES:]):
        details.append(
            f"  The report and --json have the other checks that are {result.verdict} ({more} more)."
        )
    lines = []
    if html:
        lines.append(f"Report: {html}")
    elif not result.view:
        lines.append(show.NO_REPORT)
    lines += show.tracking_line(result.view)
    if alias:
        lines.append(f"@{alias} is on {result.version}." if result.promoted else f"@{alias} was not moved.")
    if result.rollback:
        lines += [f"It was on {result.previous}. To go back:", f"  {result.rollback}"]
    print_release(result.release, lines, details=details)


@click.command(cls=Command)
@click.argument("file", type=Path, required=False)
def policy(file: Path | None) -> None:
    """Print the default policy with its comments, or write it to a new FILE to edit."""
    from qagent_mlflow.analysis.gate.policy import DEFAULT_POLICY_FILE
    from qagent_mlflow.io.writing import write_output

    text = DEFAULT_POLICY_FILE.read_text("utf-8")
    if not file:
        click.echo(text, nl=False)
    elif file.exists():
        raise InputError(f"{file} exists already. Name a new file.")
    else:
        write_output(file, text)


@click.command(cls=Command)
@click.argument("version")
@click.argument("folder", type=Path)
@as_json
def download(version: str, folder: Path, as_json: bool) -> None:
    """Fetch the checkpoint of models:/NAME@ALIAS, and check that it is the one that was evaluated."""
    with stdout_to_stderr():
        from qagent_mlflow.registry.files import download_version

        digest = download_version(version, folder)
    if as_json:
        show.document(checkpoint=folder.absolute(), checkpoint_hash=digest)
    else:
        click.echo(digest)
