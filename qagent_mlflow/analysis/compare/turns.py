"""The agent's errors by turn, which show whether a candidate goes wrong as a conversation grows."""

from dataclasses import dataclass

from qagent_mlflow.analysis.paired import Paired, RunEpisodes

# Each group of turns begins at one of these, and the last has no end.
_FIRST_TURNS = (1, 2, 3, 4, 5, 6, 11, 21)


@dataclass(frozen=True)
class TurnErrors:
    # Such as "3", "6-10" or "21+".
    turns: str
    baseline_replies: int
    baseline_errors: int
    candidate_replies: int
    candidate_errors: int


def errors_by_turn(paired: Paired) -> list[TurnErrors]:
    """Return the replies and the failed calls in each group of turns that either run reached."""
    found = []
    for first, following in zip(_FIRST_TURNS, [*_FIRST_TURNS[1:], None], strict=True):
        last = following and following - 1
        name = _range_name(first, last)
        turns = slice(first - 1, last)
        found.append(
            TurnErrors(
                name, *_counts(paired.baseline_episodes, turns), *_counts(paired.candidate_episodes, turns)
            )
        )
    return [group for group in found if group.baseline_replies or group.candidate_replies]


def _range_name(first: int, last: int | None) -> str:
    if last is None:
        return f"{first}+"
    return str(first) if last == first else f"{first}-{last}"


def _counts(run: RunEpisodes, turns: slice) -> tuple[int, int]:
    errors = [count for episode in run.scored for count in episode.errors_by_turn[turns]]
    return len(errors), sum(errors)
