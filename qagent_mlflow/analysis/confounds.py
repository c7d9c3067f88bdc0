"""Finds how two runs differ besides their precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase

from qagent_mlflow.analysis.play_rules import rule_differences
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import USER_SIMULATOR, Episode
from qagent_mlflow.manifest import Manifest


class Aspect(StrEnum):
    TASKS = "tasks"
    PROMPTS = "prompts"
    TEMPLATE = "template"
    SAMPLING = "sampling"
    BUDGET = "budget"
    SIMULATOR = "simulator"
    ENVIRONMENT = "environment"


@dataclass(frozen=True)
class Confound:
    # None for what may be part of the candidate, such as its engine, or leaves the pairing sound.
    aspect: Aspect | None
    text: str
    # Whether qagent itself played the two runs by different rules. No policy can allow that.
    other_rules: bool = False


# These are expected to differ between the arms of a comparison.
_PRECISION_ITSELF = ("weights.", "engine.served_model")
# The first pattern that fits a manifest's key decides.
_ASPECTS = {
    "suites.*.environment.*": Aspect.ENVIRONMENT,
    "suites.*.budgets.*": Aspect.BUDGET,
    "suites.*.prompt_hash": Aspect.PROMPTS,
    "suites.*.repair_*": Aspect.PROMPTS,
    "suites.*.user_simulator": Aspect.SIMULATOR,
    "suites.*": Aspect.TASKS,
    "sampling.*": Aspect.SAMPLING,
    "engine.settings.sampling_not_sent": Aspect.SAMPLING,
    "engine.context_length": Aspect.BUDGET,
    "engine.chat_template_hash": Aspect.TEMPLATE,
    "engine.template_date": Aspect.TEMPLATE,
    "engine.tool_*": Aspect.TEMPLATE,
    "engine.reasoning_parser": Aspect.TEMPLATE,
    "engine.settings.*template*": Aspect.TEMPLATE,
}


def confounds(baseline: Run, candidate: Run) -> list[Confound]:
    """Return the differences between the runs' manifests, or their episodes if a manifest is missing."""
    if baseline.manifest and candidate.manifest:
        return list(_in_manifests(baseline.manifest, candidate.manifest))
    return list(_in_episodes(baseline, candidate))


def _in_manifests(baseline: Manifest, candidate: Manifest) -> Iterator[Confound]:
    if candidate.weights.model != baseline.weights.model:
        what = "Its endpoint serves" if candidate.engine.served_model else "Its model is"
        yield Confound(
            None, f"{what} {candidate.weights.model}, and the baseline is {baseline.weights.model}."
        )
    yield from map(_other_rules, rule_differences(candidate, baseline))
    for key, (theirs, ours) in baseline.differences(candidate).items():
        if key == "engine.template_date" and None in (theirs, ours):
            yield Confound(None, "Only one run records the date that its chat template printed.")
        elif not key.startswith(_PRECISION_ITSELF):
            aspect = next((each for pattern, each in _ASPECTS.items() if fnmatchcase(key, pattern)), None)
            yield _differs(aspect, key if key.endswith("_hash") else f"{key} ({ours!r} against {theirs!r})")


def _in_episodes(baseline: Run, candidate: Run) -> Iterator[Confound]:
    references = {
        each.key: (each.max_errors, _system(each), each.labels.get(USER_SIMULATOR))
        for each in baseline.episodes
    }
    found: dict[tuple[str, Aspect], str] = {}
    for each in candidate.episodes:
        budget, system, user = references.get(each.key, (each.max_errors, None, None))
        if user and (own := each.labels.get(USER_SIMULATOR, user)) != user:
            found[each.suite, Aspect.SIMULATOR] = f"the user simulator ({own!r} against {user!r})"
        if budget != each.max_errors:
            found[each.suite, Aspect.BUDGET] = f"max_errors ({each.max_errors} against {budget})"
        if system is not None and system != _system(each):
            found[each.suite, Aspect.PROMPTS] = "the system prompt"
    yield from (_differs(aspect, f"in {suite}, {what}") for (suite, aspect), what in found.items())
    ours, theirs = _may_ask_to_submit(baseline), _may_ask_to_submit(candidate)
    for suite in sorted(ours.keys() & theirs.keys()):
        if ours[suite] != theirs[suite]:
            yield _other_rules(f"in {suite}, only one asked an agent with no final program to submit one")


def _may_ask_to_submit(run: Run) -> dict[str, bool]:
    coding = (each for each in run.episodes if each.kind == "coding" and each.scored)
    return {each.suite: each.asked_to_submit is not None for each in coding}


def _other_rules(what: str) -> Confound:
    return Confound(None, f"It was played by other rules than the baseline: {what}.", other_rules=True)


def _system(episode: Episode) -> int:
    return hash(next((each.content for each in episode.messages if each.role == "system"), ""))


def _differs(aspect: Aspect | None, what: str) -> Confound:
    return Confound(aspect, f"Differs from the baseline in more than precision: {what}.")
