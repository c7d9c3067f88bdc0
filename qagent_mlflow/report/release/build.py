"""Builds the release from a sweep's choice, a gate's decision or a search's trail."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.gate.choice import Choice
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.next_step import next_commands
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import Outcome
from qagent_mlflow.analysis.search.trail import Trail, Try
from qagent_mlflow.report.release.figures import bits_and_bytes, gains, size_figure
from qagent_mlflow.report.release.records import ERROR, Candidate, Release, Step
from qagent_mlflow.report.release.sentences import allowed_changes, coverage, main_check, main_reason

_IN_CAVEATS = (" is finished", " is scored", " unchanged")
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
    notes: Sequence[str] = (),
) -> Release:
    """Build the release of one sweep, or of several that are compared side by side.

    `failed` has the error of each candidate that could not run. `steps` are the caller's own next commands.
    `notes` are the caller's own warnings.
    """
    decisions = [each for choice in choices for each in choice.decisions.values()]
    controls = [choice.control for choice in choices if choice.control]
    everything = [*decisions, *controls]
    candidates = list(map(_candidate, decisions))
    candidates += [
        Candidate(name, everything[0].baseline.name, ERROR, f"It could not be run: {error}")
        for name, error in (failed or {}).items()
    ]
    chosen = [choice.smallest for choice in choices if choice.smallest]
    warnings = [*notes, *_warnings(decisions, controls)]
    if not all(choice.by_size for choice in choices):
        warnings.append("Not every size is known, so the last that was listed is taken for the smallest.")
    # Of several controls, the one that casts the most doubt is shown.
    order = [GateVerdict.FAIL, GateVerdict.INCONCLUSIVE, GateVerdict.PASS]
    control = min(controls, key=lambda each: order.index(each.verdict), default=None)
    return Release(
        _verdict(candidates),
        _headline(chosen, candidates),
        chosen[0] if chosen and len(choices) == 1 else None,
        candidates,
        _policy(everything),
        [*steps, *_steps_to_decide(decisions)] if chosen else [*_steps_to_decide(decisions), *steps],
        replace(_candidate(control), reason=_CONTROL_MEANINGS[control.verdict], covers=[])
        if control
        else None,
        warnings,
    )


def release_of_decision(decision: Decision, *, notes: Sequence[str] = ()) -> Release:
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
        _policy([decision]),
        _steps_to_decide([decision]),
        warnings=[*notes, *_warnings([decision], every_verdict=True)],
    )


def release_of_trail(trail: Trail, *, steps: Sequence[Step] = (), notes: Sequence[str] = ()) -> Release:
    """Build the release of a search. Its candidates are in the order in which they were tried."""
    decisive = [trail.decisive.decision] if trail.decisive and trail.decisive.decision else []
    warnings = [*notes, *_warnings(decisive, named=True)]
    if trail.untried:
        warnings.append(
            f"The budget did not reach {', '.join(trail.untried)}. To try them, run the same command with a "
            f"larger --max-episodes, such as {trail.sweep_episodes}."
        )
    if trail.failed:
        warnings.append(f"The same command tries {', '.join(trail.failed)} again, and keeps the rest.")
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
        [_tried(each, trail.baseline) for each in trail.tries],
        _policy(decisive),
        [*_steps_to_decide(decisive), *steps],
        warnings=warnings,
    )


def allow_differences_advice(decision: Decision) -> Iterator[str]:
    """Say how to get a verdict on runs that differ in more than the policy allows."""
    if decision.verdict is GateVerdict.INCONCLUSIVE and decision.differences_to_allow:
        allowed = ", ".join(sorted([*decision.policy.allowed, *decision.differences_to_allow]))
        yield (
            f"To get a verdict on the two runs as they are, put `allow_differences: [{allowed}]` in a policy "
            "file, and run `qagent gate` or the same sweep with --policy. No episode is played again."
        )


def baseline_reuse(decision: Decision) -> Iterator[str]:
    if count := decision.earlier_candidates:
        yield (
            f"This baseline run has already judged {count} earlier candidate{'s' * (count > 1)}. "
            "The verdicts share its luck and its tasks, and are not corrected for that. "
            "Renew it with another --seed."
        )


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
        decision.stack_differences,
        figures,
        note,
        _covers(decision) if decision.verdict is GateVerdict.PASS else [],
    )


def _covers(decision: Decision) -> list[str]:
    """Say once what holds for several suites."""
    suites = defaultdict(list)
    for sentence in coverage(decision):
        suite, _, text = sentence.partition(": ")
        suites[text].append(suite)
    return [f"On {' and '.join(names)}, {text}" for text, names in suites.items()]


def _tried(tried: Try, baseline: Run) -> Candidate:
    outcome = tried.attempt.outcome
    found = _candidate(tried.decision) if tried.decision else Candidate(tried.label, baseline.name, "", "")
    is_judged = tried.decision and outcome in (Outcome.PASS, Outcome.FAIL, Outcome.INCONCLUSIVE)
    note = f"It could not be run: {tried.note}" if outcome is Outcome.ERROR else tried.note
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
    verdicts = {each.verdict for each in candidates}
    if GateVerdict.PASS in verdicts:
        return GateVerdict.PASS.value
    return (GateVerdict.FAIL if verdicts == {GateVerdict.FAIL} else GateVerdict.INCONCLUSIVE).value


def _headline(chosen: Sequence[str], candidates: Sequence[Candidate]) -> str:
    if len(chosen) > 1:
        return (
            f"Ship {' or '.join(chosen)}: each is the smallest candidate of its sweep that passes the gate."
        )
    if chosen:
        passing = sum(each.verdict == GateVerdict.PASS for each in candidates)
        which = f"is the {'smallest' if passing > 1 else 'only'} candidate that " * (len(candidates) > 1)
        return f"Ship {chosen[0]}: it {which}passes the gate."
    if undecided := [each.name for each in candidates if each.verdict != GateVerdict.FAIL]:
        names = f"{', '.join(undecided)} {'are' if len(undecided) > 1 else 'is'}"
        return f"Do not ship yet: no candidate passes the gate, and {names} undecided."
    if not candidates:
        return "There is no candidate to ship, because only the baseline and its control were run."
    return f"Do not ship: no candidate passes the gate. {_keep([each.baseline for each in candidates])}"


def _keep(baselines: Sequence[str]) -> str:
    name = baselines[0] if len(set(baselines)) == 1 else "the baseline"
    return f"Keep {name}, or try a candidate that is closer to it."


def _policy(decisions: Sequence[Decision]) -> str:
    if not decisions:
        return ""
    names = dict.fromkeys(f"{each.policy.name} (hash {each.policy.hash[:12]})" for each in decisions)
    tried = max(each.looks.candidates for each in decisions)
    causes = [f"{tried} candidates"] * (tried > 1)
    causes += ["earlier attempts on fewer tasks"] * any(each.looks.extensions for each in decisions)
    corrected = f", corrected for {' and '.join(causes)}" if causes else ""
    return f"The gate used {' and '.join(names)}{corrected}."


def _steps_to_decide(decisions: Iterable[Decision]) -> list[Step]:
    names = defaultdict(list)
    for decision in decisions:
        for command in next_commands(decision):
            names[command].append(decision.candidate.name)
    return [Step(f"decide {' and '.join(labels)}", command) for command, labels in names.items()]


def _other_faults(decision: Decision) -> Iterator[str]:
    """Yield the faults of the runs that the main reason leaves out, since they may explain even a FAIL."""
    main = main_check(decision)
    for each in decision.checks:
        is_fault = each.kind == "evidence" and each.verdict is GateVerdict.INCONCLUSIVE
        # A run's own caveats say that it is unfinished or unscored, or that its server changed.
        is_said = each is main or each.needs_more_tasks or each.name.endswith(_IN_CAVEATS)
        if is_fault and not is_said:
            yield f"{each.suite}: {each.reason}" if each.suite else each.reason


def _warnings(
    decisions: Sequence[Decision],
    controls: Sequence[Decision] = (),
    *,
    every_verdict: bool = False,
    named: bool = False,
) -> Iterator[str]:
    """Yield each warning once, after the names of its runs. Doubts about a PASS come first."""
    everything = [*decisions, *controls]
    caveats = {
        run.name: run.caveats_against(each.baseline)
        for each in everything
        for run in (each.baseline, each.candidate)
    }
    about: dict[str, list[str]] = defaultdict(list)
    for each in sorted(decisions, key=lambda each: each.verdict is not GateVerdict.PASS):
        own = (
            [*each.doubts, *allowed_changes(each)]
            if every_verdict or each.verdict is GateVerdict.PASS
            else []
        )
        # A decision repeats some of its runs' caveats.
        repeated = {f"{name}: {text}" for name, texts in caveats.items() for text in texts}
        for text in (*own, *_other_faults(each), *allow_differences_advice(each)):
            if text not in repeated:
                about[text] += [each.candidate.name] * (named or len(decisions) > 1)
    for name, texts in caveats.items():
        for text in texts:
            about[text].append(name)
    for text, names in about.items():
        who = "Every run" if len(names) == len(caveats) > 2 else ", ".join(names)
        yield f"{who}: {text}" if who else text
    yield from dict.fromkeys(text for each in everything[:1] for text in baseline_reuse(each))
    yield from dict.fromkeys(filter(None, (each.policy.outdated_note for each in everything)))
