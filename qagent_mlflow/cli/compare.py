"""`qagent compare`."""

import os
from pathlib import Path

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import as_json, error_rules, path_option
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.config.shares import parse_share
from qagent_mlflow.errors import InputError


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="BASELINE CANDIDATE...")
@path_option("--html", "Write the report here.")
@path_option("--markdown", "Write the findings here, for a pull request.")
@path_option("--csv", "Write every difference here.")
@path_option("--charts", "Write a PNG for each suite into this folder.", metavar="DIR")
@click.option("--margin", metavar="X", help="The change in success that counts as equivalent. Default: 7.5%.")
@error_rules
@as_json
def compare(
    sources: tuple[str, ...],
    margin: str | None,
    error_rules: Path | None,
    as_json: bool,
    **files: Path | None,
) -> None:
    """Compare candidates with a baseline, task by task.

    Each is a SOURCE, as for `summarize`. A sweep's folder or parent run stands for all its runs.
    """
    with stdout_to_stderr():
        from qagent_mlflow.report import data, findings
        from qagent_mlflow.workflows import compare as workflow

        try:
            chosen = {"margin": parse_share(margin)} if margin else {}
        except ValueError as error:
            raise InputError(f"--margin cannot be {margin!r}: {error}.") from None
        comparison = workflow.compare(*_split(sources), error_rules=error_rules, **chosen)
        workflow.save(comparison, **files)
        how_to_view = workflow.log_if_tracked(comparison)
    if as_json:
        show.document(**data.document(comparison))
        return
    findings.print_differences(comparison)
    findings.print_findings(comparison)
    show.places({"Report": files["html"]}, how_to_view)


def _split(sources: tuple[str, ...]) -> list[str]:
    """Split the sources at commas. MLproject passes several candidates as one parameter, and none as ""."""
    # Several paths together can be longer than one may be, where `Path.exists` raises.
    parts = (part for each in sources for part in ([each] if os.path.lexists(each) else each.split(",")))
    return [part.strip() for part in parts if part.strip()]
