import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.formats import load_problem
from qagent_mlflow.judge.problem import KattisDefault
from tests.envs.ojbench.dataset import LFS_POINTER, read, write_files

NEW = "problem_format_version: 2023-07-draft\n"
DATA = {
    "data/sample/1.in": "1 2\n",
    "data/sample/1.ans": "3\n",
    "data/secret/1.in": "40 2\r\n",
    "data/secret/1.ans": "42\n",
}


@pytest.fixture
def load(tmp_path):
    def load(settings="", files=None, data=DATA):
        return load_problem(
            write_files(tmp_path / "sum", {"problem.yaml": settings, **data, **(files or {})})
        )

    return load


def test_a_package_with_no_settings(load):
    problem = load(files={"data/secret/1.desc": "", "data/secret/.hidden.in": ""})
    assert [(case.name, read(case.input), case.checker) for case in problem.cases] == [
        ("sample/1", b"1 2\n", None),
        ("secret/1", b"40 2\r\n", None),
    ]
    assert (problem.id, problem.checker, problem.time_limit) == ("sum", KattisDefault(), None)


def test_flags_of_the_default_validator(load):
    flags = "case_sensitive float_tolerance 1e-4 float_absolute_tolerance 0.5 space_change_sensitive"
    assert load(f"validator_flags: {flags}").checker == KattisDefault(True, True, 0.5, 1e-4)


def test_groups_inherit_and_override_flags(load):
    files = {
        "data/secret/testdata.yaml": "output_validator_flags: float_absolute_tolerance 1\n"
        "input_validator_flags: small",
        "data/secret/b/testdata.yaml": "output_validator_flags: float_absolute_tolerance 2",
        "data/secret/a/testdata.yaml": "on_reject: break",
        **{f"data/secret/{group}/1.{ending}": "" for group in "ab" for ending in ("in", "ans")},
    }
    problem = load("validator_flags: case_sensitive", files)
    checkers = {case.name: case.checker or problem.checker for case in problem.cases}
    assert all(checker.case_sensitive for checker in checkers.values())
    assert [(name, checker.float_absolute_tolerance) for name, checker in checkers.items()] == [
        ("sample/1", None),
        ("secret/1", 1),
        ("secret/a/1", 1),
        ("secret/b/1", 2),
    ]


def test_the_new_layout_passes_arguments_by_group_and_by_case(load):
    files = {
        "output_validator/helper.py": "",
        "output_validator/__main__.py": "",
        "data/secret/test_group.yaml": "output_validator_args: [eps, 0.5]",
        "data/sample/1.yaml": "output_validator_args: [strict]",
    }
    problem = load(NEW, files)
    assert (problem.checker.protocol, problem.checker.language) == ("kattis", "python")
    assert list(problem.checker.files) == ["__main__.py", "helper.py"]
    assert (problem.checker.arguments, problem.cases[0].checker.arguments) == (("eps", "0.5"), ("strict",))


@pytest.mark.parametrize("home", ["output_validators", "output_validators/v"])
def test_a_legacy_validator(load, home):
    checker = load(
        "validation: custom\nvalidator_flags: x 1", {f"{home}/v.cc": "", f"{home}/v.h": ""}
    ).checker
    assert (list(checker.files), checker.language, checker.arguments) == (["v.cc", "v.h"], "cpp", ("x", "1"))


@pytest.mark.parametrize(
    ("settings", "home"),
    [
        ("validation: custom interactive", "output_validators"),
        (f"{NEW}type: [interactive]", "output_validator"),
    ],
)
def test_an_interactive_statement_shows_the_talk_and_not_the_interactor_s_input(load, settings, home):
    files = {f"{home}/v.cpp": "", "statement/problem.md": "Guess.", "data/sample/1.interaction": ">5\n<yes\n"}
    problem = load(settings, files)
    assert problem.interactor.protocol == "kattis"
    assert ">5\n<yes" in problem.statement
    assert "1 2" not in problem.statement


def test_a_latex_statement_loses_its_comments_and_gains_its_samples(load):
    files = {
        "problem_statement/problem.de.tex": "Addiere.",
        "problem_statement/problem.en.tex": "\\problemname{Sum}\n% use a segment tree\n"
        "Add 100\\% of \\verb|a%b|.\\\\% or a trie\n\\input{limits}\n\\nextsample",
        "problem_statement/limits.tex": "At most 9.",
    }
    assert load("name: Other", files).statement == (
        "\\problemname{Sum}\nAdd 100\\% of \\verb|a%b|.\\\\\nAt most 9.\n\n"
        "## Sample 1 input\n\n```text\n1 2\n```\n\n## Sample 1 output\n\n```text\n3\n```"
    )


