"""The manual's own example, as a team would use it, and the mistakes that they would make."""

import json
import re

import pytest

from qagent_mlflow import InputError, load_run
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.catalog import build_suite, find_suites
from tests.support.commands import PROJECT, run
from tests.support.server import says, turn_of

PAGE = (PROJECT / "docs/own-domain.md").read_text()
FILES = dict(re.findall(r"^`(library\.\w+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))


def write(folder, old="", new="", encoding="utf-8"):
    for name, text in FILES.items():
        (folder / name).write_bytes(text.replace(old, new).encode(encoding))
    return folder / "library.py"


def tasks(path):
    [entry] = find_suites([str(path)])
    return build_suite(entry.target, AgentOptions()).tasks(0, 100)


def librarian(body):
    title, book = ("Emma", "B1") if "Emma" in body["messages"][1]["content"] else ("Ulysses", "B2")
    heard = re.search(
        r"C-\d+", " ".join(each["content"] for each in body["messages"] if each["role"] == "user")
    )
    outcome = (
        "Renewed. It is due on June 30." if book == "B1" else "Sorry, it is reserved, and due on 9 June."
    )
    replies = [
        says("Could you give me your card number?"),
        says(None, ("find_book", {"title": title})),
        says(None, ("renew", {"book_id": book, "card": heard[0] if heard else ""})),
        says(outcome),
        says("Goodbye."),
    ]
    return replies[min(turn_of(body), 4)]


def test_the_example_is_short_and_runs_with_the_scripted_user(server, tmp_path):
    assert sum(text.count("\n") for text in FILES.values()) < 60
    write(tmp_path)
    server.script = librarian
    done = run(
        "qagent", "evaluate", "--base-url", server.url, "--tasks", "library.py", "--json", cwd=tmp_path
    )
    result = json.loads(done.stdout)
    suite = result["suites"]["library"]
    assert (suite["episodes"], suite["success"], suite["errors"]["rule_violation"]) == (2, 1, 1)
    assert load_run(result["output"]).manifest.suites["library"].user_simulator.startswith("scripted")


def test_files_as_people_save_them_give_the_same_tasks(tmp_path):
    assert tasks(write(tmp_path)) == tasks(write(tmp_path, "\n", "\r\n", "utf-16"))


def test_a_change_to_the_database_changes_the_tasks_hashes(tmp_path):
    assert tasks(write(tmp_path))[0].hash != tasks(write(tmp_path, "2 June", "3 June"))[0].hash


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("DOMAIN =", "domain =", "defines no domain"),
        ("tools=[find_book", "tools=[find_books", r"Line \d+ of .*NameError"),
        ("title: str", "title", "find_book must take the state first"),
        ('name="library"', 'name="a/b"', "lower-case letters"),
        ("must_tell: [[9 June, June 9]]", "", r"\(reserved\): doing nothing would solve it"),
        ("book_id: B1", "book_id: B7", "its solution fails at renew"),
        ("tool: renew", "tool: renw", "no tool named 'renw'"),
        ("id: reserved", "id: renew", "repeats the id"),
        ("  solution:", "  solutions:", "Task 1 .*solutions"),
        ("- id: renew", "- id: [renew", "not valid YAML"),
        ('"library.yaml"', '"other.yaml"', "does not exist"),
    ],
)
def test_mistakes_are_named_before_any_run(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        tasks(write(tmp_path, old, new))


def test_generated_tasks_are_checked_like_written_ones(tmp_path):
    generator = 'lambda seed: [__import__("qagent_mlflow").DomainTask(id="idle", request="Hello.")]'
    with pytest.raises(InputError, match="idle of library: doing nothing would solve it"):
        tasks(write(tmp_path, 'Path(__file__).with_name("library.yaml")', generator))


def test_a_change_in_an_imported_module_is_a_difference_in_set_up(tmp_path, server):
    path = write(
        tmp_path, '    """Renew a loan until 30 June."""\n', '    """Renew."""\n    from desk import rules\n'
    )
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk/rules.py").write_text("import yaml\nfrom .limits import DAYS\n")
    (tmp_path / "desk/limits.py").write_text("DAYS = 28\n")
    server.script = librarian
    evaluate = ("qagent", "evaluate", "--base-url", server.url, "--tasks", path, "--traces", 0, "--output")
    run(*evaluate, "a", cwd=tmp_path)
    assert list(load_run(tmp_path / "a").manifest.suites["library"].modules) == [
        "desk.limits",
        "desk.rules",
        "yaml",
    ]

    (tmp_path / "desk/limits.py").write_text("DAYS = 7\n")
    assert "modules.desk.limits was" in run(*evaluate, "a", cwd=tmp_path, expect=2).stderr
    run(*evaluate, "b", cwd=tmp_path)
    gated = run("qagent", "gate", "a", "b", cwd=tmp_path, expect=3).stdout
    assert re.search(r"same environment: .*modules\.desk\.limits", gated)
