import stat
import zipfile

import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.formats import load_problem
from qagent_mlflow.judge.problem import Floats, Standard
from tests.envs.ojbench.dataset import LFS_POINTER, read, write_files, zipped

TESTS = {"1.in": "1 2\n", "1.out": "3\n"}
LISTED = "test_cases: [{in: 1.in, out: 1.out}]\n"
ARCHIVED = f"archive: t.zip\n{LISTED}"


@pytest.fixture
def load(tmp_path):
    def load(init, files=TESTS, **options):
        return load_problem(write_files(tmp_path / "sum", {"init.yml": init, **files}), **options)

    return load


def test_a_plain_problem(load):
    problem = load(ARCHIVED, {"t.zip": zipped(TESTS), "Statement.md": "Add them.\r\n"})
    (case,) = problem.cases
    assert (problem.id, problem.statement, problem.checker) == ("sum", "Add them.", Standard())
    assert (case.name, read(case.input), read(case.answer)) == ("1.in", b"1 2\n", b"3\n")
    assert (problem.interactor, problem.time_limit, problem.memory_bytes) == (None, None, None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_saved_on_windows(load, encoding):
    assert load(f"checker: floats\r\n{LISTED}".encode(encoding)).checker == Floats()


def test_a_loose_file_wins_over_the_archive(load):
    assert read(load(ARCHIVED, {"t.zip": zipped(TESTS), "1.out": "4\n"}).cases[0].answer) == b"4\n"


@pytest.mark.parametrize(("setting", "served"), [("", b"1\n2\n"), ("binary-data: true\n", b"1\r\n2")])
def test_line_ends_are_mended_unless_the_data_is_binary(load, setting, served):
    assert read(load(setting + LISTED, TESTS | {"1.in": "1\r\n2"}).cases[0].input) == served


def test_batches_and_pretests_are_flattened_and_inherit(load):
    init = """
checker: floats
test_cases:
- {out: shared, checker: standard, points: 5, batched: [{in: a}, {in: b, out: 7}]}
- {in: a, out: 7}
pretest_test_cases: [{in: b, out: shared}]
"""
    problem = load(init, {"a": "a\n", "b": "b\n", "shared": "s\n", "7": "7\n"})
    assert [(case.name, read(case.answer), case.checker) for case in problem.cases] == [
        ("b", b"s\n", None),
        ("a", b"s\n", Standard()),
        ("b", b"7\n", Standard()),
        ("a", b"7\n", None),
    ]


@pytest.mark.parametrize(
    "inputs",
    [
        ["1.in", "2.in", "10.in"],
        ["sum.1.2.in", "sum.1.10.in", "sum.2.1.in"],
        ["interval1.in", "interval2.in"],
        ["tests/day2-1.in", "tests/day2-2.in"],
    ],
)
@pytest.mark.parametrize("archived", [True, False])
def test_cases_are_inferred_in_the_order_of_their_numbers(load, inputs, archived):
    files = dict.fromkeys(inputs, "") | {name[:-2] + "out": f"{name}\n" for name in inputs}
    files |= {"__MACOSX/._1.in": "", "notes.txt": ""}
    problem = load("archive: t.zip", {"t.zip": zipped(files)}) if archived else load("points: 1", files)
    assert [(case.name, read(case.answer).decode().strip()) for case in problem.cases] == [
        (name, name) for name in inputs
    ]


def test_cases_by_their_own_patterns(load):
    init = r"""
archive: t.zip
test_cases: {input_format: 'q(?P<batch>\w)-(?P<case>\d+)', output_format: 'a(?P<batch>\w)-(?P<case>\d+)'}
"""
    problem = load(init, {"t.zip": zipped({"Qy-1": "", "qx-01": "", "ay-1": "y\n", "ax-1": "x\n"})})
    assert [(case.name, read(case.answer)) for case in problem.cases] == [("qx-01", b"x\n"), ("Qy-1", b"y\n")]


@pytest.mark.parametrize(
    ("setting", "checker"),
    [
        ("", Standard()),
        ("{name: standard}", Standard()),
        ("floatsabs", Floats(6, "absolute")),
        ("{name: floatsrel, args: {precision: 2}}", Floats(2, "relative")),
        ("{name: floats, args: {precision: '4', error_mode: absolute}}", Floats(4, "absolute")),
    ],
)
def test_built_in_checkers(load, setting, checker):
    assert load(f"checker: {setting}\n{LISTED}").checker == checker


def test_a_bridged_checker_has_its_files_side_by_side(load):
    args = "{files: [lib/t.h, v/c.cpp], lang: CPP17, type: testlib, flags: [-O2]}"
    init = f"checker: {{name: bridged, args: {args}}}"
    checker = load(f"{init}\n{LISTED}", TESTS | {"lib/t.h": "header", "v/c.cpp": "source"}).checker
    assert (checker.language, checker.protocol) == ("cpp", "testlib")
    assert {name: read(blob) for name, blob in checker.files.items()} == {
        "t.h": b"header",
        "c.cpp": b"source",
    }


def test_an_interactor_needs_no_answers(load):
    problem = load("interactive: {files: i.py}\ntest_cases: [{in: 1.in}]", TESTS | {"i.py": ""})
    assert (problem.interactor.language, problem.interactor.protocol) == ("python", "default")
    assert read(problem.cases[0].answer) == b""


def test_stated_limits(load):
    problem = load(f"time_limit: 1.5\nmemory_limit: 262144\noutput_limit_length: 99\n{LISTED}")
    assert (problem.time_limit, problem.memory_bytes, problem.output_bytes) == (1.5, 256 << 20, 99)
    assert load(f"time_limit: 1s\n{LISTED}", with_limits=False).time_limit is None


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("generator: gen.cpp", "generator"),
        ("pretest_test_cases: [{generator: gen.cpp}]", "generator"),
        ("custom_judge: grader.py", "custom_judge"),
        ("signature_grader: {entry: a.c}", "signature_grader"),
        ("symlinks: {sum.in: /dev/stdin}", "symlinks"),
        ("checker+: \"'floats'\"", "computed by Python"),
        ("checker: sorted", "'sorted'"),
        ("checker: check.py", "'check.py'"),
        ("checker: {name: bridged, args: {files: c.cpp, type: coci}}", "'coci'"),
        ("checker: {name: bridged, args: {files: c.cpp, lang: RUST}}", "RUST"),
        ("checker: {name: bridged, args: {files: c.cpp, flags: [-DX]}}", "-DX"),
        ("interactive: {files: c.cpp, args_format_string: '{answer_file}'}", "args_format_string"),
    ],
)
def test_what_cannot_be_judged_faithfully_is_refused_by_name(load, setting, named):
    with pytest.raises(InputError, match=rf"init\.yml uses .*{named}.*cannot judge faithfully"):
        load(f"{setting}\n{LISTED}", TESTS | {"c.cpp": ""})


