"""Builds problem folders, and a tiny data folder in OJBench's shape, from problems of our own."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456\n"

_SPLIT_CHECKER = """#include <fstream>
#include "verdicts.h"
int main(int, char** argv) {
    long n, a, b;
    std::ifstream(argv[1]) >> n;
    return std::ifstream(argv[2]) >> a >> b && a > 0 && b > 0 && a + b == n ? ACCEPT : REJECT;
}
"""
_ECHO_INTERACTOR = """#include <fstream>
#include <iostream>
int main(int, char** argv) {
    long n, reply;
    std::ifstream(argv[1]) >> n;
    std::cout << n << std::endl;
    return std::cin >> reply && reply == -n ? 0 : 1;
}
"""


@dataclass(frozen=True)
class Sample:
    id: str
    source: str
    difficulty: str
    statement: str
    cases: tuple[tuple[str, str], ...]
    # An accepted program in each language.
    solutions: dict[str, str]

    def prompt(self, language):
        return f"{self.statement}\n\nAnswer in one ```{language} block."

    def row(self, language):
        noi = self.source == "NOI"
        return {
            "id": int(self.id.removeprefix("loj-")) if noi else self.id,
            "prompt": self.prompt(language),
            "dataset": "NOI" if noi else "icpc",
            "language": language,
            "difficulty": self.difficulty,
        }


def _solutions(python, cpp):
    return {
        "python": f"n = int(input())\nprint({python})",
        "cpp": "#include <iostream>\n"
        f"int main() {{ long n; std::cin >> n; std::cout << {cpp} << std::endl; }}",
    }


DOUBLE = Sample(
    "loj-101",
    "NOI",
    "easy",
    "Read n and print twice n.",
    (("2\n", "4\n"), ("2100\n", "4200\n")),
    _solutions("2 * n", "2 * n"),
)
SQUARE = Sample(
    "loj-7",
    "NOI",
    "hard",
    "Read n and print its square.",
    (("3\r\n", "9\r\n"), ("111", "12321")),
    _solutions("n * n", "n * n"),
)
SPLIT = Sample(
    "demo2024_A",
    "ICPC",
    "medium",
    "Read n and print any two positive integers whose sum is n.",
    (("10\n", "5 5\n"), ("777\n", "700 77\n")),
    _solutions("1, n - 1", "1 << ' ' << n - 1"),
)
NEGATE = Sample(
    "demo2024_B",
    "ICPC",
    "hard",
    "The judge says a number. Reply with minus that number, and flush.",
    (("5\n", ""), ("-640\n", "")),
    _solutions("-n, flush=True", "-n"),
)
SAMPLES = (DOUBLE, SQUARE, SPLIT, NEGATE)

_EXTRAS = {
    SPLIT.id: (
        "checker:\n  name: bridged\n  args: {files: [output_validators/verdicts.h, "
        "output_validators/checker.cpp], lang: CPP17, type: default}\n",
        {
            "output_validators/verdicts.h": "enum { ACCEPT, REJECT };\n",
            "output_validators/checker.cpp": _SPLIT_CHECKER,
        },
    ),
    NEGATE.id: (
        "interactive: {files: [output_validators/interactor.cpp], lang: CPP17, type: default}\n",
        {"output_validators/interactor.cpp": _ECHO_INTERACTOR},
    ),
}


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_rows(path, rows):
    write_files(path.parent, {path.name: "".join(f"{json.dumps(row)}\n" for row in rows)})
    return path


def build_dataset(root: Path) -> Path:
    """Two problems with plain comparison, one with a checker and one interactive, in both languages."""
    for sample in SAMPLES:
        archive = "tests.zip" if sample.source == "NOI" else "data.zip"
        settings, files = _EXTRAS.get(sample.id, ("", {}))
        members, listed = {}, ""
        for number, (given, answer) in enumerate(sample.cases, 1):
            members |= {f"{number}.in": given, f"{number}.ans": answer}
            listed += f"- {{in: {number}.in, out: {number}.ans, points: 1}}\n"
        init = f"archive: {archive}\n{settings}test_cases:\n{listed}"
        write_files(root / sample.source / sample.id, {"init.yml": init, archive: zipped(members), **files})
    rows = [sample.row(language) for language in ("python", "cpp") for sample in SAMPLES]
    write_rows(root / "prompts/full.jsonl", rows)
    return root


def read(blob):
    with blob.open() as stream:
        return stream.read()
