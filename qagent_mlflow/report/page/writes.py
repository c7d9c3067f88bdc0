"""Explains a wrong or a missing write, and finds its place in the transcript."""

import json
import re
from collections.abc import Sequence

from qagent_mlflow.analysis.writes import is_write
from qagent_mlflow.episode import Episode, Failure, FailureCause, ReferenceCall, StateDifference, ToolCall
from qagent_mlflow.report.page.reason import (
    Mismatch,
    Place,
    Reason,
    argument_mismatches,
    call_text,
    error_text,
    last_reply,
    placed_calls,
    short,
    value_text,
)

WRONG_WRITE, MISSING_WRITE = "Wrong write", "Missing write"
# tau's suites store a difference as a call: the path is the tool, and the values are its arguments.
_TAU_SUITE = re.compile(r"(qagent_)?tau\d_")

_Placed = tuple[Place, ToolCall]


def explain_write(episode: Episode, failure: Failure, other: Episode | None = None) -> Reason:
    """Return the reason for a failure that has at least one difference.

    `other` is its task in the other run.
    """
    succeeded = [(place, call) for place, call in placed_calls(episode) if not call.error]
    wrong = [difference for difference in failure.differences if difference.cause is FailureCause.WRONG_WRITE]
    if _TAU_SUITE.match(episode.suite) and all(difference.path for difference in failure.differences):
        missed = [
            ReferenceCall(name=difference.path, arguments=difference.expected)
            for difference in failure.differences
            if difference not in wrong
        ]
        missed = _without_needless(missed, other)
        return _wrong_calls(wrong, missed, succeeded) if wrong else _missing(episode, missed, [])
    missed = _without_needless([call for call in failure.missed_calls if is_write(call.name)], other)
    state = [
        Mismatch(
            difference.path or "The final state",
            value_text(difference.expected),
            value_text(difference.actual),
        )
        for difference in failure.differences
    ]
    if not wrong:
        return _missing(episode, missed, state)
    place, call = _likely_writer(wrong[0], missed, succeeded) or (None, None)
    intended = _closest(call.name, call.arguments, missed) if call else None
    changed = argument_mismatches(intended.arguments, call.arguments) if call and intended else []
    first = state[0]
    text = f"{first.what} ended as {short(first.actual)}, but should be {short(first.expected)}."
    return Reason(
        WRONG_WRITE,
        _other_arguments(call.name, changed[0]) if call and changed else text,
        place or last_reply(episode),
        "Most likely the wrong write" if place else "The state is wrong when the episode ends",
        state,
        _expected_calls(missed),
    )


def _without_needless(missed: list[ReferenceCall], other: Episode | None) -> list[ReferenceCall]:
    """A reference solution may have a call that the domain refuses.

    An episode that was solved shows which.
    """
    if not (other and other.success):
        return missed
    used = {call.name for call in other.calls if not call.error}
    return [call for call in missed if call.name in used] or missed


def _wrong_calls(
    wrong: Sequence[StateDifference], missed: Sequence[ReferenceCall], succeeded: Sequence[_Placed]
) -> Reason:
    """Set each call that should not have been made against the expected call that is most like it."""
    left, mismatches, sentences = list(missed), [], []
    for difference in wrong:
        intended = _closest(difference.path, difference.actual, left)
        if intended and (changed := argument_mismatches(intended.arguments, difference.actual)):
            left.remove(intended)
            mismatches += [
                Mismatch(f"{difference.path}: {one.what}", one.expected, one.actual) for one in changed
            ]
            sentences.append(_other_arguments(difference.path, changed[0]))
        else:
            mismatches.append(Mismatch(difference.path, "no such call", value_text(difference.actual)))
            sentences.append(f"It made a call of {difference.path} that the task did not need.")
    mismatches += map(_not_made, left)
    made = wrong[0].path, wrong[0].actual
    same_tool = [(place, call) for place, call in succeeded if call.name == made[0]]
    # Long arguments are stored cut short, as text, and then match no call.
    exact = [place for place, call in same_tool if call.arguments == made[1]]
    places = exact or [place for place, _ in same_tool]
    mark = "The wrong write" if exact or len(places) == 1 else "Most likely the wrong write"
    return Reason(WRONG_WRITE, sentences[0], places[-1] if places else None, mark, mismatches)


