"""The commands. Each reads its flags, calls a workflow and prints the result."""

from pathlib import Path

import click

from qagent_mlflow._version import __version__
from qagent_mlflow.cli import show
from qagent_mlflow.cli.compare import compare
from qagent_mlflow.cli.doctor import doctor
from qagent_mlflow.cli.flags import SEARCH_OPTIONS, as_json, config_flags, config_from, error_rules
from qagent_mlflow.cli.gate import download, gate, policy
from qagent_mlflow.cli.help import Group
from qagent_mlflow.cli.history import history
from qagent_mlflow.cli.process import stdout_to_stderr
from qagent_mlflow.cli.search import search
from qagent_mlflow.cli.serve import serve
from qagent_mlflow.errors import InputError, RunError


@click.group(
    cls=Group,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
        # `mlflow run -P max_tokens=9` passes a parameter that MLproject does not list as --max_tokens.
        "token_normalize_func": lambda token: token.replace("_", "-"),
    },
)
@click.version_option(__version__)
def qagent() -> None:
    """Check whether a quantized model is still the same agent.

    Start with `qagent sweep --help`. A sweep plays the same tasks at each precision, and says which may ship.
    """


for _command in (search, compare, gate, policy, download, serve, history, doctor):
    qagent.add_command(_command)


@qagent.command()
@config_flags(without=SEARCH_OPTIONS)
@click.option("--dry-run", is_flag=True, help="Check the options, print the plan and stop.")
@as_json
def sweep(dry_run: bool, as_json: bool, **flags: str | None) -> None:
    """Evaluate a model at several precisions, and say which may ship.

    Running the same command again resumes it.
    """
    config = config_from(flags)
    if dry_run:
        with stdout_to_stderr():
            from qagent_mlflow.workflows.sweep.dry_run import dry_run as describe_sweep

            plan = describe_sweep(config)
        show.plan(plan, as_json)
        return
    with stdout_to_stderr():
        from qagent_mlflow.workflows.sweep.command import sweep

        result = sweep(config)
    show.sweep(result, as_json)
    if result.failed:
        raise RunError(f"{', '.join(result.failed)} failed. The same command tries again and keeps the rest.")


@qagent.command()
@click.option(
    "--precision",
    metavar="TEXT",
    help="Run this precision, such as bf16, gptq4, LABEL=CHECKPOINT or LABEL=URL. Default: the config's only "
    "precision, or else the model as it is stored or served.",
)
@config_flags(without={"precisions", "repair_precisions", "control", "extend", "max_tasks", *SEARCH_OPTIONS})
@as_json
def evaluate(precision: str | None, as_json: bool, **flags: str | None) -> None:
    """Evaluate one precision. Running the same command again resumes it."""
    config = config_from(flags)
    with stdout_to_stderr():
        from qagent_mlflow.workflows.evaluate.command import evaluate

        result = evaluate(config, precision)
    show.evaluation(result, as_json)


@qagent.command(hidden=True)
@click.argument("file", type=Path)
@click.argument("owner", type=int)
@click.argument("run_id", envvar="MLFLOW_RUN_ID")
def arm(file: Path, owner: int, run_id: str) -> None:
    """Run one arm of a sweep. The sweep starts this command in a child process."""
    with stdout_to_stderr():
        from qagent_mlflow.workflows.evaluate.play import play_child

        play_child(file, run_id, owner)


@qagent.command("import")
@click.argument("file", type=Path)
@config_flags(only={"model", "data", "coding.sandbox", "coding.time_limit", "output", "experiment", "traces"})
@click.option("--download", is_flag=True, help="Get the test data from the hub, in place of --data.")
@error_rules
@as_json
def import_(file: Path, download: bool, error_rules: Path | None, as_json: bool, **flags: str | None) -> None:
    """Log test results or another benchmark's results as an MLflow run.

    FILE is JUnit XML, CSV or JSON Lines with task_id and reward, or the results of Inspect, Harbor, lm-eval,
    tau2-bench, tau-bench, BFCL or OJBench. Test results are limited to 200,000, and XML to 256 MiB.

    With --data or --download, OJBench responses that have no verdict are judged.
    """
    config = config_from(flags)
    with stdout_to_stderr():
        from qagent_mlflow.workflows.import_results.command import import_results

        result = import_results(file, config, download=download, error_rules=error_rules)
    show.evaluation(result, as_json)


@qagent.command()
@click.argument("problem_dir", type=Path)
@click.argument("program", type=Path)
@config_flags(only={"coding.sandbox", "coding.time_limit"})
@as_json
def judge(problem_dir: Path, program: Path, as_json: bool, **flags: str | None) -> None:
    """Judge a .py or .cpp program on a DMOJ folder or a Kattis package. It exits 0 for any verdict."""
    config = config_from(flags)
    with stdout_to_stderr():
        from qagent_mlflow.workflows.judge import judge_program

        judgement = judge_program(problem_dir, program, config.coding)
    show.judgement(judgement, as_json)


@qagent.command()
@click.option(
    "--precision",
    metavar="TEXT",
    help="Make this precision: gptq4, gptq8, awq4, rtn4, rtn8, or a GGUF type such as q8_0.",
)
@config_flags(only={"model", "revision", "quantize", "llamacpp.converter"})
@as_json
def quantize(precision: str | None, as_json: bool, **flags: str | None) -> None:
    """Make a quantized checkpoint, or find it in the cache, and print its path."""
    config = config_from(flags)
    if not precision:
        raise InputError("No precision was named. Pass --precision, such as gptq4.")
    with stdout_to_stderr():
        from qagent_mlflow.workflows.quantize import quantize

        folder = quantize(config, precision)
    if as_json:
        show.document(checkpoint=folder)
    else:
        click.echo(folder)


@qagent.command()
@click.argument("source")
@error_rules
@as_json
def summarize(source: str, error_rules: Path | None, as_json: bool) -> None:
    """Print one run's metrics.

    SOURCE is an MLflow run id, models:/NAME@ALIAS, an output folder, an episodes file, or a file that
    `import` reads, such as a JUnit report.
    """
    with stdout_to_stderr():
        from qagent_mlflow.store.sources import load_run

        run = load_run(source, error_rules=error_rules)
    show.run(run, as_json)


@qagent.command()
@click.option("--path", is_flag=True, help="Print the folder for lm-eval's --include_path.")
@as_json
def tasks(path: bool, as_json: bool) -> None:
    """List the suites."""
    from qagent_mlflow.envs.catalog import catalog, tasks_dir

    summaries = {entry.name: entry.summary for entry in catalog().values()}
    if as_json:
        show.document(path=tasks_dir(), suites=summaries)
    elif path:
        click.echo(tasks_dir())
    else:
        width = max(map(len, summaries))
        for name, summary in summaries.items():
            click.echo(f"{name:{width}}  {summary}")
