"""What to run, within which limits, and how it ended."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from qagent_mlflow.episode import Verdict
from qagent_mlflow.errors import InputError


@dataclass(frozen=True)
class Limits:
    """What one run may use. The defaults are OJBench's."""

    cpu_seconds: float = 10.0
    wall_seconds: float = 30.0
    memory_bytes: int = 2**30
    output_bytes: int = 24 * 2**20

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < math.inf:
                raise InputError(f"The limit {name} is {value}. Set it to a finite number above 0.")


@dataclass(frozen=True)
class Command:
    """A command to run.

    It starts in an empty scratch folder, the only place where it can write, inside its room.
    """

    argv: tuple[str, ...]
    environment: Mapping[str, str] = field(default_factory=dict)
    # What it needs to read and execute, apart from its room.
    readable: tuple[str, ...] = ()
    # Folders whose names it needs to list, without reading the files.
    listable: tuple[str, ...] = ()
    # Only for a compiler, which starts its passes as processes.
    may_fork: bool = False


@dataclass(frozen=True)
class ProcessResult:
    # Negative for a signal, as in subprocess.
    exit_code: int
    # TLE, MLE or OLE, for the limit that it passed.
    exceeded: Verdict | None
    cpu_seconds: float
    memory_bytes: int
    stderr_end: bytes
