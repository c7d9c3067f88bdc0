"""`qagent doctor`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import SEARCH_OPTIONS, as_json, config_flags, config_from
from qagent_mlflow.cli.help import Command
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.errors import InputError
from qagent_mlflow.report.text import printable

if TYPE_CHECKING:
    from qagent_mlflow.workflows.doctor.pilot import Projection


@click.command(cls=Command)
@config_flags(without={"baseline", "resume", "extend", *SEARCH_OPTIONS})
@click.option(
    "--pilot",
    is_flag=True,
    help="Also build every precision and play eight tasks of each suite, to estimate the sweep's hours and "
    "the chance of each verdict.",
)
@as_json
def doctor(pilot: bool, as_json: bool, **flags: str | None) -> None:
    """Check the set-up before GPU hours are spent. It takes the options of a sweep."""
    config = config_from(flags)
    with stdout_to_stderr():
        from qagent_mlflow.workflows.doctor.command import doctor

        found = doctor(config, pilot=pilot)
    if as_json:
        show.document(
            checks=list(map(asdict, found.results)), pilot=found.projection and asdict(found.projection)
        )
    else:
        width = max(len(result.name) for result in found.results)
        for result in found.results:
            lines = f"{result.status:8}{result.name:{width}}  {result.text}".split("\n")
            click.echo("\n".join(map(printable, lines)))
        if found.projection:
            _print_projection(found.projection, may_stop_sooner=config.limit == "auto")
    if found.failed:
        raise InputError(f"These checks failed: {', '.join(result.name for result in found.failed)}.")


def _print_projection(projection: "Projection", *, may_stop_sooner: bool) -> None:
    by_arm = ", ".join(f"{label} {hours:.2f}" for label, hours in projection.hours.items())
    about = "At most about" if may_stop_sooner else "About"
    click.echo(
        f"\n{about} {sum(projection.hours.values()):.2f} hours in a row ({by_arm}), without a repair arm."
    )
    click.echo("A pilot fills no large batch, so a GPU will be quicker. The chances below are rough.")
    for label in projection.chances:
        for case, chances in (
            ("as in the pilot", projection.chances),
            ("if equal", projection.chances_if_equal),
        ):
            shares = ", ".join(f"{outcome} {share:.0%}" for outcome, share in chances[label].items())
            click.echo(f"{label}, {case}: {shares}")
