"""What analysis needs from an episode, without its transcript, so that two large runs fit in memory."""

import hashlib
import json
import math
import re
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import TypeVar, cast

from qagent_mlflow.analysis.errors import SignatureKey, calls_of, signatures_of
from qagent_mlflow.analysis.measures.lookup import (
    MOST_GROUPS,
    groups_in,
    is_sparse,
    measures,
    split_name,
    tools_in,
)
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.measures.tally import Tally, share
from qagent_mlflow.analysis.privacy import without_text
from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.episode import LISTED_TASKS, TASK_KIND, Channel, Episode, SuiteKind, Termination, Verdict

_LONGEST_GROUP_NAME = 50


T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True, slots=True)
class ReplyCounts:
    """How many of an episode's replies are of each sort that limits what a verdict covers."""

    with_text: int
    streamed: int
    reworded_arguments: int
    changed_commands: int
    # The name of a request's field, once for each reply in which it was so.
    ignored_fields: tuple[str, ...]
    refused_fields: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class EpisodeFacts:
    """The fields that are also an Episode's have the same meaning here."""

    # The episode's position in its run, by which a report reads its transcript.
    index: int
    suite: str
    kind: SuiteKind
    task_id: str
    task_hash: str
    trial: int
    max_errors: int
    termination: Termination
    verdict: Verdict | None
    scored: bool
    success: bool
    fault: str | None
    private: bool
    labels: Mapping[str, str]
    completion_tokens: int
    started_at: float | None
    seconds: float | None
    # The position of each measure in `values`. Episodes with the same measures share it. Empty if unscored.
    columns: Mapping[str, int]
    values: Sequence[float]
    # The same if every shell command that it changed were as good as the recorded one. Usually `values`
    # itself.
    best_values: Sequence[float]
    replies: ReplyCounts
    has_text_flaw: bool
    # How many calls each side made, by their error.
    calls: tuple[tuple[tuple[str, Channel | None], int], ...]
    signatures: tuple[SignatureKey, ...]
    # For each of the agent's calls straight after a failed one, whether it worked.
    recoveries: tuple[bool, ...]
    # The failed calls in each of the agent's replies, and the seconds that those replies took.
    errors_by_turn: Sequence[int]
    reply_seconds: Sequence[float]
    system_prompt_hash: bytes
    # Of all that the agent wrote, without ids and timings. None if it wrote nothing.
    replies_hash: bytes | None

    @property
    def key(self) -> tuple[str, str, int]:
        return self.suite, self.task_id, self.trial

    @property
    def task_kind(self) -> str | None:
        return group_name(self.labels.get(TASK_KIND))

    def __getitem__(self, measure: str) -> float:
        return self.value(measure)

    def value(self, measure: str, *, at_best: bool = False) -> float:
        if measure not in self.columns and is_sparse(measure):
            return math.nan
        return (self.best_values if at_best else self.values)[self.columns[measure]]


def facts_of(episode: Episode, index: int = 0) -> EpisodeFacts:
    is_solved_or_failed = KINDS[episode.kind].is_solved_or_failed
    if episode.private or not is_solved_or_failed:
        # No error signature can then quote the traffic, and MLflow's copy of a run gives the same figures.
        episode = without_text(episode)
    tally = Tally(episode)
    named_values = measures(tally) if episode.scored else {}
    counts = _reply_counts(tally)
    best_values = values = array("d", named_values.values())
    if episode.scored and counts.changed_commands:
        best_values = array("d", measures(Tally(_with_commands_agreed(episode))).values())
    replies = [message for message in episode.messages if message.role == "assistant"]
    prompts = (
        message for message in episode.messages if message.role == "system" and not message.refused_fields
    )
    system = next((prompt.content for prompt in prompts), "")
    written = [
        [reply.content, reply.reasoning, [[call.name, call.arguments] for call in reply.calls if call.name]]
        for reply in replies
    ]
    calls = Counter((message.role, call.error) for message in episode.messages for call in message.calls)
    return EpisodeFacts(
        index=index,
        suite=episode.suite,
        kind=episode.kind,
        task_id=episode.task_id,
        task_hash=episode.task_hash,
        trial=episode.trial,
        max_errors=episode.max_errors,
        termination=episode.termination,
        verdict=episode.verdict,
        scored=episode.scored,
        success=episode.success,
        fault=episode.fault,
        private=episode.private,
        labels=_shared_labels(tuple(episode.labels.items())),
        completion_tokens=episode.completion_tokens,
        started_at=episode.started_at,
        seconds=episode.seconds,
        columns=_columns(tuple(named_values)),
        values=values,
        best_values=best_values,
        replies=_shared(counts),
        has_text_flaw=any(check.flaws for check in tally.checks or ()),
        calls=_shared(tuple(calls.items())),
        signatures=_shared(tuple(signatures_of(episode))),
        recoveries=_recoveries(episode) if is_solved_or_failed else (),
        errors_by_turn=array("I", (sum(bool(call.error) for call in reply.calls) for reply in replies)),
        reply_seconds=array("d", (reply.seconds for reply in replies if reply.seconds is not None)),
        system_prompt_hash=_digest(system),
        replies_hash=_digest(written) if any(map(any, written)) else None,
    )


