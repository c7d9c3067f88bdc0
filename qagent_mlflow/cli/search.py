"""`qagent search`."""

import click

from qagent_mlflow.cli import show
from qagent_mlflow.cli.flags import as_json, config_flags, config_from
from qagent_mlflow.cli.help import Command
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import RunError
from qagent_mlflow.report.text import printable


@click.command(cls=Command)
@config_flags(without={"control", "repair", "repair_precisions", "stop_early", "extend"})
@click.option("--dry-run", is_flag=True, help="Check the options, print the checkpoints to try, and stop.")
@as_json
def search(dry_run: bool, as_json: bool, **flags: str | None) -> int:
    """Find the smallest checkpoint that passes the gate.

    It tries checkpoints of rising size made from --model, or the --precisions that follow the baseline.
    It exits 0 for PASS, 1 for FAIL and 3 for INCONCLUSIVE. Running the same command again resumes it.
    """
    config = config_from(flags)
    if dry_run:
        _print_plan(config, as_json)
        return 0
    with stdout_to_stderr():
        from qagent_mlflow.report.release.terminal import print_release
        from qagent_mlflow.workflows.search.command import search

        result = search(config)
    trail = result.trail
    if as_json:
        show.document(**result.document())
    else:
        files = {"Checkpoint": result.checkpoint, "Report": result.report}
        lines = [f"{title}: {path}" for title, path in files.items() if path]
        lines += show.tracking_line(result.view, result.versions)
        print_release(result.release, lines, has_report=True)
    if trail.failed and not trail.winner:
        raise RunError(f"{', '.join(trail.failed)} failed. The same command tries again and keeps the rest.")
    return result.verdict.exit_code


def _print_plan(config: Config, as_json: bool) -> None:
    with stdout_to_stderr():
        from qagent_mlflow.report.search import shown_size
        from qagent_mlflow.workflows.search.dry_run import dry_run

        rungs, budget = dry_run(config)
    if as_json:
        ladder = [{"label": rung.label, "bits": rung.size.bits, "bytes": rung.size.bytes} for rung in rungs]
        show.document(ladder=ladder, max_episodes=budget)
        return
    lines = ["The ladder, the smallest first, with estimated sizes:"]
    lines += [f"  {rung.label}: {shown_size(rung.size.bits, rung.size.bytes)}" for rung in rungs]
    lines += [f"The most episodes: {budget or 'known once the data is here'}"]
    click.echo("\n".join(map(printable, lines)))
