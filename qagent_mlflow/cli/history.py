"""`qagent history`."""

from pathlib import Path

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import as_json, path_option
from qagent_mlflow.cli.help import Command
from qagent_mlflow.cli.process import stdout_to_stderr


@click.command(cls=Command)
@click.argument("name")
@path_option("--chart", "Draw the versions into this .png, .svg or .pdf file.")
@as_json
def history(name: str, chart: Path | None, as_json: bool) -> None:
    """Show each version of a registered model: its stack, size, measures, verdict and aliases."""
    with stdout_to_stderr():
        from qagent_mlflow.report import history as report
        from qagent_mlflow.workflows.history import history

        found = history(name)
        if chart:
            from qagent_mlflow.report.history_chart import save_history_chart

            save_history_chart(found, chart)
    if as_json:
        show.document(**report.document(found), chart=chart)
        return
    report.print_history(found)
    show.places({"Chart": chart})
