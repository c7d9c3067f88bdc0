"""Takes the text out of private episodes. What is left gives the same measures and the same verdict."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.analysis.text.replies import check_replies
from qagent_mlflow.episode import (
    Channel,
    CommandRun,
    Episode,
    Message,
    Replayed,
    TextCheck,
    ToolCall,
    model_replies,
    read_episodes,
)
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import write_errors

WITHHELD = "(withheld)"
# The line of a private episode has this. Inside a string, its quotes would be escaped.
_PRIVATE = re.compile(rb'"private"\s*:\s*true')
# These lists name what may leave the machine, so that a field that is added later stays private.
_MESSAGE_FIELDS = {
    "role",
    "cut_off",
    "prompt_tokens",
    "completion_tokens",
    "seconds",
    "model",
    "streamed",
    "ignored_fields",
    "refused_fields",
}
_REPLAYED_FIELDS = {
    "recorded_tools",
    "ending",
    "agrees",
    "same_action",
    "same_tool",
    "same_arguments",
    "only_commands_changed",
    "reworded",
    "same_json",
    "invalid_json",
    "unasked_tools",
    "has_schemas",
    "digest",
}
_COMMAND_FIELDS = {"exit_code", "sampling"}
# A model can write anything as the name of such a call.
_UNCHECKED_NAME = (Channel.MALFORMED_CALL, Channel.UNKNOWN_TOOL)


def shareable(episode: Episode) -> Episode:
    """Return the episode as it may go to MLflow or a CI file."""
    return without_text(episode) if episode.private else episode


def shareable_line(line: bytes) -> bytes:
    """As `shareable`, for one line of an episodes file that qagent is writing."""
    if not _PRIVATE.search(line):
        return line
    return f"{shareable(Episode.model_validate_json(line)).to_json()}\n".encode()


@contextmanager
def shareable_file(path: Path) -> Iterator[Path]:
    """Give the episodes file itself, or a temporary copy of the same name without the private text."""
    with path.open("rb") as episodes:
        is_private = any(map(_PRIVATE.search, episodes))
    if not is_private:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        with write_errors(copy), copy.open("w", encoding="utf-8") as file:
            file.writelines(f"{shareable(episode).to_json()}\n" for episode in read_episodes(path))
        yield copy


def own_replies(episode: Episode) -> Episode:
    """Return a replay without its recorded history, and any other episode as it is."""
    if KINDS[episode.kind].is_solved_or_failed:
        return episode
    return episode.model_copy(update={"messages": tuple(model_replies(episode.messages, episode.kind))})


def without_text(episode: Episode) -> Episode:
    """Keep only the model's replies, and of those only counts, comparisons and the names of known tools."""
    replies = model_replies(episode.messages, episode.kind)
    checks: Sequence[TextCheck | None] = check_replies(episode) or [None] * len(replies)
    # With the whole conversation in it, a hash cannot be matched to a guess at one short reply.
    salt = content_hash([message.content for message in episode.messages if message.role != "assistant"])
    tools = {name for reply in replies if reply.replayed for name in reply.replayed.recorded_tools}
    messages = [
        _without_text(reply, check, salt, tools) for reply, check in zip(replies, checks, strict=True)
    ]
    for message in episode.messages:
        if message.role == "system" and message.refused_fields:
            messages.append(Message(role="system", content=WITHHELD, refused_fields=message.refused_fields))
    command = episode.command and CommandRun(**episode.command.model_dump(include=_COMMAND_FIELDS))
    return episode.model_copy(update={"messages": tuple(messages), "kept_replies": (), "command": command})


def _without_text(reply: Message, check: TextCheck | None, salt: str, recorded_tools: set[str]) -> Message:
    if reply.text_check:
        return reply
    replayed = reply.replayed
    if replayed:
        kept = {name: getattr(replayed, name) for name in _REPLAYED_FIELDS}
        replayed = Replayed(**kept, ungrounded=(WITHHELD,) * len(replayed.ungrounded))
        digest = replayed.digest
    else:
        written = [reply.content, reply.reasoning, [[call.name, call.arguments] for call in reply.calls]]
        digest = content_hash([salt, written])[:16] if any(written) else ""
    return Message(
        **{name: getattr(reply, name) for name in _MESSAGE_FIELDS},
        content=digest and f"(withheld {digest})",
        calls=tuple(_call_without_text(call, replayed, recorded_tools) for call in reply.calls),
        replayed=replayed,
        text_check=check,
    )


def _call_without_text(call: ToolCall, replayed: Replayed | None, recorded_tools: set[str]) -> ToolCall:
    if replayed:
        # A replay may have no tools to check a name against. Only an offered tool's call gets bad_arguments.
        known = (*recorded_tools, *replayed.unasked_tools)
        is_known = call.name in known or call.error is Channel.BAD_ARGUMENTS
    else:
        is_known = call.error not in _UNCHECKED_NAME
    result = WITHHELD if call.error else None
    return ToolCall(raw=WITHHELD, name=call.name if is_known else None, error=call.error, result=result)
