import io
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qagent_mlflow.errors import SetupFault
from qagent_mlflow.judge import blob
from qagent_mlflow.judge.blob import BytesBlob, TextBlob
from qagent_mlflow.judge.formats import load_problem
from qagent_mlflow.judge.problem import Case, CustomProgram, Floats, Problem
from tests.envs.ojbench.dataset import read, write_files, zipped

TESTS = {"1.in": "1 2\n", "1.out": "3\n", "2.in": "5 5\n", "2.out": "10\n"}


def archived(folder, members, compression=zipfile.ZIP_DEFLATED):
    return load_problem(
        write_files(folder, {"init.yml": "archive: t.zip", "t.zip": zipped(members, compression)})
    )


@given(st.text("a\r\n", max_size=12), st.integers(1, 4))
def test_text_has_unix_lines_wherever_the_blocks_end(text, block):
    expected = io.StringIO(text, newline=None).read()
    if expected and not expected.endswith("\n"):
        expected += "\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blob, "_BLOCK", block)
        assert read(TextBlob(BytesBlob(text.encode()))) == expected.encode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_data_saved_on_windows_is_served_as_utf_8(tmp_path, encoding):
    def saved(files):
        return {name: text.encode(encoding) for name, text in files.items()}

    data = saved({"1.in": "Tromsø 2\r\n", "1.out": "3\r\n"})
    loose = load_problem(write_files(tmp_path / "loose", {"init.yml": "points: 1", **data}))
    for (case,) in (loose.cases, archived(tmp_path / "zipped", data).cases):
        assert (read(case.input), read(case.answer)) == ("Tromsø 2\n".encode(), b"3\n")

    package = {
        "problem.yaml": "validation: custom",
        "output_validators/check.py": "exit(42)\r\n",
        "data/secret/1.in": "1 2\r\n",
        "data/secret/1.ans": "3",
    }
    problem = load_problem(write_files(tmp_path / "kattis", saved(package)))
    assert (read(problem.cases[0].input), read(problem.cases[0].answer)) == (b"1 2\r\n", b"3")
    assert list(map(read, problem.checker.files.values())) == [b"exit(42)\r\n"]


@pytest.mark.parametrize("content", ["雪 1\n".encode("gbk"), b"\x1f\x8b\xff\0\n"])
def test_other_bytes_are_served_as_they_are(content):
    assert read(TextBlob(BytesBlob(content))) == content


def test_damaged_text_is_the_fault_of_the_set_up():
    with pytest.raises(SetupFault, match="damaged UTF-16 text"):
        read(TextBlob(BytesBlob("1 2".encode("utf-16")[:-1])))


def test_a_large_input_is_never_held_whole(tmp_path):
    size = 20 << 20
    archived(tmp_path, {"1.in": b"1234567\n" * (size // 8), "1.out": "1"})
    tracemalloc.start()
    try:
        problem = load_problem(tmp_path)
        problem.fingerprint()
        with problem.cases[0].input.open() as stream:
            streamed = sum(map(len, iter(lambda: stream.read(2**16), b"")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert streamed == problem.cases[0].input.size == size
    assert peak < size / 3


def test_threads_share_a_blob(tmp_path):
    content = b"".join(b"%d\n" % number for number in range(100_000))
    shared = archived(tmp_path, {"1.in": content, "1.out": "1"}).cases[0].input
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read, [shared] * 12)) == {content}


def test_damaged_or_lost_data_is_the_fault_of_the_set_up(tmp_path):
    case = archived(tmp_path, {"1.in": "marker\n", "1.out": "1"}, zipfile.ZIP_STORED).cases[0]
    archive = tmp_path / "t.zip"
    archive.write_bytes(archive.read_bytes().replace(b"marker", b"market"))
    with pytest.raises(SetupFault, match=r"1\.in in .*t\.zip: Bad CRC"):
        read(case.input)
    archive.unlink()
    with pytest.raises(SetupFault, match=r"1\.out in .*t\.zip"):
        read(case.answer)


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    original = archived(tmp_path / "a", TESTS).fingerprint()
    loose = write_files(tmp_path / "b", {"init.yml": "points: 1", **TESTS})
    assert load_problem(loose).fingerprint() == original
    assert archived(tmp_path / "c", TESTS | {"2.out": "11\n"}).fingerprint() != original
    assert load_problem(write_files(loose, {"2.in": "4 6\n"})).fingerprint() != original


def test_all_that_decides_a_verdict_is_in_the_fingerprint():
    case = Case.from_text("1", "1", "2")
    base = Problem("p", "Add one.", (case,))
    program = CustomProgram({"a.py": BytesBlob(b"pass")}, "python", "default")
    changes = [
        {},
        {"statement": "Add two."},
        {"cases": (case, case)},
        {"cases": (replace(case, checker=Floats()),)},
        {"checker": Floats()},
        {"checker": Floats(3)},
        {"checker": program},
        {"checker": replace(program, files={"a.py": BytesBlob(b"exit")})},
        {"checker": replace(program, arguments=("x",))},
        {"interactor": program},
        {"time_limit": 1},
    ]
    assert len({replace(base, **change).fingerprint() for change in changes}) == len(changes)


@pytest.mark.parametrize(("encoding", "same"), [("utf-8", True), ("utf-8-sig", False), ("utf-16", False)])
def test_only_data_that_is_decoded_for_programs_has_a_new_checksum(encoding, same):
    stored = BytesBlob("1 2\r\n".encode(encoding))
    assert (TextBlob(stored).checksum() == stored.checksum()) is same
