"""The manual's own example, as a team would use it, and the mistakes that they would make."""

import json
import re
import sys

import pytest
import yaml

from qagent_mlflow import Domain, DomainTask, InputError, SchemaTool, load_run
from qagent_mlflow.agent.formats import Native, Prompted
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.catalog import build_suite, find_suites
from qagent_mlflow.envs.custom.suite import load_domain
from qagent_mlflow.envs.domain.world import World
from tests.support.commands import PROJECT, run
from tests.support.manual import files_in, librarian
from tests.support.server import says, turn_of

PAGE = (PROJECT / "docs/own-domain.md").read_text()
FILES = files_in(PROJECT / "docs/guides/own-tools.md")
[EXAMPLE] = re.findall(r"```yaml\n(- example:.*?)```", PAGE, re.DOTALL)
[SCHEMA_TOOL] = re.findall(r"```python\n(from qagent_mlflow import SchemaTool.*?)```", PAGE, re.DOTALL)


def write(folder, old="", new="", encoding="utf-8"):
    for name, text in FILES.items():
        (folder / name).write_bytes(text.replace(old, new).encode(encoding))
    return folder / "library.py"


def tasks(path):
    [entry] = find_suites([str(path)])
    return build_suite(entry.target, AgentOptions()).tasks(0, 100)


def test_the_example_is_short_and_runs_with_the_scripted_user(server, tmp_path):
    assert sum(text.count("\n") for text in FILES.values()) < 60
    write(tmp_path)
    server.script = librarian
    done = run(
        "qagent",
        "evaluate",
        "--base-url",
        server.url,
        "--tasks",
        "library.py",
        "--traces",
        0,
        "--json",
        cwd=tmp_path,
    )
    result = json.loads(done.stdout)
    suite = result["suites"]["library"]
    assert (suite["episodes"], suite["success"], suite["errors"]["rule_violation"]) == (2, 1, 1)
    assert load_run(result["output"]).manifest.suites["library"].user_simulator.startswith("scripted")


def test_files_as_people_save_them_give_the_same_tasks(tmp_path):
    assert tasks(write(tmp_path)) == tasks(write(tmp_path, "\n", "\r\n", "utf-16"))


def test_a_fact_is_told_however_its_accents_are_stored():
    task = DomainTask(id="where", request="Where is it?", must_tell=["Bogota\u0301"])
    world = World(Domain(name="parcels", policy="", tools=[], tasks=lambda seed: [task]), task)
    assert [world.reward([f"It is in {city}."]) for city in ("Bogot\u00e1", "Lima")] == [1, 0]


