"""Runs one submission on one case after another, and decides each."""

import signal
from dataclasses import dataclass, replace

from qagent_mlflow.episode import Verdict
from qagent_mlflow.errors import SetupFault
from qagent_mlflow.judge import compare
from qagent_mlflow.judge.blob import Blob
from qagent_mlflow.judge.checkers import JURY_LIMITS, Checkers, Compiled
from qagent_mlflow.judge.problem import Case, Checker, CustomProgram, Problem
from qagent_mlflow.judge.results import CaseResult
from qagent_mlflow.judge.sandbox import Command, ProcessResult, Workspace
from qagent_mlflow.judge.submission import Submission, shown

_INPUT, _OUTPUT, _ANSWER = "_input", "_output", "_answer"
_SHOWN_CHARACTERS = 500
_KEPT_OUTPUT_BYTES = 2048


@dataclass(frozen=True)
class _Protocol:
    # A checker that is not given the output as a file reads it from standard input.
    checker_arguments: tuple[str, ...]
    interactor_arguments: tuple[str, ...]
    accepts: int
    rejects: tuple[int, ...]


_IN, _OUT, _ANS = (f"../{name}" for name in (_INPUT, _OUTPUT, _ANSWER))
_PROTOCOLS = {
    "default": _Protocol((_IN, _OUT, _ANS), (_IN, _ANS), 0, (1,)),
    "testlib": _Protocol((_IN, _OUT, _ANS), (_IN, "/dev/null", _ANS), 0, (1, 2)),
    "kattis": _Protocol((_IN, _ANS, "./"), (_IN, _ANS, "./"), 42, (43,)),
}


def checker_of(case: Case, problem: Problem) -> Checker:
    return case.checker or problem.interactor or problem.checker


class Jury:
    def __init__(self, problem: Problem, workspace: Workspace, checkers: Checkers) -> None:
        self._problem = problem
        self._workspace = workspace
        self._checkers = checkers
        self._installed: Compiled | None = None

    def decide(self, submission: Submission, case: Case) -> CaseResult:
        checker = checker_of(case, self._problem)
        if self._problem.interactor and isinstance(checker, CustomProgram):
            outcome, verdict = self._converse(submission, checker, case)
        else:
            with case.input.open() as stdin:
                outcome = submission.run(stdin)
            verdict = submission.failure(outcome) or self._check(checker, case)
        result = CaseResult(case.name, verdict, outcome.cpu_seconds, outcome.memory_bytes)
        if verdict is Verdict.RE:
            stderr = shown(outcome.stderr_end, submission.language, submission.room)
            return replace(result, stderr=stderr[-_SHOWN_CHARACTERS:])
        if verdict is Verdict.WA and not isinstance(checker, CustomProgram):
            with self._workspace.program.output("stdout", _KEPT_OUTPUT_BYTES) as output:
                return replace(result, output=shown(output.read(), submission.language, submission.room))
        return result

    def _check(self, checker: Checker, case: Case) -> Verdict:
        if not isinstance(checker, CustomProgram):
            with self._workspace.program.output("stdout") as output, case.answer.open() as answer:
                return Verdict.AC if compare.matches(checker, output, answer) else Verdict.WA
        arguments = _PROTOCOLS[checker.protocol].checker_arguments
        command = self._install(checker, arguments)
        as_file = _OUT in arguments
        self._workspace.hand_over("stdin", _INPUT)
        self._workspace.hand_over("stdout", _OUTPUT if as_file else None)
        self._add(_ANSWER, case.answer)
        outcome = self._workspace.jury.run(command, JURY_LIMITS, b"" if as_file else None)
        return self._ruling(checker, outcome, case)

    def _converse(
        self, submission: Submission, interactor: CustomProgram, case: Case
    ) -> tuple[ProcessResult, Verdict]:
        protocol = _PROTOCOLS[interactor.protocol]
        command = self._install(interactor, protocol.interactor_arguments)
        self._add(_INPUT, case.input)
        self._add(_ANSWER, case.answer)
        dialogue = self._workspace.converse(
            (submission.command, submission.limits), (command, JURY_LIMITS), protocol.accepts
        )
        failure = submission.failure(dialogue.program)
        if failure and not dialogue.interactor_ended_first:
            return dialogue.program, failure
        ruling = self._ruling(interactor, dialogue.interactor, case)
        return dialogue.program, failure if failure and ruling == Verdict.AC else ruling

    def _install(self, program: CustomProgram, arguments: tuple[str, ...]) -> Command:
        compiled = self._checkers.compiled(program, self._problem)
        if compiled is not self._installed:
            for name, content in compiled.files.items():
                self._workspace.jury.add(name, content)
            self._installed = compiled
        return replace(compiled.command, argv=(*compiled.command.argv, *arguments, *program.arguments))

    def _add(self, name: str, blob: Blob) -> None:
        with blob.open() as stream:
            self._workspace.jury.add(name, stream)

    def _ruling(self, program: CustomProgram, outcome: ProcessResult, case: Case) -> Verdict:
        protocol = _PROTOCOLS[program.protocol]
        if outcome.exceeded:
            how = f"passed its own limit ({outcome.exceeded})"
        elif outcome.exit_code == protocol.accepts:
            return Verdict.AC
        elif outcome.exit_code in protocol.rejects:
            return Verdict.WA
        elif outcome.exit_code < 0:
            how = f"was ended by a signal ({signal.strsignal(-outcome.exit_code)})"
        else:
            how = f"exited with code {outcome.exit_code}, no verdict in the {program.protocol} protocol"
        role = "interactor" if self._problem.interactor else "checker"
        said = outcome.stderr_end.decode(errors="replace").strip()[-_SHOWN_CHARACTERS:]
        raise SetupFault(
            f"The {role} of problem {self._problem.id} {how}, on case {case.name}. "
            f"Correct it, or leave the problem out.{f' It said: {said}' if said else ''}"
        )
