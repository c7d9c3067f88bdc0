"""Builds the release from a sweep's choice, a gate's decision or a search's trail."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from qagent_mlflow.analysis.gate.choice import Choice
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import WORST_FIRST, GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import Outcome
from qagent_mlflow.analysis.search.trail import Skip, Trail, Try
from qagent_mlflow.report.commands import Step, next_commands
from qagent_mlflow.report.release.coverage import not_checked_in
from qagent_mlflow.report.release.figures import bits_and_bytes, gains, size_figure
from qagent_mlflow.report.release.notices import notices_of
from qagent_mlflow.report.release.records import ERROR, Candidate, Notice, Release
from qagent_mlflow.report.release.sentences import coverage, main_reason
from qagent_mlflow.report.stack import stack_differences

_SKIPS = {
    Skip.NO_ROOM_FOR_BLOCKS: "Even one 8-bit block would make it too large.",
    Skip.PASSED_BUT_TOO_LARGE: "It passes, but came out larger than allowed.",
}
_UNLIKELY = {Outcome.DROPPED: "It is unlikely to pass, because it solves clearly fewer tasks."}
_CONTROL_MEANINGS = {
    GateVerdict.PASS: "The baseline passes against a second run of itself, so the set-up is steady enough.",
    GateVerdict.FAIL: "The baseline fails against a second run of itself, so the set-up is too noisy for the "
    "policy, and a candidate's FAIL may be noise too.",
    GateVerdict.INCONCLUSIVE: "Even the baseline cannot pass against a second run of itself, so the set-up "
    "is too noisy for the policy, or has too few tasks.",
}


def release_of_choices(
    choices: Sequence[Choice],
    *,
    failed: Mapping[str, str] | None = None,
    steps: Sequence[Step] = (),
    notices: Sequence[Notice] = (),
) -> Release:
    """Build the release of one sweep, or of several that are compared side by side.

    `failed` has the error of each candidate that could not run. `steps` are the caller's own next commands.
    `notices` are the caller's own warnings.
    """
    decisions = [decision for choice in choices for decision in choice.decisions.values()]
    controls = [choice.control for choice in choices if choice.control]
    everything = [*decisions, *controls]
    candidates = list(map(_candidate, decisions))
    candidates += [
        Candidate(name, everything[0].baseline.name, ERROR, f"It could not be run: {error}")
        for name, error in (failed or {}).items()
    ]
    chosen = [choice.smallest for choice in choices if choice.smallest]
    notices = [*notices, *notices_of(decisions, controls)]
    to_decide = _steps_to_decide(decisions)
    return Release(
        verdict=_verdict(candidates),
        headline=_headline(chosen, candidates, by_size=all(choice.by_size for choice in choices)),
        ship=chosen[0] if chosen and len(choices) == 1 else None,
        candidates=candidates,
        policy=policy_sentence(everything),
        steps=[*steps, *to_decide] if chosen else [*to_decide, *steps],
        control=_control(controls) if controls else None,
        notices=notices,
    )


def release_of_decision(decision: Decision, *, notices: Sequence[Notice] = ()) -> Release:
    """Build the release of a gate on one candidate."""
    name, baseline, verdict = decision.candidate.name, decision.baseline.name, decision.verdict
    meaning = {
        GateVerdict.PASS: "It may ship.",
        GateVerdict.FAIL: f"Do not ship it. {_keep([baseline])}",
        GateVerdict.INCONCLUSIVE: "Do not ship it yet.",
    }
    return Release(
        verdict.value,
        f"{verdict}: {name} against {baseline}. {meaning[verdict]}",
        name if verdict is GateVerdict.PASS else None,
        [_candidate(decision)],
        policy_sentence([decision]),
        _steps_to_decide([decision]),
        notices=[*notices, *notices_of([decision], every_verdict=True)],
    )


def release_of_trail(trail: Trail, *, steps: Sequence[Step] = ()) -> Release:
    """Build the release of a search. Its candidates are in the order in which they were tried."""
    decisive = [trail.decisive.decision] if trail.decisive and trail.decisive.decision else []
    notices = notices_of(decisive, named=True)
    if trail.untried:
        text = (
            f"The budget did not reach {', '.join(trail.untried)}. To try them, run the same command with a "
            f"larger --max-episodes, such as {trail.larger_budget}."
        )
        notices.append(Notice(text))
    if trail.failed:
        notices.append(Notice(f"The same command tries {', '.join(trail.failed)} again, and keeps the rest."))
    if winner := trail.winner:
        among = " of those tried" if trail.untried or trail.failed else ""
        headline = f"Ship {winner.label}: it is the smallest checkpoint{among} that passes the gate."
    elif trail.verdict is GateVerdict.FAIL:
        headline = "Do not ship: no checkpoint passes the gate, and even the largest fails."
    else:
        headline = "Do not ship yet: no checkpoint was shown to pass the gate."
    return Release(
        trail.verdict.value,
        headline,
        winner.label if winner else None,
        [_tried(tried, trail.baseline) for tried in trail.tries],
        policy_sentence(decisive),
        [*_steps_to_decide(decisive, trail.larger_budget), *steps],
        notices=notices,
    )


def why_not_judged(tried: Try) -> str | None:
    """Say why a search's candidate was skipped or stopped, or could not run."""
    if tried.skipped:
        return _SKIPS[tried.skipped]
    manifest = tried.decision.candidate.manifest if tried.decision else None
    return (
        tried.error or (manifest.stopped_early if manifest else None) or _UNLIKELY.get(tried.attempt.outcome)
    )


