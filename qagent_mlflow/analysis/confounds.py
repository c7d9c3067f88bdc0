"""Finds how two runs differ besides their precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase

from qagent_mlflow.analysis.play_rules import rule_differences
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.stack import describe_engine, is_another_engine, part_name
from qagent_mlflow.episode import USER_SIMULATOR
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
_PRECISION_ITSELF = (
    "weights.",
    "engine.served_model",
    "engine.revealed.quantization",
    "engine.revealed.bits_per_weight",
    "engine.revealed.digest",
)
# Each engine brings its own, so between two engines these are part of the candidate.
_ENGINES_OWN = (
    "engine.tool_parser",
    "engine.reasoning_parser",
    "engine.revealed.",
    "engine.settings.template_",
)
# The first pattern that fits a manifest's key decides.
_ASPECTS = {
    "suites.*.environment.*": Aspect.ENVIRONMENT,
    "suites.*.modules.*": Aspect.ENVIRONMENT,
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
    "engine.*_parser": Aspect.TEMPLATE,
    "engine.settings.*template*": Aspect.TEMPLATE,
}
# An imported run has no manifest, so the settings that its file states are labels of its episodes.
_STATED_SETTINGS = {
    USER_SIMULATOR: (Aspect.SIMULATOR, "the user simulator"),
    "user_implementation": (Aspect.SIMULATOR, "the user's implementation"),
    "user_guidelines_hash": (Aspect.SIMULATOR, "the user's guidelines"),
    "user_sampling": (Aspect.SIMULATOR, "the user's sampling"),
    "agent_implementation": (Aspect.PROMPTS, "the agent implementation"),
    "policy_hash": (Aspect.PROMPTS, "the domain's policy"),
    "agent_sampling": (Aspect.SAMPLING, "the agent's sampling"),
    "max_steps": (Aspect.BUDGET, "max_steps"),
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
    for name in sorted(baseline.suites.keys() & candidate.suites.keys()):
        modules = [each.suites[name].modules for each in (baseline, candidate)]
        if None in modules and any(modules):
            yield Confound(None, f"Only one run records the modules that the domain {name} imports.")
    another_engine = is_another_engine(baseline.engine, candidate.engine)
    if another_engine:
        engines = f"{describe_engine(candidate.engine)} against {describe_engine(baseline.engine)}"
        yield _differs(None, f"the engine ({engines}), with its own parsers and settings")
    unrevealed = baseline.engine.unrevealed(candidate.engine)
    if "chat_template_hash" in unrevealed and baseline.engine.is_endpoint != candidate.engine.is_endpoint:
        unrevealed.remove("chat_template_hash")
        yield Confound(
            Aspect.TEMPLATE,
            "The endpoint does not reveal its chat template, which may differ from the other run's.",
        )
    if unrevealed:
        parts = ", ".join(map(part_name, unrevealed))
        yield Confound(None, f"Only one of the two runs records these, so they could differ: {parts}.")
    for key, (theirs, ours) in baseline.differences(candidate).items():
        if key == "engine.template_date" and None in (theirs, ours):
            yield Confound(None, "Only one run records the date that its chat template printed.")
        elif not key.startswith(_PRECISION_ITSELF):
            aspect = next((each for pattern, each in _ASPECTS.items() if fnmatchcase(key, pattern)), None)
            if another_engine and key.startswith("engine.") and (not aspect or key.startswith(_ENGINES_OWN)):
                continue
            yield _differs(aspect, key if key.endswith("_hash") else f"{key} ({ours!r} against {theirs!r})")


def _in_episodes(baseline: Run, candidate: Run) -> Iterator[Confound]:
    references = {each.key: each for each in baseline.facts}
    found: dict[tuple[str, str], tuple[Aspect, str]] = {}
    for each in candidate.facts:
        if not (reference := references.get(each.key)):
            continue
        for label, (aspect, subject) in _STATED_SETTINGS.items():
            ours, theirs = each.labels.get(label), reference.labels.get(label)
            if ours and theirs and ours != theirs:
                values = "" if label.endswith("_hash") else f" ({ours!r} against {theirs!r})"
                found[each.suite, label] = aspect, subject + values
        if reference.max_errors != each.max_errors:
            what = f"max_errors ({each.max_errors} against {reference.max_errors})"
            found[each.suite, "max_errors"] = Aspect.BUDGET, what
        if reference.system_prompt_hash != each.system_prompt_hash:
            found[each.suite, "system"] = Aspect.PROMPTS, "the system prompt"
    yield from (_differs(aspect, f"in {suite}, {what}") for (suite, _), (aspect, what) in found.items())
    asks = _may_ask_to_submit(baseline), _may_ask_to_submit(candidate)
    for suite in sorted(asks[0].keys() & asks[1].keys()):
        if asks[0][suite] != asks[1][suite]:
            yield _other_rules(f"in {suite}, only one asked an agent with no final program to submit one")


def _may_ask_to_submit(run: Run) -> dict[str, bool]:
    coding = (each for each in run.facts if each.kind == "coding" and each.scored)
    return {each.suite: "submission/asked" in each.columns for each in coding}


def _other_rules(what: str) -> Confound:
    return Confound(None, f"It was played by other rules than the baseline: {what}.", other_rules=True)


def _differs(aspect: Aspect | None, what: str) -> Confound:
    return Confound(aspect, f"It differs from the baseline in more than precision: {what}.")
