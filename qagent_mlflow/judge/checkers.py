"""Compiles problems' own checkers and interactors, once each."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.judge.cpp.compiler import Cpp
from qagent_mlflow.judge.language import CompileError
from qagent_mlflow.judge.problem import CustomProgram, Problem
from qagent_mlflow.judge.python.interpreter import Python
from qagent_mlflow.judge.sandbox import Command, Limits, Sandbox

# They are generous, because a checker that runs into one leaves its episode unscored.
JURY_LIMITS = Limits(cpu_seconds=60, wall_seconds=120, memory_bytes=2**31, output_bytes=2**28)
_SHOWN_CHARACTERS = 2000


@dataclass(frozen=True)
class Compiled:
    command: Command
    files: Mapping[str, bytes]


class Checkers:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._compiled: dict[str, Compiled] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def compiled(self, program: CustomProgram, problem: Problem) -> Compiled:
        sources = {}
        for name, blob in program.files.items():
            with blob.open() as stream:
                sources[name] = stream.read()
        digests = [(name, hashlib.sha256(content).hexdigest()) for name, content in sources.items()]
        key = content_hash([program.language, digests])
        with self._lock:
            own_lock = self._locks[key]
        with own_lock:
            if key not in self._compiled:
                try:
                    self._compiled[key] = self._compile(program, sources)
                except InputError as error:
                    role = "interactor" if problem.interactor else "checker"
                    raise InputError(f"Cannot build the {role} of problem {problem.id}. {error}") from None
            return self._compiled[key]

    def _compile(self, program: CustomProgram, sources: Mapping[str, bytes]) -> Compiled:
        sandbox = self._sandbox
        language = Python(sandbox) if program.language == "python" else Cpp(sandbox, program.language)
        with sandbox.workspace() as workspace:
            built = language.build(sources, workspace.jury, JURY_LIMITS)
            if not isinstance(built, CompileError):
                return Compiled(built.command, {name: workspace.jury.read(name) for name in built.files})
        message = language.scrub(built.message).decode(errors="replace")[:_SHOWN_CHARACTERS]
        raise InputError(f"Correct its source, or leave the problem out. The compiler says:\n{message}")
