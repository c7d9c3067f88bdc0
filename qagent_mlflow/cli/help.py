"""Lays out --help and --help-all.

Both begin with the command's examples. If the command has many options, --help lists only those that most
runs need, and --help-all lists all of them by topic. Otherwise both list all of them.
"""

import click

from qagent_mlflow.tracking.mlflow_run import is_under_mlflow_run

_MANY_OPTIONS = 20
_MODEL = "--model Qwen/Qwen2.5-7B-Instruct"
_SERVERS = "--precisions bf16=http://localhost:8000/v1,int4=http://localhost:8001/v1"
_OWN_LOGS = "--tasks qagent_replay --traffic logs.jsonl"
_OWN_AGENT = "--tasks qagent_command --command 'pytest -q {id}' --command-tasks tests.txt"
# By command: the arguments of each example, by its comment.
_EXAMPLES = {
    "sweep": {
        "Quantize a model, and check it on the retail suite": (
            f"{_MODEL} --precisions bf16,gptq4 --tasks qagent_retail --limit auto"
        ),
        "Check two running servers on your own logs": f"{_SERVERS} {_OWN_LOGS} --limit auto",
        "Check a quantized model with your own agent's tests": (
            f"{_MODEL} --precisions bf16,gptq4 {_OWN_AGENT} --limit auto"
        ),
    },
    "search": {
        "Find the smallest checkpoint under 6 GB": f"{_MODEL} --tasks qagent_retail --max-size 6GB",
        "Find the smallest one that passes on your own logs": f"{_MODEL} {_OWN_LOGS} --limit auto",
    },
    "evaluate": {
        "Play 50 tasks at 4 bits": f"{_MODEL} --precision gptq4 --tasks qagent_retail --limit 50",
        "Replay your own logs on a running server": f"--base-url http://localhost:8000/v1 {_OWN_LOGS}",
    },
    "doctor": {
        "Check a sweep's set-up, and estimate its hours": (
            f"{_MODEL} --precisions bf16,gptq4 --tasks qagent_retail --limit auto --pilot"
        ),
        "Try one task of your own agent": f"{_MODEL} {_OWN_AGENT}",
    },
    "compare": {
        "Compare the runs of a sweep": "out --html report.html",
        "Compare two runs by your own policy": "out/bf16 out/gptq4 --policy policy.yaml",
    },
    "gate": {
        "Gate one run of a sweep": "out/bf16 out/gptq4 --html report.html",
        "Promote a version if it passes": "models:/agent@reference models:/agent/2 --promote champion",
    },
    "quantize": {"Make a 4-bit checkpoint": f"{_MODEL} --precision gptq4"},
    "import": {"Log a tau2-bench result file": "results.json --output imported"},
    "serve": {"Serve the version that was last promoted": "models:/agent@champion --port 8000"},
}
_COMMON = "Options that most runs need"
# The names of the options under each title. A command lists those of them that it has.
_TOPICS = {
    _COMMON: "model precisions precision tasks traffic command command_tasks limit max_size output config "
    "dry_run pilot",
    "The verdict": "policy baseline extend max_tasks max_bits max_episodes stop_early control",
    "The model and its engine": "revision backend base_url api_key_variable concurrency context_length "
    "kv_cache tool_format call_tag reply_timeout cpu_dtype checks",
    "Episodes and sampling": "trials seed temperature top_p top_k max_tokens max_turns max_errors thinking "
    "stream",
    "Replaying your traffic": "tool_schemas exact_arguments free_text_arguments share_traffic",
    "Your own agent": "command_folder command_timeout agent_model error_rules",
    "MLflow and the registry": "register checkpoint experiment resume traces",
    "Quantizing": "calibration calibration_tokens group_size eight_bit_blocks imatrix",
    "vLLM and llama.cpp": "tensor_parallel tool_parser reasoning_parser vllm_args llamacpp_args converter "
    "startup_timeout",
    "Simulated users and judges": "user user_model user_base_url judge_model judge_base_url scorers",
    "Coding suites and benchmark data": "data difficulty source ids skip_ids executor_calls sandbox "
    "time_limit",
    "Repair prompts": "repair repair_precisions held_out held_out_limit",
    "Ray clusters": "executor ray_address replicas",
    "A server's error texts": "malformed_call_error context_overflow_error retry_error setup_error",
}
# The key in a context's `meta` that --help-all sets.
_SHOW_ALL = "qagent.show_all_options"


def _show_all(ctx: click.Context, option: click.Parameter, is_given: bool) -> None:
    if not is_given:
        return
    if is_under_mlflow_run():
        # MLflow passes on any parameter as a flag, and a gate that exits 0 has passed.
        raise click.UsageError("--help-all is no parameter of `mlflow run`. Pass it to qagent itself.")
    ctx.meta[_SHOW_ALL] = True
    click.echo(ctx.get_help())
    ctx.exit()


_HELP_ALL = click.Option(
    ["--help-all"], is_flag=True, is_eager=True, expose_value=False, hidden=True, callback=_show_all
)


class Command(click.Command):
    @property
    def has_many_options(self) -> bool:
        return len(self.params) >= _MANY_OPTIONS

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), _HELP_ALL]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self._write_examples(formatter)
        if not self.has_many_options:
            super().format_options(ctx, formatter)
            return
        sections = self._rows_by_topic(ctx)
        if ctx.meta.get(_SHOW_ALL):
            for title, rows in sections.items():
                with formatter.section(title):
                    formatter.write_dl(rows)
            return
        with formatter.section(_COMMON):
            formatter.write_dl(sections.pop(_COMMON))
        more = sum(map(len, sections.values()))
        formatter.write_paragraph()
        formatter.write_text(f"`qagent {self.name} --help-all` shows {more} more options.")

    def _write_examples(self, formatter: click.HelpFormatter) -> None:
        if examples := _EXAMPLES.get(str(self.name)):
            with formatter.section("Examples" if len(examples) > 1 else "Example"):
                for comment, arguments in examples.items():
                    # These are not wrapped, so that they can be pasted.
                    formatter.write(f"  # {comment}.\n  qagent {self.name} {arguments}\n")

    def _rows_by_topic(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """Return each option's flag and text under its title. A topic with no option is left out."""
        rows = {option.name: row for option in self.params if (row := option.get_help_record(ctx))}
        sections = {}
        for title, names in _TOPICS.items():
            sections[title] = [rows.pop(name) for name in names.split() if name in rows]
        sections["Other options"] = list(rows.values())
        return {title: section for title, section in sections.items() if section}


class Group(Command, click.Group):
    command_class = Command


def show_usage_error(error: click.UsageError) -> None:
    """Print the error as click does, but point to --help-all if --help leaves options out."""
    ctx = error.ctx
    if not (ctx and isinstance(ctx.command, Command) and ctx.command.has_many_options):
        error.show()
        return
    hint = f"Try '{ctx.command_path} --help-all' for help."
    click.echo(f"{ctx.get_usage()}\n{hint}\n\nError: {error.format_message()}", err=True)
