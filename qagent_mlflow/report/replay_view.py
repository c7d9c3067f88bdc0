"""What the report says beside the replies of a replayed conversation."""

from collections.abc import Sequence

from qagent_mlflow.episode import Episode, Message, Replayed, Termination

_ENDINGS = {
    Termination.CUT_OFF: "It is not compared with the recording.",
    Termination.EMPTY_REPLY: "The reply is empty.",
    Termination.CONTEXT_OVERFLOW: "The history does not fit in the context.",
}


def outcome(episode: Episode) -> str:
    decisions = [each.replayed for each in episode.messages if each.replayed]
    text = f"{sum(each.agrees for each in decisions)} of {len(decisions)} replies agree"
    return (
        text if any(each.recorded for each in decisions) else f"{text}; the text is only in the output folder"
    )


def remarks(replayed: Replayed) -> str:
    ungrounded = f" Not in the history: {', '.join(replayed.ungrounded)}." if replayed.ungrounded else ""
    return _comparison(replayed) + ungrounded


def first_disagreement(ours: Sequence[Message], theirs: Sequence[Message]) -> int | None:
    """Return the first reply that the two runs were judged differently on. Mere wording is passed over."""

    def judged(message: Message) -> object:
        replayed = message.replayed
        return replayed and (replayed.agrees, remarks(replayed), [call.error for call in message.calls])

    pairs = enumerate(zip(ours, theirs, strict=False))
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
    if replayed.same_arguments is False:
        return f"Changed arguments{': ' * bool(replayed.changed)}{', '.join(replayed.changed)}."
    return "It agrees with the recording." if replayed.agrees else "Its call failed."