def _reply_counts(tally: Tally) -> ReplyCounts:
    if tally.checks is None:
        with_text = sum(decision.is_prose_answer for decision in tally.decisions)
    else:
        with_text = sum(check.has_text for check in tally.checks)
    return ReplyCounts(
        with_text=with_text,
        streamed=sum(reply.streamed for reply in tally.replies),
        reworded_arguments=sum(decision.reworded for decision in tally.decisions),
        changed_commands=sum(decision.only_commands_changed for decision in tally.decisions),
        ignored_fields=tuple(name for reply in tally.replies for name in reply.ignored_fields),
        refused_fields=tuple(name for message in tally.episode.messages for name in message.refused_fields),
    )


def _with_commands_agreed(episode: Episode) -> Episode:
    messages = []
    for message in episode.messages:
        if message.replayed and message.replayed.only_commands_changed:
            agreed = message.replayed.model_copy(update={"agrees": True, "same_arguments": True})
            message = message.model_copy(update={"replayed": agreed})
        messages.append(message)
    reward = share(message.replayed.agrees for message in messages if message.replayed)
    return episode.model_copy(update={"messages": tuple(messages), "reward": reward})


def _shared(value: T) -> T:
    """Return an equal value that an earlier episode has, if any. Most episodes repeat a few of them."""
    return cast(T, _first_seen(value))


@lru_cache(maxsize=4096)
def _first_seen(value: Hashable) -> Hashable:
    return value


@lru_cache(maxsize=4096)
def _shared_labels(labels: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return dict(labels)


def shared_measures(episodes: Iterable[EpisodeFacts]) -> list[str]:
    """Return the measures that every scored episode of one run has. The others are unknown for the run."""
    scored = [episode for episode in episodes if episode.scored]
    layouts = list({id(episode.columns): episode.columns for episode in scored}.values())
    names = []
    for name in layouts[0] if layouts else ():
        is_recorded = all(name in layout for layout in layouts)
        if is_recorded and not is_sparse(name) and not all(math.isnan(episode[name]) for episode in scored):
            names.append(name)
    # A source that does not count tokens gives zero for every episode. One that does gives it for a few.
    answered = [episode for episode in scored if "turns" in names and episode["turns"]]
    if 2 * sum(episode.completion_tokens > 0 for episode in answered) < len(answered):
        names.remove("output_tokens")
    return names + _sparse_measures(scored)


def _sparse_measures(episodes: Sequence[EpisodeFacts]) -> list[str]:
    """Return the scores, and the measures of the groups that the most episodes have."""
    sparse = {id(episode.columns): episode.columns for episode in episodes}
    names_by_layout = {layout: list(filter(is_sparse, columns)) for layout, columns in sparse.items()}
    counts = Counter[str]()
    for episode in episodes:
        counts.update(name for name in names_by_layout[id(episode.columns)] if not math.isnan(episode[name]))
    ranked = sorted(counts, key=lambda name: (-counts[name], tools_in([name])))
    kept = {grouping: groups_in(ranked, grouping)[:MOST_GROUPS] for grouping in Grouping}
    return [name for name in ranked if not (found := split_name(name)) or found.group in kept[found.grouping]]


def listed_tasks(episodes: Iterable[EpisodeFacts]) -> int:
    """Return how many tasks of a suite an imported file lists, or 0 if it does not say."""
    stated = {episode.labels.get(LISTED_TASKS, "") for episode in episodes}
    return max((int(count) for count in stated if count.isdecimal()), default=0)


def group_name(label: str | None) -> str | None:
    """Return a task's kind or difficulty in a form that can be part of a metric's name."""
    return re.sub(r"[^\w-]+", "_", (label or "").strip().lower())[:_LONGEST_GROUP_NAME] or None


def _recoveries(episode: Episode) -> tuple[bool, ...]:
    return tuple(not then.error for call, then in pairwise(calls_of(episode)) if call.error)


@cache
def _columns(names: tuple[str, ...]) -> Mapping[str, int]:
    return {name: column for column, name in enumerate(names)}


def _digest(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=12).digest()
