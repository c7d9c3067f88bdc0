"""Finds what a reader must know before trusting one run's metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qagent_mlflow.analysis.errors import Signature
from qagent_mlflow.analysis.facts import EpisodeFacts, listed_tasks
from qagent_mlflow.analysis.manifest_diff import engine_changes
from qagent_mlflow.analysis.notes import Note
from qagent_mlflow.analysis.pairing import by_suite
from qagent_mlflow.analysis.parser_debris import DEBRIS
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.summary import SuiteSummary, Summary
from qagent_mlflow.analysis.unscored import MOST_CAUSES, unscored_causes
from qagent_mlflow.episode import Channel, Termination
from qagent_mlflow.manifest import Manifest, ServerChanges, Weights

_OFTEN = 0.1
_NEARLY_ALL = 0.9
_MANY_CALLS = 10
_MOST_UNCLASSIFIED = 3
_LIMITS = (Termination.CUT_OFF, Termination.CONTEXT_OVERFLOW)
# These change the arithmetic, and not how calls are asked for and read.
_NOT_ABOUT_PARSING = {
    "engine.settings.attention_backend",
    "engine.device",
    "engine.compute_dtype",
    "engine.kv_cache_dtype",
    "engine.settings.activation_dtype",
}


@dataclass(frozen=True)
class Incomplete(Note):
    played: int
    planned: int
    # The manifest's reason, if the run was stopped on purpose.
    stopped_early: str | None


@dataclass(frozen=True)
class Reused(Note):
    """An earlier command played some of the episodes, between these two Unix times."""

    reused: int
    episodes: int
    first: float
    last: float


@dataclass(frozen=True)
class Resumed(Note):
    """An endpoint played the run in more than one sitting."""

    began: str
    resumed: str


@dataclass(frozen=True)
class BuildWarning(Note):
    weights: Weights


@dataclass(frozen=True)
class ServerChanged(Note):
    changes: ServerChanges


@dataclass(frozen=True)
class DataNote(Note):
    """What the suite itself said of its data."""

    text: str


@dataclass(frozen=True)
class SkippedTasks(Note):
    tasks: tuple[str, ...]


@dataclass(frozen=True)
class MissingListedTasks(Note):
    played: int
    listed: int


@dataclass(frozen=True)
class Unscored(Note):
    unscored: int
    episodes: int


@dataclass(frozen=True)
class UnscoredCause(Note):
    count: int
    # None for the rarer causes together.
    cause: str | None


@dataclass(frozen=True)
class ParserDebris(Note):
    """Tool names hold a leftover of the call format."""

    count: int
    example: str | None
    # Whether the baseline shows that the same parser works.
    parser_works: bool


@dataclass(frozen=True)
class NearlyAllMalformed(Note):
    parser_works: bool


@dataclass(frozen=True)
class UnclassifiedError(Note):
    signature: Signature


@dataclass(frozen=True)
class OftenAtLimit(Note):
    ending: Termination
    share: float


def run_caveats(run: Run, baseline: Run | None = None) -> list[Note]:
    """With a `baseline`, a tool parser that works for it is not blamed."""
    notes = list(_about_manifest(run, run.manifest)) if run.manifest else []
    if run.server_changes.changed_the_test:
        notes.append(ServerChanged(run.server_changes))
    notes += parser_debris(run, baseline)
    parsed = _suites_that_parse(run, baseline)
    for suite, episodes in sorted(by_suite(run.facts).items()):
        notes += _about_episodes(suite, episodes, run.summary[suite])
        notes += _about_failures(suite, run.summary[suite], parser_works=suite in parsed)
    return notes


def parser_debris(run: Run, baseline: Run | None) -> Iterator[Note]:
    parsed = _suites_that_parse(run, baseline)
    for suite, summary in run.summary.items():
        if debris := _debris_in(summary):
            parser_works = suite in parsed and not _debris_in(parsed[suite])
            yield ParserDebris(
                sum(found.count for found in debris), debris[0].tool, parser_works, suite=suite
            )


def _debris_in(summary: SuiteSummary) -> list[Signature]:
    return [signature for signature in summary.signatures if signature.message == DEBRIS]


def _about_manifest(run: Run, manifest: Manifest) -> Iterator[Note]:
    if run.is_unfinished:
        yield Incomplete(len(run.episodes), manifest.planned, manifest.stopped_early)
    starts = [episode.started_at for episode in run.facts if episode.started_at]
    if reused := [start for start in starts if start < (run.reused_before or 0)]:
        yield Reused(len(reused), len(run.facts), min(reused), max(reused))
    elif manifest.resumed_at and manifest.engine.is_endpoint:
        yield Resumed(manifest.created_at, manifest.resumed_at[-1])
    weights = manifest.weights
    is_broken = weights.build_check and weights.build_check.is_broken
    if is_broken or (weights.quantization or {}).get("rounded_modules"):
        yield BuildWarning(weights)
    for suite, planned in manifest.suites.items():
        yield from (DataNote(text, suite=suite) for text in planned.notes)
        if planned.skipped:
            yield SkippedTasks(tuple(planned.skipped), suite=suite)


def _about_episodes(suite: str, episodes: Sequence[EpisodeFacts], summary: SuiteSummary) -> Iterator[Note]:
    if summary.tasks < (listed := listed_tasks(episodes)):
        yield MissingListedTasks(summary.tasks, listed, suite=suite)
    if not summary.unscored:
        return
    yield Unscored(summary.unscored, summary.episodes, suite=suite)
    causes = unscored_causes(episode.fault for episode in episodes if not episode.scored)
    for cause, count in causes[:MOST_CAUSES]:
        yield UnscoredCause(count, cause, suite=suite)
    if others := sum(count for _, count in causes[MOST_CAUSES:]):
        yield UnscoredCause(others, None, suite=suite)


def _about_failures(suite: str, summary: SuiteSummary, *, parser_works: bool) -> Iterator[Note]:
    if (
        summary.tool_calls >= _MANY_CALLS
        and summary.errors["malformed_call"] >= _NEARLY_ALL * summary.tool_calls
    ):
        yield NearlyAllMalformed(parser_works, suite=suite)
    unclassified = [signature for signature in summary.signatures if signature.channel is Channel.OTHER]
    for signature in unclassified[:_MOST_UNCLASSIFIED]:
        yield UnclassifiedError(signature, suite=suite)
    for ending in _LIMITS:
        share = summary.measures.get(f"termination/{ending}", 0)
        if share >= _OFTEN:
            yield OftenAtLimit(ending, share, suite=suite)


def _suites_that_parse(run: Run, baseline: Run | None) -> Summary:
    """Return the suites in which most of the baseline's calls parse, if the run has the same parser.

    Endpoints do not say which parser they have, so two of them may differ in it.
    """
    if not (run.manifest and baseline and baseline.manifest) or baseline.manifest.engine.is_endpoint:
        return {}
    changes = engine_changes(baseline.manifest.engine, run.manifest.engine)
    if any(change.key not in _NOT_ABOUT_PARSING for change in changes):
        return {}
    return {
        name: suite
        for name, suite in baseline.summary.items()
        if suite.tool_calls >= _MANY_CALLS and suite.errors["malformed_call"] < suite.tool_calls / 2
    }
