"""The suite qagent_replay. Each of its tasks is one recorded conversation."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from qagent_mlflow.agent.progress import PROMPT_GROUP
from qagent_mlflow.agent.protocols import Briefing, Suite, Task
from qagent_mlflow.backends.chat.messages import PROBE_TOOL
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.catalog import build_suite, catalog
from qagent_mlflow.envs.replay.arguments import ArgumentPath, Marks, is_marked
from qagent_mlflow.envs.replay.environment import ReplayEnvironment
from qagent_mlflow.envs.replay.written_calls import call_reader, command_marks
from qagent_mlflow.episode import SuiteKind
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import SAMPLE_FILE
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.manifest import LogCoverage
from qagent_mlflow.traffic.conversation import Conversation, Function, Thread
from qagent_mlflow.traffic.log import TrafficLog
from qagent_mlflow.traffic.sample import Sample, empty_sample, is_sample, read_sample
from qagent_mlflow.traffic.tool_files import read_tool_file

NAME = "qagent_replay"

logger = logging.getLogger(__name__)


class ConversationsGone(InputError):
    """The traffic no longer has all the conversations of an earlier run."""


class ReplaySuite(Suite):
    kind: SuiteKind = "replay"
    # Each conversation brings its own prompt and tools. This one has the doctor probe the tool parser.
    briefing = Briefing("", (PROBE_TOOL,))
    max_turns = 1
    max_tokens = 2048
    default_tasks = 500

    def __init__(self, options: AgentOptions, open_log: Callable[[str], TrafficLog]) -> None:
        """`open_log` scans a --traffic SOURCE, which may be in MLflow."""
        self.private = options.is_private
        # Both describe the conversations that `tasks` last returned.
        self.sample: Sample | None = None
        self.notes: list[str] = []
        self._options = options
        self._open_log = open_log
        self._marks = Marks(options.replay.exact_arguments, options.replay.free_text_arguments)
        self._suite_tools: dict[str, list[Function]] = {}

    @property
    def available_tasks(self) -> int | None:
        return self.sample.total if self.sample else None

    @property
    def log_coverage(self) -> LogCoverage | None:
        return self.sample.coverage if self.sample else None

    def describe(self) -> dict[str, str]:
        if not self._options.traffic:
            raise InputError(f"{NAME} replays your agent's logs. Name them with --traffic FILE.")
        marks = {"exact_arguments": self._marks.exact, "free_text_arguments": self._marks.free_text}
        return {name: ",".join(sorted(patterns)) for name, patterns in marks.items() if patterns}

    def tasks(self, seed: int, count: int) -> list[Task]:
        self.describe()
        is_new = self.sample is None and not self._options.traffic_sample
        self.sample = self._draw(seed, count)
        conversations = self.sample.conversations[:count]
        tasks = [self._task(conversation, self.sample.inferred_tools) for conversation in conversations]
        self.notes = [*self.sample.notes, *self._notes(conversations, tasks)]
        if is_new:
            for note in self.notes:
                logger.info("%s", note)
        return tasks

    def sample_again(self, hashes: Mapping[str, str], seed: int, count: int) -> Sample:
        """Find an earlier run's conversations in the traffic, and fill the sample up to `count`.

        `hashes` has each task's hash by its id. Raises InputError if the traffic has lost some.
        """
        source = self._options.traffic or ""
        if is_sample(user_path(source)):
            sample = self._draw(seed, count)
            found = [conversation for conversation in sample.conversations if conversation.id in hashes]
        else:
            sample = empty_sample(self._log, source, seed)
            found, exchanges = self._log.find(hashes)
            # Later calls may have changed the tools that are inferred for a log without schemas.
            if any(self._task(one, sample.inferred_tools).hash != hashes[one.id] for one in found):
                sample = sample.model_copy(
                    update={"inferred_tools": self._log.tools_inferred_from(exchanges)}
                )
        if gone := len(hashes) - len(found):
            raise ConversationsGone(
                f"{gone:,} of the {len(hashes):,} conversations that were replayed are no longer in "
                f"{source}. Pass --traffic with the log as it was, or with the {SAMPLE_FILE} of the first "
                "output folder."
            )
        others = [conversation for conversation in sample.conversations if conversation.id not in hashes]
        sample = sample.model_copy(update={"conversations": [*found, *others]})
        return sample if len(sample.conversations) >= count or others else sample.extended(self._log, count)

    def environment(self, task: Task) -> ReplayEnvironment:
        threads = [
            (Thread.model_validate(thread), thread["has_schemas"]) for thread in task.content["threads"]
        ]
        return ReplayEnvironment(threads, self._marks, self._options.call_tag, private=self.private)

    def _draw(self, seed: int, count: int) -> Sample:
        source, saved = self._options.traffic or "", self._options.traffic_sample
        sample = self.sample or (read_sample(saved) if saved and saved.exists() else None)
        if sample and (sample.source, sample.seed) != (source, seed):
            sample = None
        if sample and sample.holds(count):
            return sample
        if is_sample(user_path(source)):
            return read_sample(user_path(source)).reseeded(seed).model_copy(update={"source": source})
        return (sample or empty_sample(self._log, source, seed)).extended(self._log, count)

    @cached_property
    def _log(self) -> TrafficLog:
        return self._open_log(self._options.traffic or "")

    @cached_property
    def _given_tools(self) -> list[Function]:
        path = self._options.replay.tool_schemas
        return read_tool_file(user_path(path)) if path else []

    def _task(self, conversation: Conversation, inferred: list[Function]) -> Task:
        threads = []
        for thread in conversation.threads:
            tools = thread.tools
            if command_marks(thread):
                tools = []
            elif tools is None:
                tools = self._given_tools or self._tools_of_suite(thread.suite) or None
            content = _without_ids(thread).model_dump(mode="json", exclude_defaults=True, exclude={"suite"})
            threads.append(
                content | {"tools": inferred if tools is None else tools, "has_schemas": bool(tools)}
            )
        # Templates print the tools or the system prompt first, so equal ones share a cached prefix.
        group = content_hash(threads[0]["tools"])[:6] + content_hash(threads[0]["system"])[:6]
        return Task(conversation.id, "", {"threads": threads}, {PROMPT_GROUP: group})

    def _tools_of_suite(self, name: str | None) -> list[Function]:
        """qagent's own episodes do not store their tools, but their suite has them, if it can run here."""
        if name and name not in self._suite_tools:
            self._suite_tools[name] = []
            with suppress(InputError, KeyError):
                suite = build_suite(catalog()[name].target, AgentOptions())
                self._suite_tools[name] = [tool.schema["function"] for tool in suite.briefing.tools]
        return self._suite_tools.get(name or "", [])

    def _notes(self, conversations: Sequence[Conversation], tasks: Sequence[Task]) -> Iterator[str]:
        calls = []
        for thread in (thread for conversation in conversations for thread in conversation.threads):
            read_calls = call_reader(thread)
            replies = [thread.messages[position] for position in thread.decisions]
            calls += [reply.calls or read_calls(reply.content) for reply in replies]
        yield (
            f"The sample has {len(tasks):,} of them, with {len(calls):,} decisions, of which "
            f"{sum(map(bool, calls)):,} are tool calls."
        )
        if not any(calls):
            yield "No recorded reply calls a tool, so there is little to compare, and the gate cannot pass."
        if lacking := sum(map(_has_inferred_tools, tasks)):
            yield (
                f"{lacking:,} of them have no tool schemas, so the model is offered tools that were inferred "
                "from the recorded calls, without descriptions. There, bad_arguments cannot be checked, and "
                "enum values and defaults are unknown. Give the schemas with --tool-schemas FILE."
            )
        paths = {
            path
            for of_reply in calls
            for call in of_reply
            for path in _paths((call.name or "",), call.arguments)
        }
        for pattern in (*self._marks.exact, *self._marks.free_text):
            if not any(is_marked(path, [pattern]) for path in paths):
                yield f"The marked argument {pattern} is in no recorded call. Check its spelling."


def _has_inferred_tools(task: Task) -> bool:
    return any(thread["tools"] and not thread["has_schemas"] for thread in task.content["threads"])


def _without_ids(thread: Thread) -> Thread:
    """Drop what differs between two logs of one conversation, so that their tasks have one hash."""
    messages = []
    for message in thread.messages:
        calls = (
            call.model_copy(update={"id": None, "raw": call.raw if call.arguments is None else ""})
            for call in message.calls
        )
        messages.append(message.model_copy(update={"calls": tuple(calls)}))
    return thread.model_copy(update={"messages": tuple(messages)})


def _paths(path: ArgumentPath, value: Any) -> Iterator[ArgumentPath]:
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths((*path, key), item)
    elif isinstance(value, list):
        for item in value:
            yield from _paths(path, item)
