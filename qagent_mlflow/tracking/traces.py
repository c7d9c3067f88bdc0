"""Episodes as MLflow traces, logged after the fact."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import mlflow
from mlflow.entities import AssessmentSource, LiveSpan, SpanType
from mlflow.tracing.constant import SpanAttributeKey, TraceMetadataKey
from mlflow.tracing.provider import with_active_span

from qagent_mlflow.analysis.privacy import shareable
from qagent_mlflow.analysis.trace_selection import Key
from qagent_mlflow.episode import Channel, Episode, Message, ToolCall
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.tracking.calls import store_call

_EPISODE_TAG, _RUN_TAG, _CAUSE_TAG = "qagent.episode", "qagent.run", "qagent.cause"
_SOURCE = AssessmentSource("CODE", "qagent")
_SECOND = 10**9
# What was not timed has no duration. This gap, in nanoseconds, keeps such spans in order.
_GAP = 1000
# Each flush waits for a second, and MLflow's queue drops what exceeds 1,000 items.
_SPANS_AT_ONCE = 500
_LONGEST_PREVIEW = 1000


@dataclass(frozen=True)
class Traced:
    """An episode to log, and what to show beside it."""

    episode: Episode
    run_name: str
    # A sentence that names the run, and says why the episode failed.
    outcome: str
    # A few words by which traces can be filtered. None if nothing went wrong.
    cause: str | None
    # For one of a pair of differing episodes: how they differ. Such a trace has no feedback, and so it
    # changes no average.
    change: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {"run": self.run_name, "change": self.change} if self.change else {}

    @property
    def tag(self) -> str:
        return _tag([*self.episode.key, *self.labels.values()])


@store_call
def traced_episodes(run_ids: Sequence[str], keys: Iterable[Key]) -> set[Key]:
    """Return those of the episodes of which any of the runs has a trace."""
    logged = set[str | None]().union(*map(_logged_tags, run_ids))
    return {key for key in keys if _tag(key) in logged}


@store_call
def log_traces(run_id: str, wanted: Sequence[Traced]) -> None:
    """Log episodes as traces, except those that the run has already."""
    experiment, logged = mlflow.get_run(run_id).info.experiment_id, _logged_tags(run_id)
    for batch in _batches(traced for traced in wanted if traced.tag not in logged):
        traces = {_trace(traced, run_id, experiment): traced for traced in batch}
        # Feedback needs its trace in the store.
        mlflow.flush_trace_async_logging()
        for trace_id, traced in traces.items():
            if not traced.change:
                reward = traced.episode.reward or 0
                mlflow.log_feedback(
                    trace_id=trace_id, name="reward", value=reward, rationale=traced.outcome, source=_SOURCE
                )


def _tag(parts: Sequence[object]) -> str:
    return content_hash(list(parts))[:16]


def _logged_tags(run_id: str) -> set[str | None]:
    experiment = mlflow.get_run(run_id).info.experiment_id
    known = mlflow.search_traces(
        locations=[experiment], run_id=run_id, return_type="list", include_spans=False
    )
    return {trace.info.tags.get(_EPISODE_TAG) for trace in known}


def _batches(wanted: Iterable[Traced]) -> Iterator[list[Traced]]:
    batch: list[Traced] = []
    spans = 0
    for traced in wanted:
        size = 1 + sum(1 + len(message.calls) for message in traced.episode.messages)
        if batch and spans + size > _SPANS_AT_ONCE:
            yield batch
            batch, spans = [], 0
        batch.append(traced)
        spans += size
    if batch:
        yield batch


def _trace(traced: Traced, run_id: str, experiment: str) -> str:
    episode = shareable(traced.episode)
    now = int((episode.started_at or time.time()) * _SECOND)
    root = mlflow.start_span_no_context(
        f"{traced.run_name} on {episode.task_id}",
        SpanType.AGENT,
        # MLflow pairs the traces of two runs by these, so they hold nothing that differs between runs.
        inputs={"task": episode.task_id, **traced.labels, "trial": episode.trial, "suite": episode.suite},
        tags={_EPISODE_TAG: traced.tag, _RUN_TAG: traced.run_name, _CAUSE_TAG: traced.cause or "none"},
        metadata={TraceMetadataKey.SOURCE_RUN: run_id},
        experiment_id=experiment,
        start_time_ns=now,
    )
    unseen: list[dict[str, str]] = []
    for message in episode.messages:
        if message.role == "assistant":
            now = _reply(root, message, unseen, now + _GAP)
            unseen = []
        else:
            unseen.append({"role": message.role, "content": message.content})
        for call in message.calls:
            now += _GAP
            span = mlflow.start_span_no_context(
                _call_name(call),
                SpanType.TOOL,
                root,
                inputs=call.raw if call.arguments is None else call.arguments,
                attributes={"caller": message.role} | ({"error_channel": call.error} if call.error else {}),
                start_time_ns=now,
            )
            span.end(call.result, status="ERROR" if call.error else "OK", end_time_ns=now)
            if message.role == "assistant":
                unseen.append({"role": "tool", "content": call.result or ""})
    _end(root, traced, now + _GAP)
    return str(root.trace_id)


def _call_name(call: ToolCall) -> str:
    if call.name:
        return call.name[:100]
    if call.error is Channel.MALFORMED_CALL:
        return "malformed call"
    # A private episode keeps only those names that are known to be a tool's.
    return "call to an unknown tool" if call.error is Channel.UNKNOWN_TOOL else "call (name withheld)"


def _end(root: LiveSpan, traced: Traced, now: int) -> None:
    episode = traced.episode
    # The lists of traces show this in place of the start of the outputs. The inputs get no such preview,
    # since the store sometimes keeps its own, and the trace would then lose its partner.
    with with_active_span(root):
        mlflow.update_current_trace(response_preview=traced.outcome[:_LONGEST_PREVIEW])
    outputs = {
        "outcome": traced.outcome,
        "solved": episode.success,
        "failed_calls": episode.errors.total(),
        "ended": episode.termination,
    }
    if episode.verdict:
        outputs["verdict"] = episode.verdict
    root.end(outputs, status="OK" if episode.success else "ERROR", end_time_ns=now)


def _reply(root: LiveSpan, message: Message, unseen: list[dict[str, str]], now: int) -> int:
    """Add a reply's span.

    Its input is only what is new, or the trace would grow with the square of the turns.
    """
    span = mlflow.start_span_no_context(
        "model", SpanType.CHAT_MODEL, root, {"messages": unseen}, start_time_ns=now
    )
    read, written = message.prompt_tokens or 0, message.completion_tokens or 0
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    text = "\n".join(filter(None, [message.content, *(call.raw for call in message.calls if call.id)]))
    now += int((message.seconds or 0) * _SECOND)
    output = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    span.end(output, {SpanAttributeKey.CHAT_USAGE: usage}, end_time_ns=now)
    return now
