"""A problem as the judge sees it, whichever format it was read from."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Literal, Self

from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.judge.blob import Blob, BytesBlob
from qagent_mlflow.judge.sandbox.limits import Limits


@dataclass(frozen=True)
class Standard:
    """The checker that demands the same tokens on the same lines."""


@dataclass(frozen=True)
class Floats:
    """The standard checker, except that a number may be off by 10^-precision."""

    precision: int = 6
    error: Literal["either", "absolute", "relative"] = "either"


@dataclass(frozen=True)
class KattisDefault:
    """Kattis's default output validator. With both tolerances set, meeting either is enough."""

    case_sensitive: bool = False
    space_change_sensitive: bool = False
    float_absolute_tolerance: float | None = None
    float_relative_tolerance: float | None = None


@dataclass(frozen=True)
class CustomProgram:
    """A problem's own checker or interactor."""

    # By relative POSIX path, headers among them. In Python, the first file is the one to run.
    files: Mapping[str, Blob]
    language: Literal["cpp", "c", "python"]
    protocol: Literal["default", "testlib", "kattis"]
    # They follow the protocol's own arguments.
    arguments: tuple[str, ...] = ()


Checker = Standard | Floats | KattisDefault | CustomProgram


@dataclass(frozen=True)
class Case:
    name: str
    input: Blob
    answer: Blob
    # Set where a test group is checked differently. It stands in for the problem's interactor if
    # there is one, and else for its checker.
    checker: Checker | None = None

    @classmethod
    def from_text(cls, name: str, given: str, answer: str) -> Self:
        return cls(name, BytesBlob(given.encode()), BytesBlob(answer.encode()))


@dataclass(frozen=True)
class Problem:
    id: str
    # Empty if the package has none, as in OJBench, which keeps its prompts apart.
    statement: str
    cases: tuple[Case, ...]
    checker: Checker = Standard()
    # With an interactor, the checker is not used.
    interactor: CustomProgram | None = None
    # CPU seconds. The limits are None unless the package states them.
    time_limit: float | None = None
    memory_bytes: int | None = None
    output_bytes: int | None = None
    # Whether the program's output reaches the interactor at once, so that it need not flush.
    unbuffered: bool = False

    def fingerprint(self) -> str:
        """Return a hash of what decides a verdict, and of the statement. Stored task hashes depend on it."""
        return content_hash(
            {
                "statement": self.statement,
                "cases": [
                    [_of_blob(case.input), _of_blob(case.answer), _of_checker(case.checker)]
                    for case in self.cases
                ],
                "checker": _of_checker(self.checker),
                "interactor": _of_checker(self.interactor),
                "limits": [self.time_limit, self.memory_bytes, self.output_bytes],
                **({"unbuffered": True} if self.unbuffered else {}),
                # Releases that ignored this limit failed correct programs, so their runs must not pair.
                **({"more_output": True} if (self.output_bytes or 0) > Limits().output_bytes else {}),
            }
        )


def _of_blob(blob: Blob) -> list[int]:
    return [blob.size, blob.checksum()]


def _of_checker(checker: Checker | None) -> object:
    if checker is None:
        return None
    if isinstance(checker, CustomProgram):
        files = {name: _of_blob(blob) for name, blob in checker.files.items()}
        return [checker.protocol, checker.language, checker.arguments, files]
    return [type(checker).__name__, asdict(checker)]
