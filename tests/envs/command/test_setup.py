"""What is checked and recorded before any model is built: the task list, the command and its code."""

import asyncio
import subprocess
import sys

import pytest

from qagent_mlflow import InputError, load_config
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.command.suite import CommandSuite
from qagent_mlflow.envs.command.task_file import read_tasks
from qagent_mlflow.plan.normal_form import normalize_settings
from tests.support.own_agent import options_for

COLLECTED = """tests/test_a.py::test_one[a b]
tests/test_a.py::test_two

=============================== warnings summary ===============================
tests/test_a.py:3
  PytestCollectionWarning: cannot collect tests/test_a.py::TestData
2 tests collected in 0.01s
"""


def suite_in(folder, *codes, **command):
    return CommandSuite(AgentOptions(**options_for(folder, *codes or [None], command=command)))


def listed(folder, content):
    (folder / "tasks").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tasks(folder / "tasks")


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("\ufeff# Refunds\r\n a \r\n\r\n17\r\n", ["a", "17"]),
        ("a\nb\n".encode("utf-16"), ["a", "b"]),
        (COLLECTED, ["tests/test_a.py::test_one[a b]", "tests/test_a.py::test_two"]),
        ("a::b\n\n1 test collected in 0.1s\nc::d\n\n1/2 tests collected (1 deselected)\n", ["a::b", "c::d"]),
        ("a::b\n# a::c\n\nd::e\n\n3 tests collected in 0.1s\nf.py\n", ["a::b", "d::e", "f.py"]),
        ('{"id": "a"}\n\n{"id": 17}', ["a", "17"]),
        ('[\n {"id": "a"},\n {"id": "b"}\n]', ["a", "b"]),
    ],
)
def test_a_task_list_is_read_as_people_make_it(tmp_path, content, ids):
    assert [task.id for task in listed(tmp_path, content)] == ids


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n# none\n", "has no tasks"),
        ("\nno tests collected in 0.01s\n", "has no tasks"),
        ("rootdir: x\n\n<Dir x>\n  <Module test_a.py>\n    <Function test_b>\n", "--verbosity=-1"),
        ("a::b\n\n1 test collected, 1 error in 0.1s\n", "could not collect every test"),
        ("a::b\n\n1 test collected in 0.1s\n\nno tests collected, 1 error\n", "could not collect every test"),
        ("a\nb\na\n", "Line 3 .* repeats the id 'a'"),
        ('{"id": 1}\n{"id": "1"}', "Line 2 .* repeats"),
        ('{"task": "a"}', "Line 1 .* has no id"),
        ('{"id": "a"', "not complete JSON"),
        ('// Exported today\n{"id": "a"}', "Line 1 .* not complete JSON"),
        ("a\trefund", "a tab"),
        ('{"id": "a", "text": "' + "x" * 100_000 + '"}', "over the limit"),
    ],
    ids=range(12),
)
def test_a_bad_task_list_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, content)


def test_a_task_keeps_its_kind_and_its_content_is_in_its_hash(tmp_path):
    [first], [second] = (listed(tmp_path, f'{{"id": "a", "kind": "refund", "sum": {n}}}') for n in (1, 2))
    assert (first.labels, first.hash == second.hash) == ({"kind": "refund"}, False)


def test_spaces_around_a_label_are_no_part_of_it(tmp_path):
    [task] = listed(tmp_path, '{"id": "a", "kind": " refund ", "scenario": " "}')
    assert task.labels == {"kind": "refund"}


def test_tasks_are_shuffled_by_the_seed_and_a_larger_count_only_appends(tmp_path):
    suite = suite_in(tmp_path, *[None] * 30)
    few, every, other = ([task.id for task in suite.tasks(*given)] for given in ((1, 10), (1, 99), (2, 99)))
    assert (every[:10], len(every), suite.available_tasks) == (few, 30, 30)
    assert len({tuple(every), tuple(other), tuple(f"t{number}" for number in range(30))}) == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pytset {id}", "cannot start the program 'pytset'"),
        ("tasks.jsonl {id}", "Name its interpreter first"),
        ("MODE=test python a.py", "begin the command with `env`"),
        ("cd tests && pytest {id}", "no shell, so it cannot use &&"),
        ("", "needs a command"),
    ],
)
def test_a_command_that_cannot_start_is_refused(tmp_path, command, message):
    with pytest.raises(InputError, match=message):
        suite_in(tmp_path, command=command)


def test_a_command_that_holds_a_key_is_refused_without_showing_it():
    with pytest.raises(InputError, match="holds a key") as refusal:
        normalize_settings(load_config(command={"command": "agent --api-key sk-12345678 {id}"}))
    assert "sk-1" not in str(refusal.value)


def test_the_trial_finds_a_command_that_never_calls_the_gateway(tmp_path):
    with pytest.raises(InputError, match=r"(?s)never called the model.*exited with code 2.*No such file"):
        asyncio.run(suite_in(tmp_path, command=(sys.executable, "-S", "missing.py", "{id}")).try_command())
    first = asyncio.run(suite_in(tmp_path, "pass", "while True: ask()", "pass").try_command())
    assert (first.task_id, first.path, first.model) == ("t1", "/chat/completions", "big")


def test_the_code_that_the_command_reaches_is_recorded_and_what_it_writes_is_not(tmp_path):
    files = {
        "tests/test_desk.py": "import pytest\nfrom desk.agent import run",
        "tests/conftest.py": "",
        "src/desk/__init__.py": "",
        "src/desk/agent.py": "from . import tools\nopen('calls.json', 'w'); HERE / 'prompts' / 'system.txt'",
        "src/desk/tools.py": "SERVER = ['node', 'servers/orders.js']",
        "src/desk/prompts/system.txt": "Be brief.",
        "servers/orders.js": "import { db } from './db'",
        "servers/db.ts": "",
        "README.md": "",
        "unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for arguments in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *arguments], cwd=tmp_path, check=True)
    (tmp_path / "calls.json").write_text("[]")
    (tmp_path / "ids.txt").write_text("tests/test_desk.py::test_refund[1]")
    given = {"command": (sys.executable, "-m", "pytest", "{id}"), "command_tasks": tmp_path / "ids.txt"}

    before = suite_in(tmp_path, **given).modules
    assert before.keys() == files.keys() - {"README.md", "unused.py"} | {"package pytest"}
    assert before["package pytest"] == pytest.__version__
    (tmp_path / "src/desk/prompts/system.txt").write_text("Be thorough.")
    after = suite_in(tmp_path, **given).modules
    assert [name for name in before if before[name] != after[name]] == ["src/desk/prompts/system.txt"]


def test_a_relative_import_with_a_fallback_hides_no_other_import(tmp_path):
    script = "try: from . import tools\nexcept ImportError: import tools\ndef run(): import prompts\n"
    (tmp_path / "agent.py").write_text(script)
    (tmp_path / "tools.py").write_text("")
    (tmp_path / "prompts.py").write_text("")
    suite = suite_in(tmp_path, command=(sys.executable, "agent.py", "{id}"))
    assert list(suite.modules) == ["agent.py", "prompts.py", "tools.py"]
