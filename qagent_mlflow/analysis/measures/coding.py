"""How a coding episode used the executor, and by which path it reached its solution."""

from enum import StrEnum
from itertools import pairwise

from qagent_mlflow.episode import Episode, Verdict, same_program


class SolvePath(StrEnum):
    ONE_SHOT = "one_shot"
    VERIFIED = "verified"
    REPAIRED = "repaired"
    UNSOLVED = "unsolved"


def programs_run(episode: Episode) -> list[str]:
    """Return the program of each valid executor call."""
    return [call.run.program for call in episode.calls if call.run]


def solve_path(episode: Episode) -> SolvePath:
    if not episode.success:
        return SolvePath.UNSOLVED
    if not (programs := programs_run(episode)):
        return SolvePath.ONE_SHOT
    return SolvePath.VERIFIED if same_program(programs[0], episode.program or "") else SolvePath.REPAIRED


def revisions(episode: Episode) -> int:
    """Count how often the program changed, from the first that was run to the submission."""
    versions = programs_run(episode)
    if episode.program is not None:
        versions.append(episode.program)
    return sum(not same_program(old, new) for old, new in pairwise(versions))


def first_verdict(episode: Episode) -> Verdict | None:
    return episode.first_verdict if programs_run(episode) else episode.verdict
