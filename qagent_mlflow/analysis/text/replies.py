"""Runs the checks of text on each of an episode's replies."""

from collections.abc import Iterator

from qagent_mlflow.analysis.text.facts import changes_a_fact
from qagent_mlflow.analysis.text.flaws import Context, flaws_of_prose, flaws_of_value
from qagent_mlflow.analysis.text.grounding import (
    has_ungrounded_identifier,
    has_ungrounded_number,
)
from qagent_mlflow.analysis.text.mangling import is_mangled
from qagent_mlflow.analysis.text.rewording import is_cut_short, is_unrelated
from qagent_mlflow.analysis.text.words import normalized, strings_in, without_code
from qagent_mlflow.episode import Episode, Message, TextCheck, TextFlaw, is_model_reply

_LONGEST_STOCK_PHRASE = 30
_UNGROUNDED = {
    TextFlaw.UNGROUNDED_IDS: has_ungrounded_identifier,
    TextFlaw.UNGROUNDED_NUMBERS: has_ungrounded_number,
}


def check_replies(episode: Episode) -> list[TextCheck] | None:
    """Return a check for each of the model's replies. None if their text was withheld without one."""
    checks, shown, prompt_characters = [], "", 0
    for message in episode.messages:
        if message.role == "system" and episode.kind == "replay":
            # Another thread of the conversation begins.
            prompt_characters = 0
        recorded = message.replayed.recorded if message.replayed else None
        if not is_model_reply(message, episode.kind):
            added = _text_of(message)
        elif message.text_check:
            checks.append(message.text_check)
            continue
        elif message.replayed and not recorded:
            return None
        else:
            # The model's own earlier text excuses nothing, but a recording's does.
            added = _text_of(recorded) if recorded else "".join(f"\n{call.result}" for call in message.calls)
            context = Context(shown + added if recorded else shown)
            checks.append(_check(message, context, shown, prompt_characters))
        shown += added
        prompt_characters += len(added)
    return checks


def _check(reply: Message, context: Context, history: str, prompt_characters: int) -> TextCheck:
    text = reply.spoken
    flaws = set(flaws_of_prose(text, context)) if text else set()
    for call in reply.calls:
        for value in strings_in(call.arguments):
            flaws.update(flaws_of_value(value, context))
    if reply.cut_off:
        # The cut leaves an opening tag behind, and is counted already.
        flaws.discard(TextFlaw.TEMPLATE_MARKERS)
    flaws.update(_flaws_against_recording(reply, context, history))
    calls = sum(len(call.raw) for call in reply.calls if call.raw not in reply.content)
    return TextCheck(
        flaws=tuple(sorted(flaws)),
        has_text=bool(text),
        characters=len(reply.content) + len(reply.reasoning or "") + calls,
        prompt_characters=prompt_characters,
    )


def _flaws_against_recording(reply: Message, context: Context, history: str) -> Iterator[TextFlaw]:
    """Compare two answers in prose. The comparison of calls and of JSON covers the other replies."""
    replayed = reply.replayed
    if not (replayed and replayed.recorded and replayed.is_prose_answer):
        return
    recorded, text = replayed.recorded.spoken, reply.spoken
    if text == recorded:
        return
    if len(text) > _LONGEST_STOCK_PHRASE and text in history and recorded not in history:
        # It echoes its prompt or an earlier answer.
        yield TextFlaw.REPETITION
    if is_mangled(recorded, text, context.normalized):
        yield TextFlaw.MANGLED_WORDS
    if is_unrelated(recorded, text):
        yield TextFlaw.UNRELATED
    elif is_cut_short(recorded, text):
        yield TextFlaw.UNFINISHED
    if changes_a_fact(without_code(recorded), without_code(text)):
        yield TextFlaw.CHANGED_FACTS
    for flaw, is_ungrounded in _UNGROUNDED.items():
        # A recorded answer with figures of its own was worked out or recalled, and so may this one be.
        if is_ungrounded(text, context.normalized) and not is_ungrounded(recorded, normalized(history)):
            yield flaw


def _text_of(message: Message) -> str:
    calls = (f"{call.raw}\n{call.result}" for call in message.calls)
    return "\n".join(["", message.content, *calls])
