"""What a verdict did not look at. Each record is one gap, and report/release/coverage.py words it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.gate.slack import has_measure
from qagent_mlflow.analysis.measures.lookup import is_score, measure_named
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.manifest import Manifest


class Gap(StrEnum):
    ALL_BUT_SUCCESS = "all_but_success"
    MEANING_OF_TEXT = "meaning_of_text"
    MEANING_OF_ARGUMENTS = "meaning_of_arguments"
    WHOLE_TASKS = "whole_tasks"
    CLAIMS = "claims"
    STREAMING = "streaming"
    IGNORED_FIELDS = "ignored_fields"
    IGNORED_SETTINGS = "ignored_settings"
    REFUSED_FIELDS = "refused_fields"
    SKIPPED_CALLS = "skipped_calls"
    UNSCORED = "unscored"
    SMALL_GROUPS = "small_groups"
    SKIPPED_CHECKS = "skipped_checks"
    SMALL_RISES = "small_rises"
    RARE_HARMS = "rare_harms"


@dataclass(frozen=True)
class Unchecked:
    gap: Gap
    suite: str
    # How many replies, arguments, episodes, groups or checks it is about.
    count: int
    # The fields, groups or measures.
    names: tuple[str, ...] = ()
    # For small groups: what they are groups of.
    grouping: str | None = None
    # For small rises: the largest that is possible, in events an episode. For rare harms: the share of the
    # tasks below which a harm may never have come up.
    size: float | None = None


def not_checked(decision: Decision) -> list[Unchecked]:
    found: list[Unchecked] = []
    for paired in decision.evidence:
        found += [*_in_replies(paired), *_in_runs(paired, decision), *_in_checks(paired, decision)]
        if decision.verdict is GateVerdict.PASS and paired.suite in decision.standings:
            rarest = 1 - decision.policy.settings.alpha ** (1 / paired.scenarios)
            found.append(Unchecked(Gap.RARE_HARMS, paired.suite, paired.tasks, size=rarest))
    return [unchecked for unchecked in found if unchecked.count]


def _in_replies(paired: Paired) -> Iterator[Unchecked]:
    suite, episodes = paired.suite, paired.candidate_episodes.scored
    if not paired.traits.has_transcripts:
        yield Unchecked(Gap.ALL_BUT_SUCCESS, suite, len(episodes))
        return
    replies = [episode.replies for episode in episodes]
    with_text = sum(counts.with_text for counts in replies)
    if not any(map(is_score, paired.measures)):
        # A coder's text is its program, which the judge has read.
        yield Unchecked(Gap.MEANING_OF_TEXT, suite, 0 if paired.kind == "coding" else with_text)
        yield Unchecked(Gap.MEANING_OF_ARGUMENTS, suite, sum(counts.reworded_arguments for counts in replies))
    if not paired.traits.is_solved_or_failed:
        yield Unchecked(Gap.WHOLE_TASKS, suite, len(episodes))
    if paired.kind != "coding" and not has_measure(paired, "false_claims"):
        yield Unchecked(Gap.CLAIMS, suite, with_text)
    if not any(counts.streamed for counts in replies):
        yield Unchecked(Gap.STREAMING, suite, int(sum(episode["turns"] for episode in episodes)))
    both_runs = [*replies, *(episode.replies for episode in paired.baseline_episodes.scored)]
    ignored = Counter(name for counts in both_runs for name in counts.ignored_fields if name != "stream")
    yield Unchecked(Gap.IGNORED_FIELDS, suite, max(ignored.values(), default=0), tuple(sorted(ignored)))
    refused = Counter(
        name for episode in paired.baseline_episodes.scored for name in episode.replies.refused_fields
    )
    yield Unchecked(Gap.REFUSED_FIELDS, suite, max(refused.values(), default=0), tuple(sorted(refused)))


def _in_runs(paired: Paired, decision: Decision) -> Iterator[Unchecked]:
    manifest = decision.candidate.manifest
    played = manifest.suites.get(paired.suite) if manifest else None
    if played and played.log:
        yield Unchecked(
            Gap.SKIPPED_CALLS, paired.suite, max(played.log.skipped_calls, played.log.skipped_replies)
        )
    ignored = _settings_not_applied(manifest) if manifest else ()
    yield Unchecked(Gap.IGNORED_SETTINGS, paired.suite, len(ignored), ignored)
    unscored = [
        episode for trials in paired.candidate_episodes.by_task for episode in trials if not episode.scored
    ]
    yield Unchecked(Gap.UNSCORED, paired.suite, len(unscored))


def _settings_not_applied(manifest: Manifest) -> tuple[str, ...]:
    """Return the sampling settings that the server did not take, unless their values ask for nothing."""
    lists = (manifest.engine.settings.get(key) for key in ("sampling_not_sent", "sampling_ignored"))
    names = {str(name) for names in lists if isinstance(names, list) for name in names}
    chosen = manifest.sampling.model_dump(exclude_defaults=True)
    return tuple(sorted(names & {*chosen, "seed"}))


def _in_checks(paired: Paired, decision: Decision) -> Iterator[Unchecked]:
    checks = [check for check in decision.checks if check.suite == paired.suite]
    for check in checks:
        if within := measure_named(check.rule.measure).within:
            small = check.groups_too_small
            yield Unchecked(Gap.SMALL_GROUPS, paired.suite, len(small), small, grouping=within.grouping)
    skipped = dict.fromkeys(rule.measure for rule in decision.skipped.get(paired.suite, ()))
    # The gap in claims is there already.
    skipped.pop("false_claims", None)
    # A suite with fewer than two kinds has none that could collapse unseen.
    skipped.pop("kind/success", None)
    yield Unchecked(Gap.SKIPPED_CHECKS, paired.suite, len(skipped), tuple(skipped))
    rises = {check.rule.measure: check.possible_rise for check in checks if check.possible_rise}
    largest_first = tuple(sorted(rises, key=lambda measure: -rises[measure]))
    yield Unchecked(
        Gap.SMALL_RISES, paired.suite, len(rises), largest_first, size=max(rises.values(), default=None)
    )
