"""Summarizes a contrast, or the effect of a repair prompt, in sentences that follow from its numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from qagent_mlflow.analysis.compare.comparison import Noise
from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import ALPHA, Difference
from qagent_mlflow.analysis.compare.finding_kinds import (
    FindingKind,
    dropped_groups,
    finding_kind,
    process_changes,
)
from qagent_mlflow.analysis.compare.kinds import interval_by_kind
from qagent_mlflow.analysis.compare.repair import RepairEffect
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.io.text import counted
from qagent_mlflow.report.wording import change, describe, p_value, span

REPAIR = "repair"
_MOST_CHANGES = 6
_MOST_LEADS = 2
_MOST_GROUPS = 3


@dataclass(frozen=True)
class Statement:
    text: str
    # The measure whose tasks are the evidence, or `failed_by/KIND` for a kind of failure.
    measure: str | None = None


@dataclass(frozen=True)
class Finding:
    contrast: Contrast
    # A FindingKind, or REPAIR.
    kind: str
    headline: str
    statements: list[Statement]
    # About how many tasks the gate would need in all, if it cannot decide.
    tasks_needed: int | None = None

    @property
    def subject(self) -> str:
        return f"{self.contrast.candidate} against {self.contrast.baseline} on {self.contrast.suite}"


@dataclass(frozen=True)
class Gated:
    """What the gate found on one suite."""

    verdict: GateVerdict
    # The policy's margin on success, if the candidate is shown to be within it.
    margin_met: float | None
    tasks_needed: int | None


def finding_of(contrast: Contrast, noise: Noise | None, gated: Gated | None) -> Finding:
    kind, margin = finding_kind(contrast), _equivalent_within(contrast, gated)
    if kind in (FindingKind.EQUIVALENT, FindingKind.TOO_FEW_TASKS):
        is_settled = margin is not None and (not gated or gated.verdict is GateVerdict.PASS)
        kind = FindingKind.EQUIVALENT if is_settled else FindingKind.TOO_FEW_TASKS
    needed = gated.tasks_needed if gated and kind is FindingKind.TOO_FEW_TASKS else None
    statements = [Statement(_noise(noise))] if noise else []
    statements += [_with_strength(loss, contrast) for loss in dropped_groups(contrast)[:_MOST_GROUPS]]
    if contrast.paired.traits.has_transcripts:
        statements += [*_process(contrast), *_failures(contrast)]
    if contrast.paired.traits.is_solved_or_failed:
        statements += _flips(contrast, has_control=bool(noise))
    else:
        statements = _with_agreement(contrast, statements)
    headline = _headline(kind, contrast, gated, margin)
    return Finding(contrast, kind, headline, [_score(contrast, margin), *statements], needed)


def _equivalent_within(contrast: Contrast, gated: Gated | None) -> float | None:
    """Return the margin that success is within in both directions. With a gate, that is the policy's."""
    margin = gated.margin_met if gated else contrast.margin
    return margin if margin is not None and replace(contrast.equivalence, margin=margin).holds else None


def repair_finding(effect: RepairEffect) -> Finding:
    contrast, channel = effect.contrast, effect.channel
    target = contrast.differences[f"errors/{channel}"]
    headline = f"No clear effect of the repair prompt on {channel} errors"
    if target.significant:
        headline = f"The repair prompt {'raised' if target.difference > 0 else 'cut'} {channel} errors"
    moved = [found for found in effect.differences[1:] if found.difference]
    shown = {found.measure: found for found in (target, contrast.differences["success"], *moved)}
    statements = [
        Statement(f"{describe(found, contrast)}.{_certainty(found)}", name) for name, found in shown.items()
    ]
    if extra := effect.beyond_baseline:
        text = (
            f"Beyond what it did for the baseline, the prompt moved {channel} errors by "
            f"{change(extra.difference, is_share=False)} an episode (95% interval {span(extra)})."
        )
        statements.append(Statement(text + _certainty(extra)))
    return Finding(contrast, REPAIR, headline, statements)


def _headline(kind: FindingKind, contrast: Contrast, gated: Gated | None, margin: float | None) -> str:
    score, traits = contrast.differences["success"], contrast.paired.traits
    lead = traits.score.capitalize()
    if score.significant:
        lead += (
            f" {'rose' if score.difference > 0 else 'dropped'} by {abs(score.difference) * 100:.1f} points"
        )
    else:
        lead += " flat" if abs(score.difference) < contrast.margin else " unclear"
    match kind:
        case FindingKind.KIND_DROPPED if contrast.tools:
            return f"{lead}, but it fell on one tool"
        case FindingKind.KIND_DROPPED:
            return f"{lead}, but success fell on one kind of task"
        case FindingKind.ERRORS_AMPLIFIED:
            return f"{lead}, but errors amplified"
        case FindingKind.PROCESS_CHANGED:
            return f"{lead}, but the process changed"
        case FindingKind.TOO_FEW_TASKS if gated and gated.verdict is GateVerdict.PASS:
            return "No significant change, and within the policy's limits"
        case FindingKind.TOO_FEW_TASKS if gated and gated.verdict is GateVerdict.FAIL:
            return "A check fails, though no change here is significant"
        case FindingKind.TOO_FEW_TASKS if gated and gated.tasks_needed:
            return f"Undecided: it would take about {gated.tasks_needed:,} {traits.task}s"
        case FindingKind.TOO_FEW_TASKS if gated:
            return "Undecided: no change is significant, but not every check passes"
        case FindingKind.TOO_FEW_TASKS:
            return f"Undecided: there are too few {traits.task}s to tell"
        case FindingKind.TOO_FEW_SOLVED if traits.is_solved_or_failed:
            return "The baseline solves too few tasks to tell"
        case FindingKind.TOO_FEW_SOLVED:
            return "The baseline agrees with the recording too seldom to tell"
        case FindingKind.EQUIVALENT if not traits.has_transcripts:
            return f"Success is equivalent within {(margin or 0) * 100:g} points"
        case FindingKind.EQUIVALENT:
            return f"Equivalent within {(margin or 0) * 100:g} points; no other change found"
    return lead