def test_an_interactive_problem_may_be_unbuffered(load):
    files = TESTS | {"c.cpp": ""}
    assert load(f"interactive: {{files: c.cpp}}\nunbuffered: true\n{LISTED}", files).unbuffered


def link_member():
    member = zipfile.ZipInfo("1.out")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("init", "files", "message"),
    [
        (ARCHIVED, {}, r"t\.zip is missing"),
        (ARCHIVED, {"t.zip": LFS_POINTER}, r"t\.zip is a Git LFS pointer.*git lfs pull"),
        (ARCHIVED, {"t.zip": zipped(TESTS | {"1.in": LFS_POINTER})}, r"1\.in in .* is a Git LFS pointer"),
        (LISTED, TESTS | {"1.out": LFS_POINTER}, r"1\.out is a Git LFS pointer"),
        (LFS_POINTER, {}, r"init\.yml is a Git LFS pointer"),
        (ARCHIVED, {"t.zip": zipped(TESTS)[:-30]}, r"t\.zip is not a whole zip archive"),
        (ARCHIVED, {"t.zip": zipped({"1.in": "", "x/1.out": ""})}, r"has no '1.out' \(it has 'x/1.out'\)"),
        (ARCHIVED, {"t.zip": zipped(TESTS | {"../up": ""})}, "'../up', a path that leaves"),
        (ARCHIVED, {"t.zip": zipped({"1.in": "", link_member(): "1.in"})}, r"1\.out in .* is a link"),
        ("archive: ../t.zip", {"../t.zip": zipped(TESTS)}, "'../t.zip' leaves the problem's folder"),
        ("test_cases: [{in: 1.in, out: /data/1.out}]", TESTS, "'/data/1.out' leaves"),
        ("test_cases: [{in: 1.in, output: 1.out}]", TESTS, "no answer for the case 1.in"),
        ("points: 1\ntest_cases: [\n  {in: 1.in}}", {}, r"Line 3 of .*init\.yml is not valid YAML"),
        ("- 1.in", {}, "not a YAML mapping"),
        ("", TESTS, r"init\.yml is empty"),
        ("test_cases: []", TESTS, "no test cases"),
        ("archive: t.zip", {"t.zip": zipped({"a.txt": ""})}, "no test cases"),
        ("test_cases: [1.in]", TESTS, "at test_cases.0: Input should be a mapping"),
        ("test_cases: [{batched: [{batched: []}]}]", {}, "batch within a batch"),
        ("test_cases: {input_format: '('}", TESTS, "at test_cases.input_format"),
        ("test_cases: {input_format: '.*in'}", TESTS, "finds no case"),
        ("points: 1", TESTS | {"sample1.in": ""}, "1.in and sample1.in have the same number"),
        ("points: 1", TESTS | {"2.out": ""}, "2.out has no input"),
        (f"chekcer: floats\n{LISTED}", TESTS, "'chekcer' looks like a slip for 'checker'"),
        (f"Checker: floats\n{LISTED}", TESTS, "'Checker' looks like a slip"),
        (f"checker: {{name: bridged, args: {{files: c.cpp}}}}\n{LISTED}", TESTS, r"c\.cpp is missing"),
        (f"time_limit: 0\n{LISTED}", TESTS, "at time_limit"),
        (f"memory_limit: 256\n{LISTED}", TESTS, "Give it in KiB"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_broken_problem_is_named(load, init, files, message):
    with pytest.raises(InputError, match=message):
        load(init, files)


def test_links_may_not_leave_the_folder(tmp_path):
    write_files(tmp_path, {"outside/1.out": "3\n"})
    folder = write_files(tmp_path / "sum", {"init.yml": LISTED, "1.in": "1\n"})
    (folder / "1.out").symlink_to("1.in")
    (tmp_path / "alias").symlink_to(folder)
    assert read(load_problem(tmp_path / "alias").cases[0].answer) == b"1\n"
    (folder / "1.out").unlink()
    (folder / "1.out").symlink_to("../outside/1.out")
    with pytest.raises(InputError, match=r"1\.out is a link that leaves"):
        load_problem(folder)


@pytest.mark.parametrize(
    ("name", "message"), [("gone", "does not exist"), ("a.txt", "is a file"), ("", "is not a problem")]
)
def test_a_path_that_is_no_problem(tmp_path, name, message):
    with pytest.raises(InputError, match=rf"{message}.*init\.yml"):
        load_problem(write_files(tmp_path, {"a.txt": ""}) / name)
