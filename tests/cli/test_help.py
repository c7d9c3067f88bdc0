import re
import shlex

import click
import pytest
from click.testing import CliRunner

from qagent_mlflow.cli import help as layout
from qagent_mlflow.cli.commands import qagent
from qagent_mlflow.cli.flags import config_from
from tests.support.commands import run, run_process

LARGE = ["sweep", "search", "evaluate", "doctor"]
SMALL = sorted(qagent.commands.keys() - LARGE)


def printed(*words):
    result = CliRunner().invoke(qagent, words)
    assert result.exit_code == 0, result.output
    return result.output


def flags_of(name):
    return sorted(
        option.opts[0] for option in qagent.commands[name].params if isinstance(option, click.Option)
    )


def flags_in(text):
    # click remembers the names of a command's help option from the first context that it was made in.
    return sorted(flag for flag in re.findall(r"^  (--[\w-]+)", text, re.MULTILINE) if flag != "--help")


def examples_in(text):
    return [shlex.split(line)[2:] for line in text.splitlines() if line.startswith("  qagent ")]


@pytest.mark.parametrize("name", LARGE)
def test_help_shows_enough_for_each_way_in_and_counts_the_rest(name):
    text = printed(name, "--help")
    shown = flags_in(text)
    assert {"--model", "--tasks", "--limit", "--traffic", "--command", "--command-tasks"} <= set(shown)
    assert len(shown) <= 12
    more = len(flags_of(name)) - len(shown)
    assert text.splitlines()[-1] == f"`qagent {name} --help-all` shows {more} more options."


@pytest.mark.parametrize("name", LARGE)
def test_help_all_shows_each_option_once_under_a_topic(name):
    text = printed(name, "--help-all")
    assert flags_in(text) == flags_of(name)
    assert flags_in(text.partition("Other options:")[2]) == ["--json"]


@pytest.mark.parametrize("name", SMALL)
def test_a_command_with_few_options_shows_them_all_either_way(name):
    text = printed(name, "--help")
    assert flags_in(text) == flags_of(name)
    assert printed(name, "--help-all") == text


def test_qagent_itself_takes_help_all():
    assert "sweep " in printed("--help-all").partition("Commands:")[2]


@pytest.mark.parametrize("name", [name for name in qagent.commands if len(flags_of(name)) > 5])
def test_the_examples_are_understood(name):
    examples = examples_in(printed(name, "--help"))
    assert examples
    for words in examples:
        given = qagent.commands[name].make_context(name, words).params
        if name in LARGE:
            assert config_from(given).tasks


def test_a_sweeps_examples_cover_each_way_in_and_play_until_a_verdict(tmp_path):
    examples = examples_in(run("qagent", "sweep", "-h", cwd=tmp_path).stdout)
    contexts = [qagent.commands["sweep"].make_context("sweep", words) for words in examples]
    assert [(context.params["tasks"], context.params["limit"]) for context in contexts] == [
        ("qagent_retail", "auto"),
        ("qagent_replay", "auto"),
        ("qagent_command", "auto"),
    ]


def test_the_topics_name_only_options_that_exist():
    names = {option.name for name in LARGE for option in qagent.commands[name].params}
    assert set(" ".join(layout._TOPICS.values()).split()) <= names


@pytest.mark.parametrize(
    ("name", "default"),
    [
        ("seed", "1234."),
        ("checks", "on."),
        ("control", "off."),
        ("backend", "auto."),
        ("reply_timeout", "3600."),
        ("temperature", "0 for one trial"),
    ],
)
def test_an_option_states_its_default_once(name, default):
    [option] = (option for option in qagent.commands["sweep"].params if option.name == name)
    [_, stated] = option.help.split(" Default: ")
    assert stated.startswith(default)


@pytest.mark.parametrize(("name", "flag"), [("sweep", "--help-all"), ("gate", "--help")])
def test_an_unknown_flag_points_to_the_help_that_lists_every_flag(name, flag, tmp_path):
    message = run("qagent", name, "--temprature", 1, cwd=tmp_path, expect=2).stderr
    assert f"Try 'qagent {name} {flag}' for help." in message
    assert "--temprature" in message


def test_mlflow_run_cannot_pass_a_gate_by_asking_for_help():
    result = CliRunner().invoke(qagent, ["gate", "a", "b", "--help_all", "on"], env={"MLFLOW_RUN_ID": "0"})
    assert (result.exit_code, "no parameter of `mlflow run`" in result.output) == (2, True)


def test_help_imports_no_large_library(tmp_path):
    log = run_process("qagent", "sweep", "--help-all", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"mlflow", "lm_eval", "torch", "numpy", "pandas", "scipy", "aiohttp"}
