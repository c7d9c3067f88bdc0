"""Explains a rejected submission by the hidden test that it failed. The agent never sees this."""

from qagent_mlflow.episode import Rejection, Verdict
from qagent_mlflow.errors import SetupFault
from qagent_mlflow.judge.blob import Blob
from qagent_mlflow.judge.problem import Problem
from qagent_mlflow.judge.results import Judgement

_LONGEST_EXCERPT = 300
_LONGEST_MESSAGE = 1000


def explain_rejection(judgement: Judgement, problem: Problem) -> Rejection | None:
    """Return None if the program was accepted, or if there was none to judge."""
    if judgement.verdict in (Verdict.AC, Verdict.NO_CODE):
        return None
    if not judgement.cases:
        return Rejection(tests=len(problem.cases), message=_excerpt(judgement.message, _LONGEST_MESSAGE))
    number, result = len(judgement.cases), judgement.cases[-1]
    case = problem.cases[number - 1]
    return Rejection(
        test=case.name,
        number=number,
        tests=len(problem.cases),
        input=_start_of(case.input),
        expected=_start_of(case.answer),
        output=None if result.output is None else _excerpt(result.output),
        message=result.stderr,
    )


def _start_of(blob: Blob) -> str:
    try:
        with blob.open() as stream:
            return _excerpt(stream.read(4 * _LONGEST_EXCERPT + 1).decode(errors="replace"))
    except SetupFault:
        # The verdict did not need this file, so the episode keeps its score.
        return ""


def _excerpt(text: str, longest: int = _LONGEST_EXCERPT) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."
