"""What the report says beside the replies of a replayed conversation."""

from collections.abc import Sequence

from qagent_mlflow.episode import Channel, Episode, Message, Replayed, Termination
from qagent_mlflow.report.page.first_error import CALL_ERRORS
from qagent_mlflow.report.page.reason import Mismatch, Place, Reason, argument_mismatches, call_text, short

_MOST_REASONS = 5
_CAUSES = {
    Termination.CUT_OFF: ("Reply cut off", "its reply reached the token limit"),
    Termination.EMPTY_REPLY: ("Empty reply", "it replied with no text and no call"),
    Termination.CONTEXT_OVERFLOW: ("Context full", "the history did not fit in the model's context"),
    Termination.REFUSED: ("Request refused", "the server refused a field of the request"),
}
_ENDINGS = {
    Termination.CUT_OFF: "It is not compared with the recording.",
    Termination.EMPTY_REPLY: "The reply is empty.",
    Termination.CONTEXT_OVERFLOW: "The history does not fit in the context.",
    Termination.REFUSED: "The server refused a field of the request.",
}


def outcome(episode: Episode) -> str:
    decisions = [message.replayed for message in episode.messages if message.replayed]
    return f"{sum(decision.agrees for decision in decisions)} of {len(decisions)} replies agree"


def is_withheld(episode: Episode) -> bool:
    return any(map(is_reply_withheld, episode.messages))


def is_reply_withheld(message: Message) -> bool:
    return bool(message.text_check or (message.replayed and not message.replayed.recorded))


def explain_replay(episode: Episode, other: Episode | None) -> list[Reason]:
    """Return a reason for each decision that differs from the recording, or for the first few.

    The decisions on which `other` agrees with the recording come first.
    """
    decisions = [
        (turn, message, message.replayed) for turn, message in enumerate(episode.messages) if message.replayed
    ]
    others = [message.replayed.agrees for message in (other.messages if other else ()) if message.replayed]
    differing = [number for number, (_, _, replayed) in enumerate(decisions) if not replayed.agrees]
    differing.sort(key=lambda number: not any(others[number : number + 1]))
    reasons = []
    for number in differing[:_MOST_REASONS]:
        turn, reply, replayed = decisions[number]
        cause, clause, mismatches = _difference(reply, replayed)
        text = f"At decision {number + 1} of {len(decisions)}, {clause}."
        reasons.append(
            Reason(cause, text, Place(turn), "The reply that differs from the recording", mismatches)
        )
    return reasons


def _difference(reply: Message, replayed: Replayed) -> tuple[str, str, list[Mismatch]]:
    if replayed.ending:
        return *_CAUSES[replayed.ending], []
    recorded, expected = replayed.recorded, ", ".join(replayed.recorded_tools)
    called = short(", ".join(dict.fromkeys(call.name or "another tool" for call in reply.calls)))
    whole = [Mismatch("Reply", _gist(recorded), _gist(reply))] if recorded else []
    if any(call.error is Channel.MALFORMED_CALL for call in reply.calls):
        cause, happened = CALL_ERRORS[Channel.MALFORMED_CALL]
        return cause, f"its call {happened}", whole
    if replayed.same_action is False and expected:
        return "Message instead of a call", f"it wrote a message where the recording calls {expected}", whole
    if replayed.same_action is False:
        return "Call instead of a message", f"it called {called} where the recording writes a message", whole
    if replayed.same_tool is False and set(called.split(", ")) == set(replayed.recorded_tools):
        return "Other number of calls", f"it called {called} more or less often than the recording", whole
    if replayed.same_tool is False:
        return "Other tool", f"it called {called} where the recording calls {expected}", whole
    if replayed.same_arguments is False:
        if changed := _changed_arguments(reply, replayed):
            name, given, wanted = changed[0].what, short(changed[0].actual), short(changed[0].expected)
            return "Other arguments", f"it gave {name} {given} where the recording has {wanted}", changed
        return "Other arguments", f"it called {called} with other arguments than the recording", whole
    if replayed.invalid_json:
        return "Invalid JSON", "its answer is not JSON that fits the request's schema", whole
    if replayed.same_json is False:
        return "Other JSON", "its JSON answer has other values than the recording", whole
    error = next((call.error for call in reply.calls if call.error), "an error")
    return "Failed call", f"its call of {called} failed with {error}", whole


def _changed_arguments(reply: Message, replayed: Replayed) -> list[Mismatch]:
    """Return the arguments that count as changed. Several calls in one reply are shown whole instead."""
    if not (replayed.recorded and len(reply.calls) == len(replayed.recorded.calls) == 1):
        return []
    [expected], [actual] = replayed.recorded.calls, reply.calls
    # The gate passes over some arguments, such as free text.
    counted = {name.removeprefix(f"{actual.name}.").partition(".")[0] for name in replayed.changed}
    return [
        Mismatch(f"{actual.name}.{mismatch.what}", mismatch.expected, mismatch.actual)
        for mismatch in argument_mismatches(expected.arguments, actual.arguments)
        if mismatch.what.partition(".")[0] in counted
    ]


def _gist(message: Message) -> str:
    calls = [call_text(call.name, call.arguments) if call.name else short(call.raw) for call in message.calls]
    return "\n".join(calls) or short(message.content, 300)


def remarks(replayed: Replayed) -> str:
    ungrounded = f" Not in the history: {', '.join(replayed.ungrounded)}." if replayed.ungrounded else ""
    return _comparison(replayed) + ungrounded


def first_disagreement(baseline: Sequence[Message], candidate: Sequence[Message]) -> int | None:
    """Return the first reply that the two runs were judged differently on. Mere wording is passed over."""

    def judged(message: Message) -> object:
        replayed = message.replayed
        return replayed and (replayed.agrees, remarks(replayed), [call.error for call in message.calls])

    pairs = enumerate(zip(baseline, candidate, strict=False))
    return next((turn for turn, (first, second) in pairs if judged(first) != judged(second)), None)


def _comparison(replayed: Replayed) -> str:
    recorded = ", ".join(replayed.recorded_tools)
    if replayed.ending:
        return _ENDINGS[replayed.ending]
    if replayed.same_action is None:
        return "The recorded reply is incomplete, so there is nothing to agree with."
    if not replayed.same_action:
        return f"The recording calls {recorded}." if recorded else "The recording writes a message."
    if replayed.same_tool is False:
        return f"Other calls than in the recording, which calls {recorded}."
    if replayed.invalid_json:
        return "The answer is not JSON that fits the request's schema."
    if False in (replayed.same_arguments, replayed.same_json):
        names = ", ".join(replayed.changed)
        return f"Changed arguments: {names}." if names else "Changed arguments."
    return "It agrees with the recording." if replayed.agrees else "Its call failed."
