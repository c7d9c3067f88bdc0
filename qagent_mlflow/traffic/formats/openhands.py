"""OpenHands' events, of its first application or of its SDK: in a list, on a line each, or in a file each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from qagent_mlflow.traffic.formats.transcripts import after_a_summary
from qagent_mlflow.traffic.origin import LogFiles, Origin, objects_in
from qagent_mlflow.traffic.records import is_event, raw_records
from qagent_mlflow.traffic.requests import LoggedCall
from qagent_mlflow.traffic.skips import NotLogged, Unusable
from qagent_mlflow.traffic.tool_schemas import schema_in
from qagent_mlflow.traffic.values import first

NAME = "OpenHands events"
KEYS = ("messages", "history", "events", "source")
ADVICE = "Set log_completions in OpenHands' settings for the model, and replay that folder."
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")

Event = dict[str, Any]


def recognises(record: dict[str, Any]) -> bool:
    events = first(record, "messages", "history", "events")
    return is_event(events[0] if isinstance(events, list) and events else record)


def read(record: dict[str, Any], origin: Origin) -> Iterator[LoggedCall]:
    events = _events_from(origin) if is_event(record) else first(record, "messages", "history", "events")
    if not events:
        return
    end = next((position for position, event in enumerate(events) if _is_condensation(event)), len(events))
    call = LoggedCall({"messages": _messages(events[:end])}, is_transcript=True)
    prompts = [
        event.get("args") or event for event in events if _kind(event) in ("system", "SystemPromptEvent")
    ]
    if prompts:
        # The SDK names a class in place of a tool's schema.
        tools = prompts[0].get("tools") or ()
        call.request["tools"] = (
            tools if all(schema_in(tool.get("function") or tool) for tool in tools) else None
        )
    else:
        call.problem = NotLogged("has no event with the agent's system prompt")
    yield call
    if any(event["source"] == "agent" for event in events[end + 1 :]):
        yield after_a_summary(_messages(events[end:]))


def _events_from(origin: Origin) -> list[Event]:
    """The first of a conversation's separate events stands for them all."""
    paths = [origin.path]
    if _EVENT_FILE.fullmatch(origin.path.name):
        paths = origin.files.once(_event_files, origin.files)[origin.path.parent]
    if origin.path != paths[0] or origin.number != origin.files.once(_first_event, origin.path):
        return []
    return [event for path in paths for event in objects_in(path) if is_event(event)]


def _first_event(path: Path) -> int | None:
    """Return the number of the record with the file's first event. Blank or broken lines may precede it."""
    for raw in raw_records(path):
        with suppress(Unusable):
            if any(is_event(value) for value, _ in raw.values()):
                return raw.number
    return None


def _event_files(files: LogFiles) -> dict[Path, list[Path]]:
    numbered = [(int(name[1]), path) for path in files.paths if (name := _EVENT_FILE.fullmatch(path.name))]
    by_folder = defaultdict(list)
    for _, path in sorted(numbered):
        by_folder[path.parent].append(path)
    return by_folder


def _kind(event: Event) -> Any:
    return event["kind"] if "kind" in event else event.get("action")


def _is_condensation(event: Event) -> bool:
    return _kind(event) in ("condensation", "Condensation")


def _messages(events: list[Event]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    seen: set[str] = set()
    for event in events:
        messages += _sdk_messages(event) if "kind" in event else _application_messages(event, seen)
    return messages


def _sdk_messages(event: Event) -> Iterator[dict[str, Any]]:
    added = event.get("extended_content") or []
    if event["kind"] == "SystemPromptEvent":
        parts = [event["system_prompt"], event.get("dynamic_context")]
        yield {"role": "system", "content": list(filter(None, parts))}
    elif event["kind"] == "MessageEvent":
        yield event["llm_message"] | {"content": [*event["llm_message"]["content"], *added]}
    elif event["kind"] == "ActionEvent":
        reply = {"content": event.get("thought"), "reasoning": event.get("reasoning_content")}
        yield reply | {"role": "assistant", "tool_calls": [event["tool_call"]]}
    elif "tool_call_id" in event and event["kind"] != "ACPToolCallEvent":
        observation = event.get("observation")
        content = (
            [*observation["content"], *added] if observation else first(event, "error", "rejection_reason")
        )
        yield {"role": "tool", "tool_call_id": event["tool_call_id"], "content": content or ""}


def _application_messages(event: Event, seen: set[str]) -> Iterator[dict[str, Any]]:
    """Each action of a reply with several calls holds the whole reply. `seen` has the ids of those calls."""
    call = event.get("tool_call_metadata")
    if event.get("action") in ("system", "message") and not call:
        role = "system" if event["action"] == "system" else event["source"].replace("agent", "assistant")
        yield {"role": role, "content": event["args"]["content"]}
    elif call and "action" in event and call["tool_call_id"] not in seen:
        reply = call["model_response"]["choices"][0]["message"]
        seen.clear()
        seen.update(listed["id"] for listed in reply.get("tool_calls") or ())
        yield reply
    elif call and "action" not in event:
        seen.discard(call["tool_call_id"])
        details = (event.get("extras") or {}).get("metadata") or {}
        content = f"{details.get('prefix', '')}{event['content']}{details.get('suffix', '')}"
        yield {"role": "tool", "tool_call_id": call["tool_call_id"], "content": content}