def test_a_change_to_the_database_changes_the_tasks_hashes(tmp_path):
    assert tasks(write(tmp_path))[0].hash != tasks(write(tmp_path, "2 June", "3 June"))[0].hash


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("DOMAIN =", "domain =", "defines no domain"),
        ("tools=[find_book", "tools=[find_books", r"Line \d+ of .*NameError"),
        ("title: str", "title", "find_book must take the state first"),
        ('name="library"', 'name="a/b"', "lower-case letters"),
        ("must_tell: [[9 June, June 9]]", "", r"\(reserved\) cannot be used: doing nothing would solve it"),
        ("book_id: B1", "book_id: B7", "its solution fails at renew"),
        ("tool: renew", "tool: renw", "no tool named 'renw'"),
        ("id: reserved", "id: renew", "repeats the id"),
        ("  solution:", "  solutions:", "Task 1 .*solutions"),
        ("- id: renew", "- id: [renew", "not valid YAML"),
        ('"library.yaml"', '"other.yaml"', "does not exist"),
        ("tools=[find_book", 'tools=[{"name": "find_book"}', r"SchemaTool\(definition, handler\)"),
        ("tools=[", "tool_timeout=0, tools=[", "tool_timeout must be a positive number"),
    ],
)
def test_mistakes_are_named_before_any_run(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        tasks(write(tmp_path, old, new))


def test_generated_tasks_are_checked_like_written_ones(tmp_path):
    generator = 'lambda seed: [__import__("qagent_mlflow").DomainTask(id="idle", request="Hello.")]'
    with pytest.raises(InputError, match="idle of library cannot be used: doing nothing would solve it"):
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
    assert re.search(r"modules\.desk\.limits .*put environment under allow_differences", gated)


def test_async_and_schema_tools_play_and_a_hanging_one_leaves_only_its_episode_unscored(server, tmp_path):
    path = write(tmp_path, "def find_book", "async def find_book")
    hang = 'if book_id == "B2":\n        __import__("threading").Event().wait()\n    if book_id not in'
    source = path.read_text().replace("if book_id not in", hang)
    path.write_text(SCHEMA_TOOL + source.replace("tools=[", "tool_timeout=1.5, tools=[*TOOLS, "))
    hours = says(None, ("opening_hours", {"branch": "North"}), ("find_book", {"title": "Emma"}))
    server.script = lambda body: hours if turn_of(body) == 1 else librarian(body)
    run(
        "qagent",
        "evaluate",
        "--base-url",
        server.url,
        "--tasks",
        path,
        "--traces",
        0,
        "--output",
        "out",
        cwd=tmp_path,
    )
    episodes = {each.task_id: each for each in load_run(tmp_path / "out").episodes}
    assert (episodes["renew"].reward, episodes["reserved"].reward) == (1, None)
    assert json.loads(next(episodes["renew"].calls).result)["close"] == "17:30"
    assert "renew did not return within 1.5 seconds" in episodes["reserved"].fault


def with_example(folder, old="", new=""):
    path = write(folder)
    path.with_suffix(".yaml").write_text(EXAMPLE.replace(old, new) + FILES["library.yaml"])
    return build_suite(str(path), AgentOptions())


def test_the_task_files_example_is_shown_in_the_prompted_format_only(tmp_path):
    suite = with_example(tmp_path)
    shown = [turn.content for turn in Prompted(suite.briefing).preamble]
    assert shown[4:6] == [
        '<tool_call>{"name": "find_book", "arguments": {"title": "Dracula"}}</tool_call>',
        'Result: {"book_id": "B9", "reserved": false}',
    ]
    assert len(Native(suite.briefing).preamble) == 1
    assert suite.tasks(0, 100) == tasks(write(tmp_path))


def test_an_example_reads_the_same_in_json_lines(tmp_path):
    expected = with_example(tmp_path).briefing
    rows = yaml.safe_load(EXAMPLE + FILES["library.yaml"])
    (tmp_path / "library.jsonl").write_text("\n".join(map(json.dumps, rows)))
    path = write(tmp_path, "library.yaml", "library.jsonl")
    assert build_suite(str(path), AgentOptions()).briefing == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "tool: renew",
            "tool: renw",
            "turn 5 calls renw, which is not one of the agent's tools. Use one of find_book, renew",
        ),
        (", card: C-12", "", "turn 5 has bad arguments for renew: 'card' is a required property"),
        (", result: Renewed.", "", "turn 5 must be `user: TEXT`"),
        ("- agent: What", "- user: What", "must begin with the user"),
        ("- example:", "- id: first\n  example:", "an entry of its own"),
        ("- example:", "- example: [user: Hi., agent: Hello.]\n- example:", "a second example"),
    ],
)
def test_a_mistake_in_the_example_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        with_example(tmp_path, old, new)


def test_a_nullable_argument_of_a_strict_schema_gets_its_type_in_yaml(tmp_path):
    path = write(tmp_path, "card: C-71}", "card: C-71}}, {tool: opening_hours, arguments: {branch: 007}")
    strict = SCHEMA_TOOL.replace('"type": "string"', '"type": ["string", "null"]')
    path.write_text(strict + path.read_text().replace("tools=[", "tools=[*TOOLS, "))
    assert tasks(path)[0].content["solution"][1]["arguments"] == {"branch": "007"}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_an_imported_module_that_is_not_utf_8_is_refused_with_the_fix(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "cafe_menu.py").write_text('NAME = "café au lait"\n', encoding)
    (tmp_path / "cafe.py").write_text("import cafe_menu\n")
    with pytest.raises(InputError, match=r"Line 1 of .*Save the modules that it imports as UTF-8"):
        load_domain(tmp_path / "cafe.py")


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_a_schema_tool_shows_the_model_its_schema_under_any_apis_key(key):
    schema = {"type": "object", "properties": {"branch": {"type": "string"}}, "required": ["branch"]}
    assert SchemaTool({"name": "opening_hours", key: schema}, lambda branch: branch).tool.parameters == schema


@pytest.mark.parametrize(
    "rest", [{}, {"args_schema": {"type": "object"}}, {"parameters": {"branch": "string"}}], ids=str
)
def test_a_schema_tool_without_a_recognisable_schema_is_refused(rest):
    with pytest.raises(TypeError, match="under parameters, input_schema or inputSchema"):
        SchemaTool({"name": "opening_hours", **rest}, lambda branch: branch)