def _score(contrast: Contrast, margin: float | None) -> Statement:
    score, paired = contrast.differences["success"], contrast.paired
    text = f"{describe(score, contrast)}, on {counted(paired.tasks, paired.traits.task)}."
    # Where the interval leaves out zero, a bare "not significant" would read as a contradiction.
    if strength := _strength(score):
        text += strength
    elif score.difference:
        text += " The change is not significant."
    if margin is not None and score.baseline > margin:
        text += f" It is equivalent within {margin * 100:g} points."
    if by_kind := interval_by_kind(paired, score):
        low, high = (change(end, is_share=True) for end in by_kind)
        text += (
            f" By kind of task, of which there are {len(contrast.kinds)}, the interval is {low} to {high}."
        )
    return Statement(text, "success")


def _noise(noise: Noise) -> str:
    contrast = noise.contrast
    score, flips = contrast.differences["success"], contrast.flips
    points = f"{change(score.difference, is_share=True)} points"
    text = f"Noise: running the baseline again ({contrast.candidate}) changed "
    if contrast.paired.traits.is_solved_or_failed:
        lost, gained = round(flips.lost, 1), round(flips.gained, 1)
        text += f"success by {points}, with {lost:g} tasks lost and {gained:g} gained."
    else:
        text += (
            f"the share of replies that agree by {points}. It fell in {score.tasks_down} conversations and "
            f"rose in {score.tasks_up}."
        )
    if noise.is_greedy:
        text += " At temperature 0 the seed has no effect, so this is only the engine's own noise."
    return text


def _with_agreement(contrast: Contrast, others: list[Statement]) -> list[Statement]:
    """Give the agreement and the cut-offs first, whether or not they changed significantly."""
    names = [name for name in contrast.differences if name.startswith(("agreement/", "termination/cut_off"))]
    statements = []
    for found in (contrast.differences[name] for name in names):
        if found.baseline or found.candidate:
            statements.append(_with_strength(found, contrast))
    return statements + [statement for statement in others if statement.measure not in names]


def _process(contrast: Contrast) -> Iterator[Statement]:
    measures = process_changes(contrast)
    significant = {found.measure: found for found in measures if found.significant}
    # A channel's count says more than its incidence.
    repeats = {name.replace("errors/", "incidence/") for name in significant if name.startswith("errors/")}
    changes = [found for name, found in significant.items() if name not in repeats]
    for found in changes[:_MOST_CHANGES]:
        yield _with_strength(found, contrast)
    total = contrast.differences["errors/all"]
    open_questions = [total] if (total.baseline or total.candidate) and not total.significant else []
    leads = [
        found
        for found in measures
        if found.p <= ALPHA
        and not found.significant
        and found.member != total.member
        and not found.measure.startswith("incidence/")
    ]
    for found in open_questions + sorted(leads, key=lambda lead: lead.p)[:_MOST_LEADS]:
        yield Statement(f"{describe(found, contrast)}.{_doubt(found)}", found.measure)


def _failures(contrast: Contrast) -> Iterator[Statement]:
    shifted = [share for share in contrast.failure_profile if share.significant]
    if not shifted:
        return
    moves = sorted(contrast.failure_profile, key=lambda share: share.candidate - share.baseline)
    fell, rose = (
        f"{move.kind} from {move.baseline:.0%} to {move.candidate:.0%}" for move in (moves[0], moves[-1])
    )
    p = p_value(min(share.p_adjusted for share in shifted))
    yield Statement(
        f"Failures changed kind: {rose} of them, {fell}. Adjusted p {p}.", f"failed_by/{moves[-1].kind}"
    )


def _flips(contrast: Contrast, *, has_control: bool) -> Iterator[Statement]:
    flips = contrast.flips
    if not (flips.lost or flips.gained):
        return
    text = f"Tasks that flipped: {round(flips.lost, 1):g} lost and {round(flips.gained, 1):g} gained"
    if flips.noise is not None:
        text += f" in a trial. Between the baseline's own trials, {round(flips.noise, 1):g} flip each way."
    elif has_control or not contrast.paired.traits.has_transcripts:
        text += "."
    else:
        text += ". With one trial and no --control, the baseline's own flips are unknown."
    yield Statement(text, "success")


def _with_strength(found: Difference, contrast: Contrast) -> Statement:
    return Statement(f"{describe(found, contrast)}.{_strength(found)}", found.measure)


def _strength(found: Difference) -> str:
    if found.significant:
        return f" Adjusted p {p_value(found.p_adjusted)}."
    return _doubt(found) if found.p <= ALPHA else ""


def _doubt(found: Difference) -> str:
    if not found.difference:
        return ""
    return (
        f" Not established: this could be chance (p {p_value(found.p)} on its own, and "
        f"{p_value(found.p_adjusted)} adjusted for all tests)."
    )


def _certainty(found: Difference) -> str:
    return _strength(found) if found.significant else _doubt(found)
