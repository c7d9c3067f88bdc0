"""Runs and judges programs that read standard input and write standard output."""

from dataclasses import replace

from qagent_mlflow.episode import Verdict
from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.judge.checkers import Checkers
from qagent_mlflow.judge.cpp.compiler import Cpp
from qagent_mlflow.judge.jury import Jury, checker_of
from qagent_mlflow.judge.language import CompileError, Language
from qagent_mlflow.judge.problem import CustomProgram, Problem
from qagent_mlflow.judge.python.interpreter import Python
from qagent_mlflow.judge.results import Execution, Judgement
from qagent_mlflow.judge.sandbox import Limits, Room, Sandbox, open_sandbox
from qagent_mlflow.judge.submission import Submission, shown

COMPILE_LIMITS = Limits(cpu_seconds=10, wall_seconds=60, memory_bytes=2**31, output_bytes=2**28)
_DEFAULT_LIMITS = Limits()
_WALL_PER_CPU_SECOND = 3
_EMPTY_PROGRAMS = {"python": "", "cpp": "int main() {}"}


class Judge:
    """Runs and judges programs. Its methods block, and may be called from several threads at once.

    With `pypy`, Python programs run on PyPy if the sandbox has it. A problem's own limits replace `limits`.
    """

    def __init__(
        self,
        limits: Limits = _DEFAULT_LIMITS,
        sandbox: Sandbox | None = None,
        language: str = "python",
        pypy: bool = False,
    ) -> None:
        if language not in _EMPTY_PROGRAMS:
            raise InputError(f"The judge knows no language {language!r}. Choose python or cpp.")
        self.limits = limits
        self._sandbox = sandbox or open_sandbox()
        self._sandbox.require(limits)
        self._language: Language = Cpp(self._sandbox) if language == "cpp" else Python(self._sandbox, pypy)
        self._checkers = Checkers(self._sandbox)
        self._check_language_works(language)

    def describe(self) -> dict[str, str]:
        return self._sandbox.describe(self.limits) | self._language.describe()

    def execute(self, program: str, stdin: str, problem: Problem | None = None) -> Execution:
        """Run a program on the caller's input. Only the limits of `problem` are used."""
        return self._execute(program, stdin, self._limits_of(problem) if problem else self.limits)

    def judge_problem(self, program: str, problem: Problem) -> Judgement:
        """Judge a program.

        The first case that is not accepted decides. A checker that fails raises SetupFault.
        """
        self.check_problem(problem)
        results = []
        with self._sandbox.workspace() as workspace:
            submission = self._compile(
                program, workspace.program, self._limits_of(problem), problem.unbuffered
            )
            if isinstance(submission, str):
                return Judgement(Verdict.CE, (), submission)
            jury = Jury(problem, workspace, self._checkers)
            for case in problem.cases:
                results.append(jury.decide(submission, case))
                if results[-1].verdict != Verdict.AC:
                    break
        return Judgement(results[-1].verdict, tuple(results))

    def check_problem(self, problem: Problem) -> None:
        """Raise InputError if the problem cannot be judged. The checkers that this compiles are kept."""
        if not problem.cases:
            raise InputError(f"Problem {problem.id} has no test cases, so any program would pass. Add one.")
        try:
            self._sandbox.require(self._limits_of(problem))
        except InputError as error:
            raise InputError(f"Problem {problem.id}: {error}") from None
        checkers = (checker_of(case, problem) for case in problem.cases)
        for checker in {id(checker): checker for checker in checkers}.values():
            if isinstance(checker, CustomProgram):
                self._checkers.compiled(checker, problem)

    def _limits_of(self, problem: Problem) -> Limits:
        # A lower limit on output would only turn WA into OLE, so a problem can only raise it.
        limits = replace(self.limits, output_bytes=max(self.limits.output_bytes, problem.output_bytes or 0))
        if problem.time_limit is not None:
            wall_seconds = max(limits.wall_seconds, _WALL_PER_CPU_SECOND * problem.time_limit)
            limits = replace(limits, cpu_seconds=problem.time_limit, wall_seconds=wall_seconds)
        return limits if problem.memory_bytes is None else replace(limits, memory_bytes=problem.memory_bytes)

    def _execute(self, program: str, stdin: str, limits: Limits) -> Execution:
        with self._sandbox.workspace() as workspace:
            submission = self._compile(program, workspace.program, limits)
            if isinstance(submission, str):
                return Execution(Verdict.CE, "", submission)
            return submission.execute(stdin.encode(errors="surrogatepass"))

    def _compile(
        self, program: str, room: Room, limits: Limits, unbuffered: bool = False
    ) -> Submission | str:
        """Return the program ready to run, or the compiler's message."""
        sources = self._language.sources(program) | (self._language.without_buffering() if unbuffered else {})
        built = self._language.build(sources, room, COMPILE_LIMITS)
        if isinstance(built, CompileError):
            return shown(built.message, self._language, room)
        return Submission(self._language, built, room, limits)

    def _check_language_works(self, language: str) -> None:
        """Run an empty program.

        A compiler that cannot work in the sandbox would otherwise fail every submission.
        """
        try:
            result = self._execute(_EMPTY_PROGRAMS[language], "", _DEFAULT_LIMITS)
            reason = result.failure and f"{result.failure}: {result.stderr.strip()}"
        except SetupFault as fault:
            reason = str(fault)
        if reason:
            raise InputError(
                f"An empty {language} program fails in the {self._sandbox.host.kind} sandbox ({reason}). "
                "Check this machine against the requirements in docs/sandbox.md."
            )
