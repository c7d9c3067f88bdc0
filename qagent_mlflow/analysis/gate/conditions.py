"""The conditions that two runs must meet before their figures can pass the gate.

Each class is an unmet one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qagent_mlflow.analysis.confounds import Confound, OtherRules, confounds
from qagent_mlflow.analysis.facts import EpisodeFacts, listed_tasks
from qagent_mlflow.analysis.gate.checks import rules_for
from qagent_mlflow.analysis.gate.early_stop import Stop
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import Check, Condition, GateVerdict
from qagent_mlflow.analysis.gate.slack import has_measure
from qagent_mlflow.analysis.manifest_diff import Aspect, changes_between
from qagent_mlflow.analysis.measures.lookup import measure_named, tools_in
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.pairing import Pairing
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.episode import RESULTS_HASH, RESULTS_ID, Channel, Termination
from qagent_mlflow.manifest import LogCoverage, ServerChanges
from qagent_mlflow.role import Role

_INVALID = (Channel.MALFORMED_CALL, Channel.UNKNOWN_TOOL, Channel.WRONG_SIDE_TOOL, Channel.BAD_ARGUMENTS)
_CUT_SHORT = (Termination.CUT_OFF, Termination.CONTEXT_OVERFLOW, Termination.TIMEOUT)
_MOST_SKIPPED = 0.5


@dataclass(frozen=True)
class StoppedAsFailing(Condition):
    verdict: ClassVar[GateVerdict] = GateVerdict.FAIL
    stop: Stop


@dataclass(frozen=True)
class Unfinished(Condition):
    run: str
    played: int
    planned: int


@dataclass(frozen=True)
class TasksNotPlayed(Condition):
    """A run ends before the sequential test has a verdict or has reached its cap."""

    run: str
    side: Role
    tasks: int


@dataclass(frozen=True)
class ServerChangedTest(Condition):
    run: str
    changes: ServerChanges


@dataclass(frozen=True)
class RunsDiffer(Condition):
    # None for the rules of play, which no policy can allow.
    aspect: Aspect | None
    confounds: tuple[Confound, ...]


@dataclass(frozen=True)
class SuiteNotShared(Condition):
    pass


@dataclass(frozen=True)
class TasksDiffer(Condition):
    only_baseline: int
    only_candidate: int
    changed: int


@dataclass(frozen=True)
class ListedTasksMissing(Condition):
    run: str
    played: int
    listed: int


@dataclass(frozen=True)
class IdenticalReplies(Condition):
    episodes: int


@dataclass(frozen=True)
class SameResults(Condition):
    """Both runs were imported from one run of the tests."""


@dataclass(frozen=True)
class IdenticalFiles(Condition):
    """The candidate's files of results equal the baseline's byte for byte, so they may be copies."""


@dataclass(frozen=True)
class RefusesRequests(Condition):
    # The fields that the candidate refused in this many episodes, in which the baseline accepted them.
    fields: tuple[str, ...]
    episodes: int


@dataclass(frozen=True)
class CommandsChanged(Condition):
    decisions: int


@dataclass(frozen=True)
class MostOfLogSkipped(Condition):
    skipped: int
    total: int


@dataclass(frozen=True)
class BaselineSolvesNothing(Condition):
    pass


@dataclass(frozen=True)
class BaselineRefuses(Condition):
    fields: tuple[str, ...]
    share: float


@dataclass(frozen=True)
class TooFewTasks(Condition):
    scenarios: int
    tasks: int
    least: int


@dataclass(frozen=True)
class TooManyUnscored(Condition):
    side: Role
    share: float
    most: float


@dataclass(frozen=True)
class NoCallsCompared(Condition):
    pass


@dataclass(frozen=True)
class NoBound(Condition):
    pass


@dataclass(frozen=True)
class BaselineCutOff(Condition):
    share: float


@dataclass(frozen=True)
class BaselineMakesNoCall(Condition):
    pass


@dataclass(frozen=True)
class FailsWithoutTuningTasks(Condition):
    tasks: int


def check_runs(baseline: Run, candidate: Run, policy: Policy) -> Iterator[Condition]:
    for run in (baseline, candidate):
        manifest = run.manifest
        # A baseline that is being extended still has the tasks that it had.
        is_extended = manifest and manifest.orders and run is baseline
        if manifest and run.is_unfinished and not is_extended:
            yield Unfinished(run.name, len(run.episodes), manifest.planned)
        if run.server_changes.changed_the_test:
            yield ServerChangedTest(run.name, run.server_changes)
    for name, suite in candidate.manifest.suites.items() if candidate.manifest else ():
        log = suite.log or LogCoverage(calls=0, skipped_calls=0)
        # The calls in a record whose reply was not logged are unknown, so replies count too.
        for skipped, total in ((log.skipped_calls, log.calls), (log.skipped_replies, log.replies)):
            if skipped > _MOST_SKIPPED * total:
                yield MostOfLogSkipped(skipped, total, suite=name)
                break
    yield from check_confounds(confounds(baseline, candidate), policy)


def check_confounds(found: Sequence[Confound], policy: Policy) -> Iterator[RunsDiffer]:
    if other_rules := tuple(confound for confound in found if isinstance(confound, OtherRules)):
        yield RunsDiffer(None, other_rules)
    for aspect in Aspect:
        in_aspect = tuple(confound for confound in found if confound.aspect is aspect)
        if in_aspect and aspect not in policy.allowed:
            yield RunsDiffer(aspect, in_aspect)


def check_tasks(suite: str, pairing: Pairing, policy: Policy) -> Iterator[Condition]:
    counts = len(pairing.only_baseline), len(pairing.only_candidate), len(pairing.changed)
    if not pairing.shared:
        yield SuiteNotShared(suite=suite)
    elif any(counts) and Aspect.TASKS not in policy.allowed:
        yield TasksDiffer(*counts, suite=suite)


def check_listed_tasks(
    suite: str, name: str, episodes: Sequence[EpisodeFacts], policy: Policy
) -> Iterator[Condition]:
    """Check that an imported run played the tasks that its file lists, since the rest may be harder."""
    played, listed = len({episode.task_id for episode in episodes}), listed_tasks(episodes)
    if listed - played > policy.settings.max_unscored * listed and Aspect.TASKS not in policy.allowed:
        yield ListedTasksMissing(name, played, listed, suite=suite)


def check_not_identical(baseline: Run, candidate: Run, policy: Policy) -> Iterator[Condition]:
    """Check that the candidate is not the baseline itself under another name, which could only pass."""
    if _label_values(baseline, RESULTS_ID) & _label_values(candidate, RESULTS_ID):
        yield SameResults()
        return
    if (
        policy.settings.allow_identical
        or candidate.role is Role.CONTROL
        or _known_to_differ(baseline, candidate)
    ):
        return
    files = _label_values(candidate, RESULTS_HASH)
    if files and files <= _label_values(baseline, RESULTS_HASH):
        yield IdenticalFiles()
    replies = {episode.key: episode.replies_hash for episode in baseline.facts if episode.scored}
    shared = [episode for episode in candidate.facts if episode.scored and episode.key in replies]
    has_replies = any(episode.replies_hash for episode in shared)
    if has_replies and all(episode.replies_hash == replies[episode.key] for episode in shared):
        yield IdenticalReplies(len(shared))


def _label_values(run: Run, label: str) -> set[str]:
    return {episode.labels[label] for episode in run.facts if label in episode.labels}


def _known_to_differ(baseline: Run, candidate: Run) -> bool:
    """Return whether qagent itself ran two different stacks. What an endpoint serves is only a claim."""
    first, second = baseline.manifest, candidate.manifest
    if not (first and second) or first.engine.is_endpoint or second.engine.is_endpoint:
        return False
    if first.weights.spec.load_type != second.weights.spec.load_type:
        return True
    keys = (change.key for change in changes_between(first, second))
    return any(key.startswith(("engine.", "weights.checkpoint_hash")) for key in keys)


def check_evidence_size(paired: Paired, policy: Policy) -> Iterator[Condition]:
    suite, settings = paired.suite, policy.settings
    if paired.scenarios < settings.min_tasks:
        yield TooFewTasks(paired.scenarios, paired.tasks, settings.min_tasks, suite=suite)
    for side, table in ((Role.BASELINE, paired.baseline), (Role.CANDIDATE, paired.candidate)):
        share = float(np.isnan(table["success"]).mean())
        if share > settings.max_unscored:
            yield TooManyUnscored(side, share, settings.max_unscored, suite=suite)
    required = paired.traits.required_measures
    if required and not any(has_measure(paired, measure) for measure in required):
        yield NoCallsCompared(suite=suite)
    if not any(rule.blocking and rule.is_bound for rule in rules_for(paired, policy)):
        yield NoBound(suite=suite)


def check_refusals(paired: Paired) -> Iterator[Condition]:
    """Check that the candidate takes every request that the baseline does.

    In production, a refusal is an outage.
    """
    fields, episodes = set[str](), 0
    for baselines, candidates in zip(
        paired.baseline_episodes.by_task, paired.candidate_episodes.by_task, strict=True
    ):
        if not any(episode.scored for episode in baselines):
            continue
        also_refused = {name for episode in baselines for name in episode.replies.refused_fields}
        for episode in candidates:
            if refused := set(episode.replies.refused_fields) - also_refused:
                fields |= refused
                episodes += 1
    if episodes:
        yield RefusesRequests(tuple(sorted(fields)), episodes, suite=paired.suite)


def check_commands(paired: Paired, checks: Sequence[Check]) -> Iterator[Condition]:
    """Check that no verdict hangs on changed shell commands, which more conversations would not decide."""
    if not (at_best := paired.candidate_at_best):
        return
    for check in checks:
        if check.suite == paired.suite and check.verdict is GateVerdict.INCONCLUSIVE and check.beyond_margin:
            within = measure_named(check.rule.measure).within
            measure = within.measure if within else check.rule.measure
            if check.blocking and np.nansum(at_best[measure]) != np.nansum(paired.candidate[measure]):
                changed = sum(
                    episode.replies.changed_commands for episode in paired.candidate_episodes.scored
                )
                yield CommandsChanged(changed, suite=paired.suite)
                return


def check_baseline(suite: str, episodes: Sequence[EpisodeFacts], policy: Policy) -> Iterator[Condition]:
    """Check that the baseline works, because any candidate can match a broken one."""
    scored = [episode for episode in episodes if episode.scored]
    if not scored:
        return
    traits = KINDS[scored[0].kind]
    if traits.needs_a_solve and not any(episode["success"] for episode in scored):
        yield BaselineSolvesNothing(suite=suite)
    if not traits.has_transcripts:
        return
    cut = sum(_share_ended_by(scored, reason) for reason in _CUT_SHORT)
    if cut > policy.settings.max_baseline_cut_off:
        yield BaselineCutOff(cut, suite=suite)
    refused = _share_ended_by(scored, Termination.REFUSED)
    if refused > policy.settings.max_baseline_cut_off:
        fields = {name for episode in scored for name in episode.replies.refused_fields}
        yield BaselineRefuses(tuple(sorted(fields)), refused, suite=suite)
    # A call that worked has None.
    errors = [error for episode in scored for (role, error), _ in episode.calls if role == "assistant"]
    # A log may have answers in JSON, and no calls.
    expects_calls = traits.needs_calls and (traits.is_solved_or_failed or _has_recorded_calls(scored))
    if (errors or expects_calls) and all(error in _INVALID for error in errors):
        yield BaselineMakesNoCall(suite=suite)


def _share_ended_by(episodes: Sequence[EpisodeFacts], reason: Termination) -> float:
    measure = f"termination/{reason}"
    return sum(episode[measure] for episode in episodes if measure in episode.columns) / len(episodes)


def _has_recorded_calls(episodes: Sequence[EpisodeFacts]) -> bool:
    return any(tools_in(episode.columns) for episode in episodes)
