"""Text stays text in every YAML file that users write."""

import json
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from qagent_mlflow import Domain, InputError, load_config
from qagent_mlflow.analysis.error_rules import read_rules
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.envs.domain.taskfile import read_task_file
from qagent_mlflow.io.yaml_files import load_yaml
from qagent_mlflow.judge.formats import describe_problem, load_problem

TEXTS = ["14:30", "02134", "3.10", "+4420", "no", "true", "1_000", "0x1F", "1e3", "2026-05-20", "7", "="]


class Address(BaseModel):
    zip_code: str
    floor: int


def book(
    state,
    text: str | None = None,
    count: Annotated[int, Field(ge=0)] = 0,
    price: float = 0,
    paid: bool = False,
    size: Literal["1", "2.50"] = "1",
    codes: list[str] | None = None,
    notes: dict[str, str] | None = None,
    address: Address | None = None,
    anything: Any = None,
    either: int | str = 0,
):
    state["booked"] = True


def tasks(tmp_path, text):
    (tmp_path / "tasks.yaml").write_text(text)
    return read_task_file(Domain(name="hotel", policy="", tools=[book], tasks=tmp_path / "tasks.yaml"))[0]


def arguments(tmp_path, text):
    [task] = tasks(tmp_path, f"- {{id: a, request: Hi, solution: [{{tool: book, arguments: {{{text}}}}}]}}")
    return task.solution[0].arguments


@pytest.mark.parametrize("text", TEXTS)
def test_a_value_is_read_as_typed_wherever_text_is_expected(tmp_path, text):
    [task] = tasks(tmp_path, f"- id: {text}\n  request: {text}\n  must_tell: [{text}, [{text}]]")
    assert (task.id, task.request, task.must_tell) == (text, text, (text, (text,)))
    given = (
        f"text: {text}, codes: [{text}], notes: {{{text}: {text}}}, address: {{zip_code: {text}, floor: 2}}"
    )
    assert arguments(tmp_path, given) == {
        "text": text,
        "codes": [text],
        "notes": {text: text},
        "address": {"zip_code": text, "floor": 2},
    }


def test_an_argument_takes_the_type_that_its_tool_declares(tmp_path):
    found = arguments(tmp_path, "count: 010, price: 19.90, paid: yes, size: 2.50, text: null")
    assert json.dumps(found) == '{"count": 10, "price": 19.9, "paid": true, "size": "2.50", "text": null}'


@pytest.mark.parametrize("name", ["anything", "either"])
def test_an_argument_with_no_single_type_must_not_be_ambiguous(tmp_path, name):
    for text, value in (("5", 5), ("'02134'", "02134"), ("14:30", "14:30")):
        assert arguments(tmp_path, f"{name}: {text}") == {name: value}
    with pytest.raises(InputError, match=r"Line 1 .* 02134 could be text or 2134.*no single type.*quotes"):
        arguments(tmp_path, f"{name}: 02134")


def test_a_state_keeps_its_numbers_and_ids_and_names_each_guess(tmp_path, caplog):
    def state(text):
        return tasks(tmp_path, f"- {{id: a, request: Hi, must_tell: [x], state: {{{text}}}}}")[0].state

    plain = state("n: 5, p: 12.5, b: False, t: 14:30, d: 2026-05-20, q: '3.10', 101: null")
    assert json.dumps(plain) == json.dumps(
        {"n": 5, "p": 12.5, "b": False, "t": "14:30", "d": "2026-05-20", "q": "3.10", "101": None}
    )
    assert not caplog.text
    assert state("z: 02134, f: +4420, p: 19.90, w: no") == {"z": "02134", "f": "+4420", "p": 19.9, "w": False}
    assert '02134 on line 1 is read as "02134"' in caplog.text
    assert "19.90 on line 1 is read as 19.9" in caplog.text


def test_a_forgotten_dash_is_refused_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"Line 4 .* id is given twice, first on line 1.*`- `"):
        tasks(tmp_path, "- id: a\n  request: Hi\n  must_tell: [x]\n  id: b\n  request: Ho\n")


def test_anchors_and_merges_still_work(tmp_path):
    text = "- &a {id: a, request: Hi, must_tell: [x]}\n- &b {<<: *a, id: b}\n- {<<: *b, id: c}"
    assert [(task.id, task.request) for task in tasks(tmp_path, text)] == [
        ("a", "Hi"),
        ("b", "Hi"),
        ("c", "Hi"),
    ]


def test_a_problem_folder_keeps_file_names_and_labels_as_typed(tmp_path):
    settings = "source: 3.10\nsignature_grader: false\ntime_limit: 2\ntest_cases: [{in: 01, out: 1.10}]"
    for name, content in {"init.yml": settings, "01": "in", "1.10": "out"}.items():
        (tmp_path / name).write_text(content)
    problem = load_problem(tmp_path)
    assert (describe_problem(tmp_path).source, problem.time_limit, len(problem.cases)) == ("3.10", 2, 1)


def read_as_tasks(path):
    return tasks(path.parent, path.read_text())


READERS = [load_config, load_policy, read_rules, read_as_tasks, lambda path: load_problem(path.parent)]
LISTS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
MERGES = "a0: &a0 {x: y}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 30))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTS, "aliases .* expand"),
        (MERGES, "aliases .* expand"),
        ("a: &a [*a]", "aliases .* expand"),
        ("a: 1\nb: 2\na: 3", "Line 3 .* given twice"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("a: !!python/name:os.system", "not valid YAML|list of rules"),
    ],
    ids=["lists", "merges", "loop", "repeat", "deep", "python"],
)
def test_every_reader_refuses_the_same_files(tmp_path, read, text, message):
    (tmp_path / "init.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "init.yml")


def test_a_tab_in_the_indentation_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Line 2 .* allows no tab"):
        load_yaml("a:\n\tb: 1\n", tmp_path / "file.yaml")


def test_a_code_fence_that_was_copied_with_the_settings_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Line 1 of .* a Markdown code fence"):
        load_yaml("```yaml\nlimit: 5\n```\n", tmp_path / "config.yaml")
