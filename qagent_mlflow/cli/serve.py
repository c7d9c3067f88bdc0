"""`qagent serve`."""

import json
import logging
import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import as_json
from qagent_mlflow.cli.help import Command
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.report.text import printable

if TYPE_CHECKING:
    from qagent_mlflow.workflows.serve.command import Deployment

logger = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("version")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8000,
    help="Listen on this port. 0 takes a free one. Default: 8000.",
)
@click.option(
    "--suite", metavar="TEXT", help="Use this suite's repair prompt, if the suites have different ones."
)
@click.option(
    "--checkpoint", metavar="PATH", help="Load this copy of the weights, such as `qagent download` makes."
)
@click.option(
    "--backend", metavar="TEXT", help="Run the weights on this back end. Default: the evaluated one."
)
@click.option("--base-url", metavar="URL", help="Start no engine, and pass requests on to this server.")
@click.option(
    "--allow-host",
    metavar="NAME",
    multiple=True,
    help="Also answer requests with this name in Host or Origin, such as your proxy's. It may be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Print the engine's own command line and stop.")
@as_json
def serve(
    version: str, port: int, allow_host: tuple[str, ...], dry_run: bool, as_json: bool, **given: str | None
) -> None:
    """Serve models:/NAME@ALIAS as it was evaluated, with OpenAI's API, on 127.0.0.1."""
    from qagent_mlflow.workflows.serve import command
    from qagent_mlflow.workflows.serve.engine import ServeOptions

    options, ready = ServeOptions(**given), []
    if dry_run:
        with stdout_to_stderr():
            plan = command.deployment(version, port, options)
        _print_deployment(plan, as_json)
        return

    def announce(uri: str, verdict: str | None, url: str) -> None:
        ready.append(url)
        _warn_unless_passed(uri, verdict)
        if as_json:
            click.echo(json.dumps({"version": uri, "base_url": url}))
        else:
            click.echo(printable(f"Serving {uri} at {url}"))

    try:
        command.serve(version, port, options, announce, allow_host)
    except KeyboardInterrupt:
        # That is how a server is meant to end.
        click.echo("Stopped." if ready else "Stopped before it was ready.", err=True)


def _print_deployment(plan: "Deployment", as_json: bool) -> None:
    _warn_unless_passed(plan.version, plan.verdict)
    if as_json:
        show.document(**asdict(plan))
        return
    lines = list(plan.notes)
    if plan.known:
        lines += [
            f"{plan.version} was evaluated through an endpoint, so its command line is not known.",
            "Known:",
        ]
        lines += [f"  {title}: {value}" for title, value in plan.known.items()]
        lines += [f"Not known: {', '.join(plan.unknown)}."]
    if plan.request:
        lines.append(f"Send with each request: {json.dumps(plan.request)}")
    if plan.repair_prompt:
        lines.append(f"End the system prompt with: {plan.repair_prompt}")
    # With a command, standard output has nothing else, so that it can go straight into a file.
    click.echo("\n".join(map(printable, lines)), err=bool(plan.command))
    if plan.command:
        click.echo(shlex.join(plan.command))


def _warn_unless_passed(version: str, verdict: str | None) -> None:
    if verdict not in (None, "PASS"):
        logger.warning("The latest verdict on %s is %s.", version, verdict)
