"""`qagent gate`, and the commands around it."""

from pathlib import Path

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import as_json, error_rules, path_option
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.errors import InputError
from qagent_mlflow.report.text import printable


@click.command()
@click.argument("baseline")
@click.argument("candidate")
@path_option("--policy", "The margins and tripwires. Default: those that `qagent policy` prints.")
@click.option("--promote", metavar="ALIAS", help="Move this alias to the candidate's version, on PASS only.")
@click.option(
    "--version", metavar="URI", help="The version to tag, if CANDIDATE is a run: models:/NAME/NUMBER."
)
@click.option("--checkpoint", metavar="TEXT", help="The weights behind a CANDIDATE that was an endpoint.")
@path_option("--junit", "Write the checks here as JUnit XML.")
@path_option("--markdown", "Write a summary here.")
@path_option("--html", "Write the comparison's report here.")
@error_rules
@as_json
def gate(baseline: str, candidate: str, as_json: bool, **options: str | None) -> int:
    """Decide whether a candidate may ship. Exits 0 for PASS, 1 for FAIL and 3 for INCONCLUSIVE.

    Each run is a SOURCE, as for `summarize`. A candidate such as models:/NAME/2 is tagged with the verdict.
    """
    with stdout_to_stderr():
        from qagent_mlflow.report import gate as report
        from qagent_mlflow.workflows.gate import gate

        result = gate(baseline, candidate, **{name: value for name, value in options.items() if value})
    if as_json:
        registry = {"version": result.version, "promoted": result.promoted, "run_id": result.run_id}
        registry |= {"previous": result.previous, "rollback": result.rollback}
        document = report.document(result.decision) | registry
        show.document(**document | {"warnings": [*result.decision.warnings, *result.warnings]})
    else:
        report.print_decision(result.decision)
        lines = [f"Warning: {each}" for each in result.warnings]
        if alias := options["promote"]:
            lines.append(
                f"@{alias} is on {result.version}." if result.promoted else f"@{alias} was not moved."
            )
        if result.rollback:
            lines += [f"It was on {result.previous}. To go back:", f"  {result.rollback}"]
        for line in lines:
            click.echo(printable(line))
        show.places({}, result.how_to_view)
    return result.verdict.exit_code


@click.command()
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


@click.command()
@click.argument("version")
@click.argument("folder", type=Path)
@as_json
def download(version: str, folder: Path, as_json: bool) -> None:
    """Fetch the checkpoint of models:/NAME@ALIAS, and check that it is the one that was evaluated."""
    with stdout_to_stderr():
        from qagent_mlflow.workflows.common.versions.files import download_version

        digest = download_version(version, folder)
    if as_json:
        show.document(checkpoint=folder.absolute(), checkpoint_hash=digest)
    else:
        click.echo(digest)
