"""Explains a failed episode by comparing its final state with the start and the goal."""

import json
from collections.abc import Iterator, Mapping, Sequence

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from qagent_mlflow.episode import Failure, FailureCause, ReferenceCall, StateDifference

_MOST_DIFFERENCES = 20
_LONGEST_VALUE = 500
# The value of a key that a state does not have.
_ABSENT = object()


def explain_failure(
    differences: Sequence[StateDifference],
    untold: Sequence[str] = (),
    missed_calls: Sequence[ReferenceCall] = (),
) -> Failure:
    """Return the most serious cause, with the first few differences. Wrong writes come first."""
    ordered = sorted(differences, key=lambda found: found.cause is not FailureCause.WRONG_WRITE)
    cause = FailureCause.NOT_TOLD if untold else None
    if ordered:
        cause = ordered[0].cause
    return Failure(
        cause=cause,
        differences=tuple(ordered[:_MOST_DIFFERENCES]),
        untold=tuple(untold),
        missed_calls=tuple(missed_calls[:_MOST_DIFFERENCES]),
    )


def state_differences(final: object, goal: object, harmless: Sequence[object]) -> list[StateDifference]:
    """Return each place where the final state is not the goal.

    `harmless` has the starting state, and any other that right actions alone lead to. A value that one of
    them has in the same place is a missing write. Any other value is a wrong write.
    """
    return list(_compare((), final, goal, harmless))


def difference(path: str, expected: object, actual: object, *, wrong: bool) -> StateDifference:
    cause = FailureCause.WRONG_WRITE if wrong else FailureCause.MISSING_WRITE
    return StateDifference(cause=cause, path=path, expected=_stored(expected), actual=_stored(actual))


def _compare(
    path: tuple[object, ...], final: object, goal: object, harmless: Sequence[object]
) -> Iterator[StateDifference]:
    if final == goal:
        return
    if isinstance(final, Mapping) and isinstance(goal, Mapping):
        for key in dict.fromkeys([*goal, *final]):
            inner = [state.get(key, _ABSENT) if isinstance(state, Mapping) else _ABSENT for state in harmless]
            yield from _compare((*path, key), final.get(key, _ABSENT), goal.get(key, _ABSENT), inner)
    elif _have_same_places([final, goal, *harmless]):
        places = zip(final, goal, *harmless, strict=True)  # type: ignore[call-overload]
        for place, (actual, expected, *inner) in enumerate(places):
            yield from _compare((*path, place), actual, expected, inner)
    else:
        wrong = not any(final == state or _is_between(state, final, goal) for state in harmless)
        yield difference("/".join(map(str, path)), goal, final, wrong=wrong)


def _have_same_places(values: Sequence[object]) -> bool:
    """Return whether the values are tuples, or lists of records, of one length."""
    lengths = set()
    for value in values:
        if isinstance(value, tuple) or (
            isinstance(value, list) and all(isinstance(row, Mapping) for row in value)
        ):
            lengths.add(len(value))
        else:
            return False
    return len(lengths) == 1


def _is_between(start: object, final: object, goal: object) -> bool:
    """Return whether a collection has had only some of the additions and removals that lead to the goal."""
    kinds = (list, set, frozenset)
    if not (isinstance(start, kinds) and isinstance(final, kinds) and isinstance(goal, kinds)):
        return False
    counts = [[list(items).count(item) for items in (start, final, goal)] for item in (*start, *final, *goal)]
    # With the right items in the wrong order, nothing is missing.
    return any(now != wanted for _, now, wanted in counts) and all(
        min(before, wanted) <= now <= max(before, wanted) for before, now, wanted in counts
    )


def _stored(value: object) -> JsonValue:
    plain: JsonValue = (
        None if value is _ABSENT else to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
    )
    text = json.dumps(plain, ensure_ascii=False)
    return plain if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
