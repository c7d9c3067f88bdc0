"""Converts the log that BFCL keeps of a conversation into messages."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from qagent_mlflow.agent.calls import call_from_parts, malformed
from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.envs.bfcl.channels import channel_of
from qagent_mlflow.envs.bfcl.python_calls import parse_call
from qagent_mlflow.episode import Message, ToolCall

# How a call begins in BFCL's prompted format, and in the formats of models' own templates.
_ATTEMPTED_CALL = re.compile(r"[\s`]*\[\s*[\w.]+\(|.*?(<tool_call>|\[TOOL_CALLS\])", re.DOTALL)
_FORCED_TO_QUIT = "Model has been forced to quit"


def turn_logs(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the log of each turn. The lists between them record the state."""
    return [entry for entry in row["inference_log"] if isinstance(entry, dict)]


def was_forced_to_quit(row: Mapping[str, Any]) -> bool:
    notes = (entry for step in _steps(turn_logs(row)[-1]) for entry in _entries(step, "handler_log"))
    return any(note["content"].startswith(_FORCED_TO_QUIT) for note in notes)


def to_messages(row: Mapping[str, Any], rules: Sequence[Rule]) -> Iterator[Message]:
    for turn, log in enumerate(turn_logs(row)):
        yield from (
            Message(role=query["role"], content=query["content"]) for query in log["begin_of_turn_query"]
        )
        for number, step in enumerate(_steps(log)):
            [reply] = _entries(step, "assistant")
            prompt, completion, seconds = (
                row[key][turn][number] if key in row else None
                for key in ("input_token_count", "output_token_count", "latency")
            )
            yield Message(
                role="assistant",
                content=reply["content"] if isinstance(reply["content"], str) else "",
                reasoning=reply.get("reasoning_content"),
                calls=tuple(_calls(reply["content"], step, rules)),
                prompt_tokens=prompt,
                completion_tokens=completion,
                seconds=seconds,
            )


def _steps(log: Mapping[str, Any]) -> list[Any]:
    return [log[f"step_{number}"] for number in range(sum(key.startswith("step_") for key in log))]


def _entries(step: Sequence[Mapping[str, Any]], role: str) -> list[Mapping[str, Any]]:
    return [entry for entry in step if entry["role"] == role]


def _calls(content: Any, step: Sequence[Mapping[str, Any]], rules: Sequence[Rule]) -> Iterator[ToolCall]:
    decoded = [
        text for entry in _entries(step, "handler_log") for text in entry.get("model_response_decoded", ())
    ]
    if isinstance(content, str | None):
        calls = [_written_call(text) for text in decoded]
        if not calls and _ATTEMPTED_CALL.match(content or ""):
            calls = [malformed(content or "", "BFCL could not read the tool call")]
    else:
        calls = [
            call_from_parts(json.dumps(entry), name, given if isinstance(given, str) else json.dumps(given))
            for entry in ([content] if isinstance(content, dict) else content)
            for name, given in entry.items()
        ]
        # If one call of a reply cannot be read, BFCL runs none of them.
        if not decoded and calls and not any(call.error for call in calls):
            calls[0] = malformed(calls[0].raw, "BFCL could not read the tool call", calls[0].name)
    results = [entry["content"] for entry in _entries(step, "tool")]
    for call, result in zip_longest(calls, results[: len(calls)]):
        if result is not None:
            call = call.model_copy(
                update={"result": result, "error": channel_of(call.name or "", result, rules)}
            )
        yield call


def _written_call(text: str) -> ToolCall:
    """Return a call that BFCL read from the reply's text. Positional arguments are only kept in `raw`."""
    try:
        call = parse_call(text)
    except ValueError:
        return ToolCall(raw=text, name=text.partition("(")[0])
    parsed = call_from_parts(text, call.name, json.dumps(call.keywords, default=str))
    return parsed.model_copy(update={"error": None, "result": None})
