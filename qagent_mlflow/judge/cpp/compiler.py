"""How to compile with g++ in a sandbox, and how to read what its programs print."""

import re
import struct
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Literal

from qagent_mlflow.episode import Verdict
from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.cpp import survey
from qagent_mlflow.judge.language import CompileError, Executable
from qagent_mlflow.judge.sandbox import Command, Limits, ProcessResult, Room, Sandbox

_BINARY = "_main"
_FLAGS = {"cpp": survey.CPP_FLAGS, "c": ("-std=gnu11", "-O2", "-DONLINE_JUDGE", "-xc")}
_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".c++"}
_UNBUFFERED = b"""#include <cstdio>
__attribute__((constructor(101))) static void qagent_unbuffered() { setvbuf(stdout, nullptr, _IONBF, 0); }
"""
_MESSAGE_BYTES = 2**18
_OVER_LIMIT = {
    Verdict.TLE: b"The compiler ran out of time.\n",
    Verdict.MLE: b"The compiler ran out of memory.\n",
    Verdict.OLE: b"The compiled program is too large.\n",
}
_REFUSED_ALLOCATIONS = (b"what():  std::bad_alloc", b"what():  Resource temporarily unavailable")
_OBJECT_FILE = re.compile(rb"\./cc\w{6}\.o\b")
_ELF_HEADER = struct.Struct("32xQ14xHH")
_ELF_SEGMENT = struct.Struct("I36xQ")
_ELF_LOADED = 1


class Cpp:
    """The C++ language. With the dialect "c", it builds checkers that are written in C."""

    def __init__(self, sandbox: Sandbox, dialect: Literal["cpp", "c"] = "cpp") -> None:
        self._found = sandbox.survey(survey, sandbox.host.cache)
        fix = sandbox.host.how_to_install("g++")
        if self._found is None:
            raise InputError(f"Cannot compile C++: there is no g++ on the PATH. {fix}")
        if error := self._found.get("error"):
            raise InputError(f"Cannot compile C++17 with {self._found['executable']} ({error}). {fix}")
        self._flags = _FLAGS[dialect]
        self._headers = self._found["headers"] if dialect == "cpp" else []
        self._environment = sandbox.host.environment

    def describe(self) -> dict[str, str]:
        return {
            "compiler": "g++",
            "compiler_version": self._found["version"],
            "compiler_flags": " ".join(self._flags),
        }

    def sources(self, program: str) -> dict[str, bytes]:
        return {"main.cpp": program.encode(errors="surrogatepass")}

    def without_buffering(self) -> dict[str, bytes]:
        return {"_unbuffered.cpp": _UNBUFFERED}

    def build(self, sources: Mapping[str, bytes], room: Room, limits: Limits) -> Executable | CompileError:
        for name, content in sources.items():
            room.add(name, content)
        outcome = room.run(self._compile_command(list(map(PurePosixPath, sources))), limits)
        if outcome.exceeded:
            return CompileError(_OVER_LIMIT[outcome.exceeded])
        if outcome.exit_code:
            with room.output("stderr", _MESSAGE_BYTES) as stderr:
                return CompileError(stderr.read())
        room.keep(_BINARY)
        environment = {name: value for name, value in self._environment.items() if name != "PATH"}
        # Each further arena reserves 64 MiB of the limited address space.
        environment |= {"MALLOC_ARENA_MAX": "1", "TZ": "UTC"}
        command = Command((f"../{_BINARY}",), environment, tuple(self._found["runtime_files"]))
        return Executable(command, (_BINARY,), _static_bytes(room.read(_BINARY, 2**12)))

    def scrub(self, output: bytes) -> bytes:
        for folder in self._headers:
            output = output.replace(folder.encode(errors="surrogateescape"), b"<include>")
        return _OBJECT_FILE.sub(b"main.o", output.replace(b"../main.cpp", b"main.cpp"))

    def ran_out_of_memory(self, outcome: ProcessResult) -> bool:
        return outcome.exit_code != 0 and outcome.stderr_end.rstrip().endswith(_REFUSED_ALLOCATIONS)

    def _compile_command(self, names: list[PurePosixPath]) -> Command:
        own_headers = dict.fromkeys(f"../{name.parent}" for name in names if name.suffix not in _SUFFIXES)
        argv = (
            self._found["executable"],
            *self._flags,
            *(f"-I{folder}" for folder in (*self._headers, *own_headers)),
            *(f"../{name}" for name in names if name.suffix.lower() in _SUFFIXES),
            *("-w", "-fmax-errors=5", "-s", "-o", _BINARY),
        )
        readable = (*self._found["compiler_files"], *self._headers)
        return Command(argv, {**self._environment, "TMPDIR": "."}, readable, may_fork=True)


def _static_bytes(elf: bytes) -> int:
    try:
        offset, step, count = _ELF_HEADER.unpack_from(elf)
        segments = [_ELF_SEGMENT.unpack_from(elf, offset + index * step) for index in range(count)]
    except struct.error:
        return 0
    return sum(size for kind, size in segments if kind == _ELF_LOADED)
