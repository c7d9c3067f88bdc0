"""What a reader must know before trusting a table of metrics."""

from collections.abc import Iterator, Sequence

from qagent_mlflow.analysis.build_warnings import build_warnings
from qagent_mlflow.analysis.facts import EpisodeFacts, listed_tasks
from qagent_mlflow.analysis.parser_debris import DEBRIS
from qagent_mlflow.analysis.summary import Summary
from qagent_mlflow.analysis.unscored import MOST_CAUSES, unscored_causes
from qagent_mlflow.episode import Channel
from qagent_mlflow.manifest import Engine, Manifest

_OFTEN = 0.1
_NEARLY_ALL = 0.9
_MANY_CALLS = 10
_LIMITS = {"cut_off": "--max-tokens and --context-length", "context_overflow": "--context-length"}
# The fields of Engine that change the arithmetic, and not how calls are asked for and read.
_NOT_ABOUT_PARSING = {"device", "compute_dtype", "kv_cache_dtype", "settings.activation_dtype"}


def run_caveats(
    episodes: Sequence[EpisodeFacts],
    summary: Summary,
    manifest: Manifest | None,
    server_changes: Sequence[str],
    baseline: Summary,
) -> Iterator[str]:
    """`baseline` has the suites in which a baseline shows that this run's tool parser works."""
    if manifest and manifest.stopped_early:
        yield (
            f"The run was stopped early, with {len(episodes)} of {manifest.planned} episodes, so its figures "
            f"may overstate the damage. {manifest.stopped_early}"
        )
    elif manifest and (not manifest.finished or len(episodes) < manifest.planned):
        yield f"The run is incomplete: it has {len(episodes)} of {manifest.planned} episodes."
    if manifest and manifest.resumed_at and manifest.engine.is_endpoint:
        yield (
            f"The run began at {manifest.created_at} and was resumed at {manifest.resumed_at[-1]}. Its "
            "results describe one model only if the endpoint served the same weights throughout."
        )
    if manifest:
        yield from build_warnings(manifest.weights.quantization, manifest.weights.build_check)
    yield from server_changes
    yield from debris_caveats(summary, baseline)
    for name, planned in manifest.suites.items() if manifest else ():
        yield from (f"{name}: {note}" for note in planned.notes)
        if planned.skipped:
            yield f"{name}: these problems cannot be judged and were skipped: {', '.join(planned.skipped)}."
    for name, suite in summary.items():
        if suite.tasks < (listed := listed_tasks(each for each in episodes if each.suite == name)):
            yield f"{name}: the run has only {suite.tasks} of the {listed} tasks that its file lists."
        if suite.unscored:
            causes = unscored_causes(
                each.fault for each in episodes if each.suite == name and not each.scored
            )
            yield (
                f"{name}: {suite.unscored} of {suite.episodes} episodes are unscored, and are left out of "
                "every rate."
            )
            yield from (f"{name}: {count} unscored: {cause}" for cause, count in causes[:MOST_CAUSES])
            if others := sum(count for _, count in causes[MOST_CAUSES:]):
                yield (
                    f"{name}: {others} more are unscored for rarer causes, which the episodes' `fault` "
                    "fields give."
                )
        if (
            suite.tool_calls >= _MANY_CALLS
            and suite.errors["malformed_call"] >= _NEARLY_ALL * suite.tool_calls
        ):
            yield f"{name}: nearly every call is malformed. " + (
                "The baseline's calls parse with the same engine, chat template and tool parser, so the "
                "fault is in what this candidate writes."
                if name in baseline
                else "Check that --tool-format and the tool parser fit the model."
            )
        for each in [each for each in suite.signatures if each.channel is Channel.OTHER][:3]:
            yield (
                f"{name}: this error of {each.tool}, seen {each.count} times, fits no error channel and "
                f"counts as `other`: {each.message}"
            )
        for reason, flag in _LIMITS.items():
            if (share := suite.measures.get(f"termination/{reason}", 0)) >= _OFTEN:
                yield (
                    f"{name}: {share:.0%} of episodes ended in {reason}. If the limit is too low, raise "
                    f"{flag}."
                )


def suites_that_parse(baseline: Summary, engine: Engine, candidate_engine: Engine) -> Summary:
    """Return the suites in which most of the baseline's calls parse, if the candidate has the same parser.

    Endpoints do not say which parser they have, so two of them may differ in it.
    """
    if engine.is_endpoint or engine.differences(candidate_engine).keys() - _NOT_ABOUT_PARSING:
        return {}
    calling = {name: suite for name, suite in baseline.items() if suite.tool_calls >= _MANY_CALLS}
    return {
        name: suite
        for name, suite in calling.items()
        if suite.errors["malformed_call"] < suite.tool_calls / 2
    }


def debris_caveats(summary: Summary, baseline: Summary) -> Iterator[str]:
    for name, suite in summary.items():
        if debris := [each for each in suite.signatures if each.message == DEBRIS]:
            is_clean = name in baseline and all(each.message != DEBRIS for each in baseline[name].signatures)
            cause = (
                "The baseline has none with the same engine, chat template and tool parser, so this "
                "candidate writes the format differently."
                if is_clean
                else "Check the server's tool parser before you blame the weights."
            )
            yield (
                f"{name}: {sum(each.count for each in debris)} unknown_tool errors have a leftover of the "
                f"call format in the tool's name, as in {debris[0].tool!r:.60}. {cause}"
            )
