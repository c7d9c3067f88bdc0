"""Takes the text out of private episodes. What is left gives the same measures and the same verdict."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.episode import Channel, Episode, Message, Replayed, ToolCall, model_replies, read_episodes
from qagent_mlflow.io.output_folder import write_errors

WITHHELD = "(withheld)"
# Episode.to_json writes this for a private episode. Inside a string, its quotes would be escaped.
_PRIVATE = b'"private":true'
# These lists name what may leave the machine, so that a field that is added later stays private.
_MESSAGE_FIELDS = {"role", "cut_off", "prompt_tokens", "completion_tokens", "seconds", "model"}
_REPLAYED_FIELDS = {
    "recorded_tools",
    "ending",
    "agrees",
    "same_action",
    "same_tool",
    "same_arguments",
    "has_schemas",
    "digest",
}


def shareable(episode: Episode) -> Episode:
    """Return the episode as it may go to MLflow or a CI file."""
    return without_text(episode) if episode.private else episode


def shareable_line(line: bytes) -> bytes:
    """As `shareable`, for one line of an episodes file that qagent is writing."""
    if _PRIVATE not in line:
        return line
    return f"{shareable(Episode.model_validate_json(line)).to_json()}\n".encode()


@contextmanager
def shareable_file(path: Path) -> Iterator[Path]:
    """Give the episodes file itself, or a temporary copy of the same name without the private text."""
    with path.open("rb") as episodes:
        is_private = any(_PRIVATE in line for line in episodes)
    if not is_private:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        with write_errors(copy), copy.open("w", encoding="utf-8") as file:
            file.writelines(f"{shareable(each).to_json()}\n" for each in read_episodes(path))
        yield copy


def own_replies(episode: Episode) -> Episode:
    """Return a replay without its recorded history, and any other episode as it is."""
    if KINDS[episode.kind].is_solved_or_failed:
        return episode
    return episode.model_copy(update={"messages": tuple(model_replies(episode.messages, episode.kind))})


def without_text(episode: Episode) -> Episode:
    """Keep only the model's replies, and of those only counts, comparisons and the names of known tools."""
    messages = tuple(_without_text(each, each.replayed) for each in episode.messages if each.replayed)
    return episode.model_copy(update={"messages": messages, "kept_replies": ()})


def _without_text(message: Message, replayed: Replayed) -> Message:
    kept = {name: getattr(replayed, name) for name in _REPLAYED_FIELDS}
    return Message(
        **{name: getattr(message, name) for name in _MESSAGE_FIELDS},
        content=replayed.digest and f"(withheld {replayed.digest})",
        calls=tuple(_call_without_text(call, replayed) for call in message.calls),
        replayed=Replayed(**kept, ungrounded=(WITHHELD,) * len(replayed.ungrounded)),
    )


def _call_without_text(call: ToolCall, replayed: Replayed) -> ToolCall:
    # A model can write anything as a tool's name. Only the call of an offered tool gets bad_arguments.
    is_known = call.name in replayed.recorded_tools or call.error is Channel.BAD_ARGUMENTS
    result = WITHHELD if call.error else None
    return ToolCall(raw=WITHHELD, name=call.name if is_known else None, error=call.error, result=result)
