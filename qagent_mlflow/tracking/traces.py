"""Episodes as MLflow traces, logged after the fact."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import mlflow
from mlflow.entities import AssessmentSource, LiveSpan, SpanType
from mlflow.tracing.constant import SpanAttributeKey, TraceMetadataKey

from qagent_mlflow.analysis.privacy import shareable
from qagent_mlflow.episode import Episode, Message
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.tracking.calls import store_call

_EPISODE_TAG = "qagent.episode"
_SOURCE = AssessmentSource("CODE", "qagent")
_SECOND = 10**9
# Tools are not timed. This keeps the spans in order.
_INSTANT = 10**6
# Each flush waits for a second, and MLflow's queue drops what exceeds 1,000 items.
_SPANS_AT_ONCE = 500


@dataclass(frozen=True)
class Traced:
    """An episode to log, and what to show beside it."""

    episode: Episode
    # MLflow's views show the mean of each over a run's traces.
    feedback: Mapping[str, float] = field(default_factory=dict)
    # These join the task's id in the trace's inputs, which the list of traces shows and searches.
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def tag(self) -> str:
        return content_hash([*self.episode.key, *self.labels.values()])[:16]


@store_call
def log_traces(run_id: str, wanted: Sequence[Traced], cap: int) -> None:
    """Log episodes as traces. Traces that the run already has are skipped, and count toward the cap."""
    experiment = mlflow.get_run(run_id).info.experiment_id
    known = mlflow.search_traces(
        locations=[experiment], run_id=run_id, return_type="list", include_spans=False
    )
    logged = {trace.info.tags.get(_EPISODE_TAG) for trace in known}
    missing = [each for each in wanted if each.tag not in logged]
    for batch in _batches(missing[: max(cap - len(known), 0)]):
        traces = {_trace(each, run_id, experiment): each for each in batch}
        # Feedback needs its trace in the store.
        mlflow.flush_trace_async_logging()
        for trace_id, each in traces.items():
            for name, value in each.feedback.items():
                # MLflow refuses a dot in the name.
                mlflow.log_feedback(
                    trace_id=trace_id, name=name.replace(".", "_"), value=value, source=_SOURCE
                )


def _batches(wanted: Iterable[Traced]) -> Iterator[list[Traced]]:
    batch: list[Traced] = []
    spans = 0
    for each in wanted:
        size = 1 + sum(1 + len(message.calls) for message in each.episode.messages)
        if batch and spans + size > _SPANS_AT_ONCE:
            yield batch
            batch, spans = [], 0
        batch.append(each)
        spans += size
    if batch:
        yield batch


def _trace(traced: Traced, run_id: str, experiment: str) -> str:
    episode = shareable(traced.episode)
    now = int((episode.started_at or time.time()) * _SECOND)
    root = mlflow.start_span_no_context(
        episode.suite,
        SpanType.AGENT,
        # MLflow pairs the traces of two runs by these, so they hold nothing that a model can change.
        inputs={"task": episode.task_id, "trial": episode.trial, "suite": episode.suite, **traced.labels},
        tags={_EPISODE_TAG: traced.tag},
        metadata={TraceMetadataKey.SOURCE_RUN: run_id},
        experiment_id=experiment,
        start_time_ns=now,
    )
    unseen: list[dict[str, str]] = []
    for message in episode.messages:
        if message.role == "assistant":
            now = _reply(root, message, unseen, now)
            unseen = []
        else:
            unseen.append({"role": message.role, "content": message.content})
        for call in message.calls:
            span = mlflow.start_span_no_context(
                (call.name or "unreadable call")[:100],
                SpanType.TOOL,
                root,
                inputs=call.raw if call.arguments is None else call.arguments,
                attributes={"caller": message.role} | ({"error_channel": call.error} if call.error else {}),
                start_time_ns=now,
            )
            span.end(call.result, status="ERROR" if call.error else "OK", end_time_ns=(now := now + _INSTANT))
            if message.role == "assistant":
                unseen.append({"role": "tool", "content": call.result or ""})
    outcome = {
        "solved": episode.success,
        "failed_calls": episode.errors.total(),
        "ended": episode.termination,
    }
    root.end(outcome | ({"verdict": episode.verdict} if episode.verdict else {}), end_time_ns=now + _INSTANT)
    return str(root.trace_id)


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
    now += max(int((message.seconds or 0) * _SECOND), _INSTANT)
    output = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    span.end(output, {SpanAttributeKey.CHAT_USAGE: usage}, end_time_ns=now)
    return now
