"""How to start a Python interpreter in a sandbox, and how to read what it prints."""

import io
import re
import signal
import tokenize
from collections.abc import Mapping
from pathlib import Path

from qagent_mlflow.errors import SetupFault
from qagent_mlflow.judge.language import CompileError, Executable
from qagent_mlflow.judge.python import runner
from qagent_mlflow.judge.sandbox import Command, Limits, ProcessResult, Room, Sandbox, python_survey

_RUNNER = "_runner.py"
# An empty file among the sources, which asks for the interpreter's -u flag.
_UNBUFFERED = "_unbuffered"
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "TZ": "UTC",
    # Each further arena reserves 64 MiB of the limited address space.
    "MALLOC_ARENA_MAX": "1",
    # PyPy would size it by the processor's cache, so memory use would depend on the machine.
    "PYPY_GC_NURSERY": "4MB",
}
_ADDRESS = re.compile(rb" at 0x[0-9a-f]{6,16}(?=[>,;])")
_MAIN = re.compile(r"^def main\(\s*\)", re.MULTILINE)


class Python:
    def __init__(self, sandbox: Sandbox, pypy: bool = False) -> None:
        self._found = (pypy and sandbox.survey(python_survey, "pypy3")) or sandbox.survey(python_survey)
        inherited = {name: value for name, value in sandbox.host.environment.items() if name != "PATH"}
        self._environment = _ENVIRONMENT | inherited

    def describe(self) -> dict[str, str]:
        name, version, release = (self._found[key] for key in ("name", "version", "release"))
        return {
            "interpreter": name,
            "interpreter_version": version if release == version else f"{release} (Python {version})",
        }

    def sources(self, program: str) -> dict[str, bytes]:
        if _never_calls_main(program):
            program += "\nmain()"
        return {"main.py": program.encode(errors="surrogatepass")}

    def without_buffering(self) -> dict[str, bytes]:
        return {_UNBUFFERED: b""}

    def build(self, sources: Mapping[str, bytes], room: Room, limits: Limits) -> Executable | CompileError:
        files = {**sources, _RUNNER: Path(runner.__file__).read_bytes()}
        for name, content in files.items():
            room.add(name, content)
        entry = next(iter(sources))
        outcome = room.run(self._command("check", entry), limits)
        if outcome.exit_code == 0 and not outcome.exceeded:
            return Executable(self._command("run", entry, unbuffered=_UNBUFFERED in sources), tuple(files))
        with room.output("stderr") as stderr:
            message = stderr.read()
        if outcome.exceeded or outcome.exit_code in (runner.SYNTAX_ERROR, -signal.SIGSEGV):
            return CompileError(message or b"The program is too large or complex to compile.\n")
        # None of the program has run yet, so this is not its doing.
        reason = message.decode(errors="replace")
        raise SetupFault(f"Python failed in the sandbox, with exit code {outcome.exit_code}: {reason}")

    def scrub(self, output: bytes) -> bytes:
        for path in (*self._found["library"], self._found["executable"]):
            output = output.replace(path.encode(errors="surrogateescape"), b"<python>")
        return _ADDRESS.sub(b" at 0x...", output)

    def ran_out_of_memory(self, outcome: ProcessResult) -> bool:
        last_line = outcome.stderr_end.rstrip().rpartition(b"\n")[2]
        # An exception in a thread leaves the exit code at 0.
        uncaught = outcome.exit_code != 0 or b"Exception in thread" in outcome.stderr_end
        return uncaught and last_line.startswith((b"MemoryError", b"RuntimeError: can't start new thread"))

    def _command(self, step: str, entry: str, *, unbuffered: bool = False) -> Command:
        flags = ("-B", "-S", "-u") if unbuffered else ("-B", "-S")
        argv = (self._found["executable"], *flags, f"../{_RUNNER}", step, entry)
        return Command(argv, self._environment, tuple(self._found["files"]), tuple(self._found["library"]))


def _never_calls_main(program: str) -> bool:
    """Return whether the program defines main and never uses it. OJBench adds the missing call."""
    if not _MAIN.search(program):
        return False
    try:
        tokens = tokenize.generate_tokens(io.StringIO(program).readline)
        uses = [token for token in tokens if _uses_main(token)]
    except (tokenize.TokenError, SyntaxError, ValueError):
        return False
    return len(uses) == 1 and uses[0].start[1] == len("def ")


def _uses_main(token: tokenize.TokenInfo) -> bool:
    # Before Python 3.12 an f-string is one token.
    return token.string == "main" or (token.type == tokenize.STRING and "{main(" in token.string)
