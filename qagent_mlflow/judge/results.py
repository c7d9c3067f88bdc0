"""What the judge returns."""

from dataclasses import dataclass

from qagent_mlflow.episode import Verdict


@dataclass(frozen=True)
class Execution:
    """What a model may be shown of one run. For CE, `stderr` is the compiler's message."""

    failure: Verdict | None
    stdout: str
    stderr: str


@dataclass(frozen=True)
class CaseResult:
    name: str
    verdict: Verdict
    cpu_seconds: float
    memory_bytes: int
    # For a case that failed: the start of the program's output, if it was kept, and the end of its errors.
    output: str | None = None
    stderr: str = ""


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    # The cases that ran, in order. Only the last can have failed.
    cases: tuple[CaseResult, ...]
    # The compiler's, for CE.
    message: str = ""