def _missing(episode: Episode, missed: Sequence[ReferenceCall], state: Sequence[Mismatch]) -> Reason:
    place, mark = last_reply(episode), "The last reply, with the write still missing"
    if not missed:
        first = state[0]
        text = f"{first.what} was left as {short(first.actual)}, but should be {short(first.expected)}."
        writes = [placed for placed in placed_calls(episode) if is_write(placed[1].name)]
        if writes and writes[-1][1].error:
            place, call = writes[-1]
            text += f' Its last call of {short(call.name or "")} failed: "{error_text(call)}"'
            mark = "Most likely the write that failed"
        return Reason(MISSING_WRITE, text, place, mark, state)
    name = missed[0].name
    tries = [(place, call) for place, call in placed_calls(episode) if call.name == name]
    elsewhere = [
        (place, call)
        for place, call in placed_calls(episode)
        if call.name != name
        and is_write(call.name)
        and call.arguments
        and call.arguments == missed[0].arguments
    ]
    if elsewhere:
        place, call = elsewhere[0]
        refused = f', which refused them: "{error_text(call)}"' if call.error else "."
        text = f"It sent the arguments for {name} to {short(call.name or '', 40)}{refused}"
        mark = "The call of the wrong tool"
    elif failed := [(place, call) for place, call in tries if call.error]:
        place, call = min(
            reversed(failed),
            key=lambda placed: len(argument_mismatches(missed[0].arguments, placed[1].arguments)),
        )
        text = f'Its call of {name} failed: "{error_text(call)}"'
        mark = "The write that failed"
    elif tries:
        nearest = min(
            (argument_mismatches(missed[0].arguments, call.arguments) for _, call in tries), key=len
        )
        needed = f"with {nearest[0].what} {short(nearest[0].expected)}" if nearest else "once more"
        text = f"It called {name}, but the task also needed a call {needed}."
    elif missed[0].by == "user":
        text = f"It never got the user to call {name}, which the task needed."
    elif not state and "telecom" in episode.suite:
        # In tau2's telecom the call may be the user's, and the episode does not record whose it is.
        text = f"The task needed a call of {name}, which was never made."
    else:
        text = f"It never called {name}, which the task needed."
    if state:
        return Reason(MISSING_WRITE, text, place, mark, state, _expected_calls(missed))
    return Reason(MISSING_WRITE, text, place, mark, list(map(_not_made, missed)))


def _not_made(call: ReferenceCall) -> Mismatch:
    return Mismatch(call.name, value_text(call.arguments), "no such call")


def _likely_writer(
    wrong: StateDifference, missed: Sequence[ReferenceCall], succeeded: Sequence[_Placed]
) -> _Placed | None:
    """Guess which call left the value: one that names the record or the value, or resembles a missed call."""
    clues = [json.dumps(part) for part in (*wrong.path.split("/"), wrong.actual) if part]

    def likeness(placed: _Placed) -> tuple[int, int]:
        place, call = placed
        arguments = json.dumps(call.arguments)
        resembles = any(reference.name == call.name for reference in missed)
        return sum(clue in arguments for clue in clues) + resembles, place.turn

    writes = [placed for placed in succeeded if is_write(placed[1].name)]
    best = max(writes, key=likeness, default=None)
    return best if best and (likeness(best)[0] or len(writes) == 1) else None


def _closest(name: str | None, arguments: object, missed: Sequence[ReferenceCall]) -> ReferenceCall | None:
    given = arguments if isinstance(arguments, dict) else None
    same_tool = (call for call in missed if call.name == name)
    return min(same_tool, key=lambda call: len(argument_mismatches(call.arguments, given)), default=None)


def _other_arguments(name: str | None, changed: Mismatch) -> str:
    return (
        f"It called {name} with {changed.what} {short(changed.actual)}, "
        f"but the task needed {short(changed.expected)}."
    )


def _expected_calls(missed: Sequence[ReferenceCall]) -> list[tuple[str, str]]:
    lines = []
    for call in missed:
        text = call_text(call.name, call.arguments)
        lines.append(f"{text} (by the user)" if call.by == "user" else text)
    return [("Calls of the reference solution that were not made", "\n".join(lines))] if lines else []
