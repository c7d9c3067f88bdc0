"""The conditions that two runs must meet before their figures can pass the gate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from qagent_mlflow.analysis.confounds import Aspect, confounds
from qagent_mlflow.analysis.facts import EpisodeFacts, listed_tasks
from qagent_mlflow.analysis.gate.checks import Check, GateVerdict
from qagent_mlflow.analysis.gate.evidence import Evidence
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import RuleKind
from qagent_mlflow.analysis.pairing import Pairing
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import Channel, Termination
from qagent_mlflow.role import Role

NOT_THE_BASELINE = "candidate is not the baseline"
_INVALID = (Channel.MALFORMED_CALL, Channel.UNKNOWN_TOOL, Channel.WRONG_SIDE_TOOL, Channel.BAD_ARGUMENTS)
_CUT_SHORT = (Termination.CUT_OFF, Termination.CONTEXT_OVERFLOW)


def unmet_condition(suite: str, name: str, reason: str) -> Check:
    return Check(suite, name, GateVerdict.INCONCLUSIVE, reason=reason)


def check_runs(baseline: Run, candidate: Run, policy: Policy) -> Iterator[Check]:
    for run in (baseline, candidate):
        if (manifest := run.manifest) and (not manifest.finished or len(run.episodes) < manifest.planned):
            has = f"The run {run.name} has {len(run.episodes)} of {manifest.planned} episodes"
            yield unmet_condition("", f"{run.name} is finished", f"{has}, and did not finish. Resume it.")
        if changes := " ".join(run.server_changes):
            yield unmet_condition("", f"the server left the test of {run.name} unchanged", changes)
    found = confounds(baseline, candidate)
    if texts := [each.text for each in found if each.other_rules]:
        yield unmet_condition(
            "", "same rules of play", f"{' '.join(texts)} Run the older one again with this release."
        )
    for aspect in Aspect:
        if aspect not in policy.allowed and (texts := [each.text for each in found if each.aspect is aspect]):
            yield unmet_condition("", f"same {aspect}", f"{' '.join(texts)} {_allow(aspect)}")


def check_tasks(suite: str, pairing: Pairing, policy: Policy) -> Iterator[Check]:
    counts = len(pairing.only_baseline), len(pairing.only_candidate), len(pairing.changed)
    if not pairing.shared:
        yield unmet_condition(
            suite, "suite is in both runs", "The runs share no task of this suite. Run it in both."
        )
    elif any(counts) and Aspect.TASKS not in policy.allowed:
        differ = "{} tasks are only in the baseline, {} only in the candidate, and {} differ.".format(*counts)
        yield unmet_condition(suite, "same tasks", f"{differ} {_allow(Aspect.TASKS)}")


def check_listed_tasks(
    suite: str, name: str, episodes: Sequence[EpisodeFacts], policy: Policy
) -> Iterator[Check]:
    """Check that an imported run played the tasks that its file lists, since the rest may be harder."""
    played, listed = len({each.task_id for each in episodes}), listed_tasks(episodes)
    if listed - played > policy.settings.max_unscored * listed and Aspect.TASKS not in policy.allowed:
        reason = (
            f"The run {name} has only {played} of the {listed} tasks that its file lists. Finish the run."
        )
        yield unmet_condition(suite, f"{name} is finished", f"{reason} {_allow(Aspect.TASKS)}")


def check_not_identical(baseline: Run, candidate: Run, policy: Policy) -> Iterator[Check]:
    """Check that the candidate is not the baseline itself under another name, which could only pass."""
    if (
        policy.settings.allow_identical
        or candidate.role is Role.CONTROL
        or _known_to_differ(baseline, candidate)
    ):
        return
    ours = {each.key: each.replies_hash for each in baseline.facts if each.scored}
    pairs = [
        (ours[each.key], each.replies_hash) for each in candidate.facts if each.scored and each.key in ours
    ]
    if any(first for first, _ in pairs) and all(first == second for first, second in pairs):
        yield unmet_condition(
            "",
            NOT_THE_BASELINE,
            f"Every reply in all {len(pairs):,} shared episodes is identical, so the two runs may be of the "
            "same server or the same weights. Check the candidate's URL or path. If identical replies are "
            "expected, put `allow_identical: true` in the policy.",
        )


def _known_to_differ(baseline: Run, candidate: Run) -> bool:
    """Return whether qagent itself ran two different stacks. What an endpoint serves is only a claim."""
    first, second = baseline.manifest, candidate.manifest
    if not (first and second) or any(each.engine.is_endpoint for each in (first, second)):
        return False
    ours, theirs = (
        (each.weights.checkpoint_hash, each.weights.spec.load_type, each.engine) for each in (first, second)
    )
    return ours != theirs


def check_evidence_size(evidence: Evidence, policy: Policy) -> Iterator[Check]:
    suite, settings = evidence.suite, policy.settings
    if evidence.scenarios < settings.min_tasks:
        units = "tasks" if evidence.scenarios == evidence.tasks else "distinct scenarios"
        reason = (
            f"The runs have only {evidence.scenarios} {units}, and the policy's min_tasks is "
            f"{settings.min_tasks}, so run more tasks."
        )
        yield replace(unmet_condition(suite, "enough tasks", reason), needs_more_tasks=True)
    for name, table in (("baseline", evidence.baseline), ("candidate", evidence.candidate)):
        if (share := np.isnan(table["success"]).mean()) > settings.max_unscored:
            over = f"{share:.1%} of the {name}'s episodes are missing or unscored"
            limit = f"the policy's max_unscored is {settings.max_unscored:.1%}"
            yield unmet_condition(suite, f"{name} is scored", f"{over}, and {limit}. Resume the run.")
    if evidence.kind == "replay" and not evidence.has("agreement/arguments"):
        reason = (
            "No recorded tool call could be compared with both runs' replies. Replay traffic in which the "
            "agent calls tools, and check its format with --dry-run."
        )
        yield unmet_condition(suite, "recorded calls are compared", reason)
    if not any(
        rule.blocking and rule.kind is not RuleKind.TRIPWIRE for rule in policy.rules(suite, evidence.kind)
    ):
        yield unmet_condition(
            suite,
            "policy has a bound",
            "The policy has no margin or floor for this suite, so nothing could earn a PASS.",
        )


def check_baseline(suite: str, episodes: Sequence[EpisodeFacts], policy: Policy) -> Iterator[Check]:
    """Check that the baseline works, because any candidate can match a broken one."""
    if not (scored := [episode for episode in episodes if episode.scored]):
        return
    cut = sum(episode[f"termination/{reason}"] for episode in scored for reason in _CUT_SHORT) / len(scored)
    if cut > policy.settings.max_baseline_cut_off:
        reason = (
            f"{cut:.1%} of the baseline's episodes ran out of tokens or context, so it is no fair reference. "
            "Raise --max-tokens or --context-length."
        )
        yield unmet_condition(suite, "baseline is not cut off", reason)
    calls = [error for episode in scored for (role, error), _ in episode.calls if role == "assistant"]
    # A coder that never tries the executor is still measured by what it submits.
    if (calls or scored[0].kind != "coding") and all(error in _INVALID for error in calls):
        reason = (
            "The baseline never made a valid tool call. "
            "Check the tool parser and the chat template with `qagent doctor`."
        )
        yield unmet_condition(suite, "baseline makes valid calls", reason)


def _allow(aspect: Aspect) -> str:
    return f"If that is meant, put {aspect} under allow_differences in the policy."