def _control(controls: Sequence[Decision]) -> Candidate:
    """Of several controls, the one that casts the most doubt is shown."""
    worst = min(controls, key=lambda control: WORST_FIRST.index(control.verdict))
    return replace(_candidate(worst), reason=_CONTROL_MEANINGS[worst.verdict], covers=[])


def _candidate(decision: Decision) -> Candidate:
    bits, size = bits_and_bytes(decision.candidate)
    figures, note = gains(decision.baseline, decision.candidate)
    return Candidate(
        decision.candidate.name,
        decision.baseline.name,
        decision.verdict.value,
        main_reason(decision),
        decision,
        size_figure(size, decision.baseline),
        bits,
        stack_differences(decision.baseline, decision.candidate),
        figures,
        note,
        _covers(decision) if decision.verdict is GateVerdict.PASS else [],
        not_checked_in(decision),
    )


def _covers(decision: Decision) -> list[str]:
    """Say once what holds for several suites."""
    suites = defaultdict(list)
    for notice in coverage(decision):
        suites[notice.text].append(notice.suite)
    return [f"On {' and '.join(names)}, {text}" for text, names in suites.items()]


def _tried(tried: Try, baseline: Run) -> Candidate:
    outcome = tried.attempt.outcome
    found = _candidate(tried.decision) if tried.decision else Candidate(tried.label, baseline.name, "", "")
    is_judged = tried.decision and outcome in (Outcome.PASS, Outcome.FAIL, Outcome.INCONCLUSIVE)
    note = f"It could not be run: {tried.error}" if outcome is Outcome.ERROR else why_not_judged(tried)
    return replace(
        found,
        name=tried.label,
        verdict=outcome.value,
        reason=found.reason if is_judged else note or "It was not played to a verdict.",
        size=size_figure(tried.bytes, baseline),
        bits=tried.bits,
        covers=found.covers if outcome is Outcome.PASS else [],
    )


def _verdict(candidates: Sequence[Candidate]) -> str:
    verdicts = {candidate.verdict for candidate in candidates}
    if GateVerdict.PASS in verdicts:
        return GateVerdict.PASS.value
    return (GateVerdict.FAIL if verdicts == {GateVerdict.FAIL} else GateVerdict.INCONCLUSIVE).value


def _headline(chosen: Sequence[str], candidates: Sequence[Candidate], *, by_size: bool) -> str:
    if chosen and not by_size:
        passed = [candidate.name for candidate in candidates if candidate.verdict == GateVerdict.PASS]
        return f"Ship {' or '.join(passed)}: each passes the gate. Not every size is known."
    if len(chosen) > 1:
        return (
            f"Ship {' or '.join(chosen)}: each is the smallest candidate of its sweep that passes the gate."
        )
    if chosen:
        passing = sum(candidate.verdict == GateVerdict.PASS for candidate in candidates)
        which = (
            f"is the {'smallest' if passing > 1 else 'only'} candidate that " if len(candidates) > 1 else ""
        )
        return f"Ship {chosen[0]}: it {which}passes the gate."
    if undecided := [candidate.name for candidate in candidates if candidate.verdict != GateVerdict.FAIL]:
        names = f"{', '.join(undecided)} {'are' if len(undecided) > 1 else 'is'}"
        return f"Do not ship yet: no candidate passes the gate, and {names} undecided."
    if not candidates:
        return "There is no candidate to ship, because only the baseline and its control were run."
    baselines = [candidate.baseline for candidate in candidates]
    return f"Do not ship: no candidate passes the gate. {_keep(baselines)}"


def _keep(baselines: Sequence[str]) -> str:
    name = baselines[0] if len(set(baselines)) == 1 else "the baseline"
    return f"Keep {name}, or try a candidate that is closer to it."


def policy_sentence(decisions: Sequence[Decision]) -> str:
    if not decisions:
        return ""
    names = dict.fromkeys(
        f"{decision.policy.name} (hash {decision.policy.hash[:12]})" for decision in decisions
    )
    tried = max(decision.testing.candidates for decision in decisions)
    causes = [f"{tried} candidates"] if tried > 1 else []
    if any(decision.testing.extensions for decision in decisions):
        causes.append("earlier attempts on fewer tasks")
    corrected = f", corrected for {' and '.join(causes)}" if causes else ""
    return f"The gate used {' and '.join(names)}{corrected}."


def _steps_to_decide(decisions: Iterable[Decision], max_episodes: int | None = None) -> list[Step]:
    names = defaultdict(list)
    for decision in decisions:
        for command in next_commands(decision, max_episodes):
            names[command].append(decision.candidate.name)
    return [Step(f"decide {' and '.join(labels)}", command) for command, labels in names.items()]