def test_a_markdown_statement_gains_its_title_and_shows_the_samples_meant_for_it(load):
    files = {"statement/problem.en.md": "Add 5%.<!-- hint -->{{nextsample}}", "data/sample/1.out": "three\n"}
    statement = load(f"{NEW}name: {{en: Sum, sv: Summa}}", files).statement
    assert statement.startswith("# Sum\n\nAdd 5%.\n\n## Sample 1 input")
    assert statement.endswith("three\n```")


def test_stated_limits(load):
    problem = load(f"{NEW}limits: {{time_limit: 2.5, memory: 512, output: 64, time_resolution: 0.5}}")
    assert (problem.time_limit, problem.memory_bytes, problem.output_bytes) == (2.5, 512 << 20, 64 << 20)
    assert load("", {".timelimit": "3\n"}).time_limit == 3


@pytest.mark.parametrize(
    ("settings", "files"),
    [(f"{NEW}type: scoring", {}), ("type: scoring", {"data/testdata.yaml": "grader_flags: ignore_sample"})],
)
def test_samples_that_do_not_count_are_not_judged(load, settings, files):
    assert [case.name for case in load(settings, files).cases] == ["secret/1"]


@pytest.mark.parametrize(
    ("settings", "files", "named"),
    [
        (f"{NEW}type: [pass-fail, multi-pass]", {}, "multi-pass"),
        (f"{NEW}type: submit-answer", {}, "submit-answer"),
        (f"{NEW}type: scoring", {"output_validator/v.py": ""}, "partial scores"),
        (f"{NEW}constants: {{n: 5}}", {}, "constants"),
        ("problem_format_version: 2031-01", {}, "2031-01"),
        ("validation: custom score", {"output_validators/v.py": ""}, "score"),
        ("", {"include/cpp/main.cpp": ""}, "include/"),
        ("", {"data/testdata.yaml": "grading: custom"}, "custom grader"),
        (NEW, {"data/secret/1.yaml": "args: [fast]"}, "args"),
        (NEW, {"data/secret/1.files/a.txt": ""}, "through files"),
        (NEW, {"output_validator/V.java": ""}, "V.java"),
        (NEW, {"output_validator/v.cpp": "", "output_validator/build": ""}, "build or run script"),
        (NEW, {"output_validator/v.py": "#!/usr/bin/env python2\n"}, "Python 2"),
        (NEW, {"output_validator/a.py": "", "output_validator/b.py": ""}, "no entry point"),
        ("validation: custom", {"output_validators/a.cc": "", "output_validators/b.cc": ""}, "several"),
    ],
)
def test_what_cannot_be_judged_faithfully_is_refused_by_name(load, settings, files, named):
    with pytest.raises(InputError, match=f"uses .*{named}.*cannot judge faithfully"):
        load(settings, files)


@pytest.mark.parametrize(
    ("settings", "files", "message"),
    [
        ("validation: custom", {}, "needs an output validator"),
        (f"{NEW}type: interactive", {}, "needs an output validator"),
        ("", {"output_validators/v.py": ""}, "does not ask for"),
        ("validator_flags: float_tolerence 1e-6", {}, "unknown flag 'float_tolerence'"),
        ("validator_flags: float_tolerance", {}, "Follow it with a number"),
        ("validator_flags: float_tolerance nan", {}, "Follow it with a number"),
        ("validator_flag: float_tolerance 1", {}, "slip for 'validator_flags'"),
        ("limits: {memory: lots}", {}, r"problem\.yaml, at limits\.memory"),
        ("name: a\n\tsource: b", {}, r"Line 2 of .*problem\.yaml is not valid YAML"),
        ("", {"data/secret/2.in": ""}, r"2\.ans is missing"),
        ("", {"data/secret/2.ans": ""}, r"2\.ans has no input"),
        ("", {"data/secret/1.in": LFS_POINTER}, r"1\.in is a Git LFS pointer"),
        ("", {"statement/problem.tex": "\\input{../../key}"}, "leaves the problem's folder"),
        ("", {"statement/problem.tex": "\\input{problem}"}, "includes itself"),
    ],
)
def test_a_broken_package_is_named(load, settings, files, message):
    with pytest.raises(InputError, match=message):
        load(settings, files)


def test_samples_alone_are_not_tests(load):
    with pytest.raises(InputError, match="secret has no test cases"):
        load(data={name: text for name, text in DATA.items() if "sample" in name})


@pytest.mark.parametrize(("target", "message"), [("../../..", "leaves"), ("..", "a folder that holds it")])
def test_a_linked_group_stays_inside_and_does_not_loop(tmp_path, load, target, message):
    load()
    (tmp_path / "sum/data/secret/more").symlink_to(target)
    with pytest.raises(InputError, match=f"more is a link .*{message}"):
        load()
