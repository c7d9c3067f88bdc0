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


def coding_measures(episode: Episode) -> dict[str, float]:
    path, runs = solve_path(episode), programs_run(episode)
    versions = runs if episode.program is None else [*runs, episode.program]
    first_verdict = episode.first_verdict if runs else episode.verdict
    # An episode that was played without the request to submit cannot say whether it would have needed one.
    asked = {} if episode.asked_to_submit is None else {"submission/asked": episode.asked_to_submit}
    return {
        "path/one_shot": path is SolvePath.ONE_SHOT,
        "path/loop": path in (SolvePath.VERIFIED, SolvePath.REPAIRED),
        **{f"path/{each}": path is each for each in SolvePath},
        # The executor is the only tool, so any call, however broken, is an attempt at it.
        "executor/attempted": sum(1 for _ in episode.calls),
        "executor/valid": len(runs),
        "executor/revisions": sum(not same_program(old, new) for old, new in pairwise(versions)),
        **asked,
        **{f"verdict/{verdict}": episode.verdict is verdict for verdict in Verdict},
        **{f"first_verdict/{verdict}": first_verdict is verdict for verdict in Verdict},
    }
