import shlex

import click
import pytest
from click.testing import CliRunner

from qagent_mlflow.cli import help as layout
from qagent_mlflow.cli.commands import qagent


def options(command):
    return [each for each in command.params if isinstance(each, click.Option)]


@pytest.mark.parametrize("name", [name for name, each in qagent.commands.items() if len(options(each)) > 5])
def test_a_command_with_many_options_leads_with_an_example_and_the_common_ones(name):
    command = qagent.commands[name]
    text = CliRunner().invoke(qagent, [name, "--help"]).output
    before, _, after = text.partition(f"{layout.COMMON}:\n")
    examples = [shlex.split(line)[2:] for line in before.splitlines() if line.startswith(f"  qagent {name} ")]
    assert examples
    for words in examples:
        command.make_context(name, words)
    assert 0 < after.partition("\n\n")[0].count("  --") <= 9
    listed = [line.split()[0] for line in after.splitlines() if line.startswith("  --")]
    # click remembers the names of a command's help option from the first context that it was made in.
    listed = [flag for flag in listed if flag != "--help"]
    assert sorted(listed) == sorted(each.opts[0] for each in options(command))


def test_the_groups_name_only_options_that_exist():
    names = {name: {each.name for each in options(command)} for name, command in qagent.commands.items()}
    assert set(" ".join(layout._TOPICS.values()).split()) <= set().union(*names.values())
    for name, common in layout._COMMON.items():
        assert set(common.split()) <= names[name]
