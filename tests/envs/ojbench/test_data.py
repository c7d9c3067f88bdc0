import shutil

import pytest

from qagent_mlflow.envs.ojbench import Entry, load_problems, select_problems
from qagent_mlflow.errors import InputError
from tests.envs.ojbench.dataset import (
    DOUBLE,
    LFS_POINTER,
    NEGATE,
    SAMPLES,
    SPLIT,
    SQUARE,
    build_dataset,
    read,
    write_files,
    write_rows,
)

DMOJ = {"init.yml": "difficulty: Easy\nsource: Team", "statement.md": "Add one.", "1.in": "1", "1.out": "2"}
KATTIS = {
    "problem.yaml": "validation: custom interactive\nsource: [{name: Spring Cup}]\nlimits: {memory: 64}",
    "problem_statement/problem.tex": "Guess it.",
    "output_validators/v.py": "",
    "data/secret/1.in": "31337",
}


@pytest.fixture
def data(tmp_path):
    return build_dataset(tmp_path / "data")


@pytest.fixture
def own(tmp_path):
    write_files(tmp_path / "own/spring/guess", KATTIS)
    return write_files(tmp_path / "own/add", DMOJ).parent


def ids(entries):
    return [entry.id for entry in entries]


@pytest.mark.parametrize("language", ["cpp", "python"])
def test_selecting_needs_only_the_prompts(data, language):
    shutil.rmtree(data / "NOI")
    assert select_problems(data, language) == [
        Entry(one.id, one.prompt(language), one.difficulty, one.source, data / one.source / one.id)
        for one in SAMPLES
    ]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"difficulty": ["HARD", "easy"]}, [DOUBLE, SQUARE, NEGATE]),
        ({"source": ["icpc"]}, [SPLIT, NEGATE]),
        ({"source": ["noi"], "difficulty": ["Hard"]}, [SQUARE]),
        ({"ids": ["DEMO2024_a", "7", "LOJ-101", "loj-7"]}, [DOUBLE, SQUARE, SPLIT]),
    ],
)
def test_filters(data, filters, expected):
    assert ids(select_problems(data, "cpp", **filters)) == ids(expected)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"difficulty": ["easy", "tough"]}, "difficulty 'tough'. Choose from: easy, hard, medium"),
        ({"source": ["IOI"]}, "source 'IOI'. Choose from: ICPC, NOI"),
        ({"ids": ["7", "8"]}, "id '8'. Choose from: demo2024_A, demo2024_B, loj-101, loj-7"),
        ({"source": ["ICPC"], "difficulty": ["easy"]}, "There are: easy from NOI, hard from ICPC"),
    ],
)
def test_a_filter_that_finds_nothing_lists_what_there_is(data, filters, message):
    with pytest.raises(InputError, match=message):
        select_problems(data, "cpp", **filters)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompt": " "}, "has no prompt"),
        ({"dataset": "IOI"}, "has the dataset IOI"),
        ({"id": "../../up"}, "has the id '../../up'"),
        ({"id": 101}, "repeats the cpp prompt of loj-101"),
        ({"language": "java"}, "is not an OJBench row: language"),
    ],
)
def test_a_bad_prompt_row_is_named(data, change, message):
    write_rows(data / "prompts/full.jsonl", [DOUBLE.row("cpp"), SQUARE.row("cpp") | change])
    with pytest.raises(InputError, match=rf"Line 2 of .*full\.jsonl {message}"):
        select_problems(data, "cpp")


@pytest.mark.parametrize(
    ("text", "message"),
    [(LFS_POINTER, "Git LFS pointer"), ("", "no cpp prompts"), ('{"id": 1, "pr', "Line 1")],
)
def test_a_broken_prompt_file(data, text, message):
    with pytest.raises(InputError, match=message):
        select_problems(write_files(data, {"prompts/full.jsonl": text}), "cpp")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("gone", "does not exist"),
        ("prompts/full.jsonl", "is a file"),
        ("prompts", "holds no problems"),
        ("NOI", "no statement"),
    ],
)
def test_a_path_beside_the_mark_points_to_the_right_one(data, path, message):
    with pytest.raises(InputError, match=rf"{message}.*prompts/full\.jsonl"):
        select_problems(data / path, "cpp")


def test_loading_gives_each_entry_its_problem_and_no_limits_of_its_own(data):
    with (data / "NOI/loj-7/init.yml").open("a") as init:
        init.write("time_limit: 1\n")
    double, square, split, negate = load_problems(data, select_problems(data, "python"))
    assert ids([double, square, split, negate]) == ids(SAMPLES)
    assert ([read(case.input) for case in square.cases], square.time_limit) == ([b"3\n", b"111\n"], None)
    assert list(split.checker.files) == ["verdicts.h", "checker.cpp"]
    assert list(negate.interactor.files) == ["interactor.cpp"]


def test_every_broken_problem_is_named_at_once_but_only_if_chosen(data):
    write_files(data, {"NOI/loj-7/tests.zip": LFS_POINTER, "ICPC/demo2024_A/init.yml": "{"})
    shutil.rmtree(data / "ICPC/demo2024_B")
    with pytest.raises(InputError, match=r"^3 problems.*\n.*loj-7.*LFS.*\n.*_A.*YAML.*\n.*_B is missing"):
        load_problems(data, select_problems(data, "cpp"))
    assert ids(load_problems(data, select_problems(data, "cpp", difficulty=["easy"]))) == [DOUBLE.id]


def test_a_team_s_own_problems(own):
    add, guess = entries = select_problems(own, "python")
    assert (add.id, add.difficulty, add.source) == ("add", "easy", "Team")
    assert (guess.id, guess.difficulty, guess.source) == ("guess", None, "Spring Cup")
    assert add.prompt.startswith("Add one.\n")
    assert "```python" in add.prompt
    assert ("flush" in add.prompt, "flush" in guess.prompt, "31337" in guess.prompt) == (False, True, False)
    assert [problem.memory_bytes for problem in load_problems(own, entries)] == [None, 64 << 20]
    assert ids(select_problems(own, "python", source=["spring cup"])) == ["guess"]


def test_a_single_problem_from_inside_its_folder(own, monkeypatch):
    monkeypatch.chdir(own / "add")
    (entry,) = select_problems(type(own)(), "cpp")
    assert entry.id == "add"
    assert "C++17" in entry.prompt


def test_a_broken_problem_can_be_left_out_by_id(own):
    write_files(own, {"12/init.yml": "{"})
    with pytest.raises(InputError, match=r"12/init\.yml is not valid YAML"):
        select_problems(own, "cpp")
    assert ids(select_problems(own, "cpp", ids=["add"])) == ["add"]


def test_a_numbered_folder_keeps_its_name(own):
    write_files(own / "12", DMOJ)
    assert ids(select_problems(own, "cpp", ids=["12"])) == ["12"]


def test_two_problems_with_one_name(own):
    write_files(own / "spring/add", DMOJ)
    with pytest.raises(InputError, match=r"own/add and .*spring/add have the same id"):
        select_problems(own, "cpp")


def test_a_folder_that_lacks_its_settings_is_not_skipped_in_silence(own, caplog):
    (own / "add/init.yml").rename(own / "add/init.yaml")
    assert ids(select_problems(own, "cpp")) == ["guess"]
    assert "add has test data but no init.yml" in caplog.text
