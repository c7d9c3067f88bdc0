"""Makes episodes of what either format's reader found."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.config.options import DEFAULT_MAX_ERRORS
from qagent_mlflow.envs.tau2.failure import explain_tau_failure
from qagent_mlflow.episode import UNKNOWN_TASK_HASH, Episode, Failure, Termination
from qagent_mlflow.importers.imported import LONGEST_FAULT
from qagent_mlflow.importers.keys import keys_in_fields, scrubbed
from qagent_mlflow.importers.shapes import plain_number
from qagent_mlflow.importers.tau.transcript import Step, to_message
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.json_rows import JsonRow
from qagent_mlflow.io.redact import redact

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ending:
    termination: Termination
    reward: float | None
    fault: str | None = None


def unscored(fault: str) -> Ending:
    return Ending(Termination.SETUP_FAULT, None, fault)


@dataclass(frozen=True)
class Checked:
    """What the file states about a task's goal, and about how far an attempt reached it."""

    domain: str | None
    # Each has a `name` and `arguments`.
    gold: Sequence[Mapping[str, Any]]
    state_is_right: bool | None
    untold: Sequence[str]


@dataclass(frozen=True)
class Attempt:
    """One play of one task, as the file has it."""

    row: JsonRow
    suite: str
    task_id: str
    task_hash: str
    trial: int | None
    steps: list[Step]
    ending: Ending
    seed: int = 0
    seconds: float | None = None
    # None if the file does not hold the task.
    checked: Checked | None = None


@dataclass(frozen=True)
class Setting:
    """What holds for all the attempts of a file."""

    path: Path
    rules: Sequence[Rule]
    max_errors: int = DEFAULT_MAX_ERRORS
    user_tools: Collection[str] = ()
    keys: Collection[str] = ()
    # The file's own settings, which become labels of its episodes.
    labels: Mapping[str, str] = field(default_factory=dict)


def suite_name(prefix: str, domain: str | None) -> str:
    # It becomes part of a metric's name.
    name = re.sub(r"[^a-z0-9]+", "_", (domain or "").lower())[:50].strip("_")
    return f"{prefix}_{name or 'unknown'}"


def task_hash(task: object) -> str:
    """Hash a task without its null fields, because each of tau's releases adds some."""
    return content_hash(_plain(task))


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    return [_plain(item) for item in value] if isinstance(value, list) else plain_number(value)


def to_episodes(attempts: Sequence[Attempt], setting: Setting) -> list[Episode]:
    episodes = [_episode(attempt, trial, setting) for attempt, trial in _numbered(attempts)]
    if unknown := {episode.task_id for episode in episodes if episode.task_hash == UNKNOWN_TASK_HASH}:
        logger.warning(
            "%s holds only the ids of %d tasks, so qagent cannot check that another run played the same "
            "tasks.",
            setting.path,
            len(unknown),
        )
    _warn_of_idle_rules(episodes, setting)
    return episodes


def _numbered(attempts: Sequence[Attempt]) -> Iterator[tuple[Attempt, int]]:
    """Give each attempt a trial number.

    Joined runs repeat numbers, so copies are dropped and others renumbered.
    """
    stated: dict[tuple[str, str], set[int | None]] = defaultdict(set)
    for attempt in attempts:
        stated[attempt.suite, attempt.task_id].add(attempt.trial)
    seen: dict[tuple[str, str, int], list[object]] = defaultdict(list)
    copies, repeats = [], []
    for attempt in attempts:
        task, trial = (attempt.suite, attempt.task_id), attempt.trial
        if trial is not None:
            earlier = seen[*task, trial]
            if attempt.row.value in earlier:
                copies.append(attempt.row.where)
                continue
            if earlier:
                repeats.append(attempt.row.where)
                trial = None
            earlier.append(attempt.row.value)
        if trial is None:
            trial = next(number for number in count() if number not in stated[task])
            stated[task].add(trial)
        yield attempt, trial
    if copies:
        logger.warning(
            "%s is a copy of an earlier episode. Every such copy was left out (%d in all).",
            copies[0],
            len(copies),
        )
    if repeats:
        logger.warning(
            "%s repeats a task and trial. Every such episode was kept as a further trial (%d in all).",
            repeats[0],
            len(repeats),
        )


def _episode(attempt: Attempt, trial: int, setting: Setting) -> Episode:
    agent = [step.turn for step in attempt.steps if step.turn.role == "assistant"]
    messages = [to_message(step, setting.user_tools, setting.rules) for step in attempt.steps]
    # tau takes a reward this close to 1 for a success.
    reward = 1 if (attempt.ending.reward or 0) >= 1 - 1e-6 else attempt.ending.reward
    failure = _failure(attempt.checked, messages) if attempt.checked and reward not in (None, 1) else None
    texts = {
        "task_id": attempt.task_id,
        "messages": messages,
        "labels": dict(setting.labels),
        "failure": failure and failure.model_dump(mode="json"),
        "fault": attempt.ending.fault and redact(attempt.ending.fault),
    }
    fields = scrubbed(texts, {*setting.keys, *keys_in_fields(attempt.row.value.get("info"))})
    return Episode(
        suite=attempt.suite,
        kind="tools",
        task_id=fields["task_id"],
        task_hash=attempt.task_hash,
        trial=trial,
        seed=attempt.seed,
        max_errors=setting.max_errors,
        messages=fields["messages"],
        termination=attempt.ending.termination,
        reward=reward,
        failure=fields["failure"],
        labels=fields["labels"],
        fault=fields["fault"] and fields["fault"][:LONGEST_FAULT],
        prompt_tokens=sum(turn.prompt_tokens or 0 for turn in agent),
        completion_tokens=sum(turn.completion_tokens or 0 for turn in agent),
        seconds=attempt.seconds,
    )


def _failure(checked: Checked, messages: Sequence[Mapping[str, Any]]) -> Failure | None:
    succeeded = [
        call
        for message in messages
        for call in message["calls"]
        if call["result"] is not None and not call["error"] and isinstance(call["arguments"], dict)
    ]
    return explain_tau_failure(
        checked.domain, checked.gold, succeeded, state_is_right=checked.state_is_right, untold=checked.untold
    )


def _warn_of_idle_rules(episodes: Sequence[Episode], setting: Setting) -> None:
    calls = [call for episode in episodes for call in episode.calls]
    for rule in setting.rules:
        matched = [call for call in calls if call.result and rule.pattern.search(call.result)]
        if matched and not any(call.error for call in matched):
            logger.warning(
                "The error rule for '%s' matches only results that %s does not report as errors. "
                "To count them, give it `any_result: true`.",
                rule.pattern.pattern.replace(r"\s+", " "),
                setting.path,
            )
