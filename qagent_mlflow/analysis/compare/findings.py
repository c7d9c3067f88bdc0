"""Summarizes a contrast in sentences that follow from its numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import ALPHA, Difference
from qagent_mlflow.analysis.compare.kinds import interval_by_kind
from qagent_mlflow.analysis.compare.noise import Noise
from qagent_mlflow.analysis.compare.wording import change, describe, p_value
from qagent_mlflow.analysis.replay.measures import AGREEMENTS

_MOST_CHANGES = 6
_MOST_LEADS = 2
_MOST_KINDS = 3
_ORDER = (
    "agreement errors ungrounded_ids failure path budget executor submission verdict termination incidence "
    "turns output_tokens"
).split()
# A replay's finding gives these whether or not they changed significantly.
_REPLAY_MEASURES = (*AGREEMENTS, "termination/cut_off")
_WORDS = "Score", "success fell on one kind of task", "tasks"
_REPLAY_WORDS = "Agreement", "it fell on one tool", "conversations"
# Two models never write quite as much as each other. A smaller change than this part is not a finding.
_LENGTHS, _LEAST_CHANGE_OF_LENGTH = ("turns", "output_tokens"), 0.1


class FindingKind(StrEnum):
    """The kinds of finding, the most serious first."""

    SCORE_DROPPED = "score_dropped"
    KIND_DROPPED = "kind_dropped"
    ERRORS_AMPLIFIED = "errors_amplified"
    PROCESS_CHANGED = "process_changed"
    TOO_FEW_TASKS = "too_few_tasks"
    TOO_FEW_SOLVED = "too_few_solved"
    SCORE_ROSE = "score_rose"
    EQUIVALENT = "equivalent"


@dataclass(frozen=True)
class Statement:
    text: str
    # The measure whose tasks are the evidence, or `failed_by/KIND` for a kind of failure.
    measure: str | None = None


@dataclass(frozen=True)
class Finding:
    contrast: Contrast
    kind: FindingKind
    headline: str
    statements: list[Statement]
    # About how many tasks the gate would need in all, if it cannot decide.
    tasks_needed: int | None


def summarize_contrast(
    contrast: Contrast, tasks_needed: Callable[[Contrast], int | None], noise: Noise | None
) -> Finding:
    """Summarize a contrast whose p-values were already corrected for their family."""
    kind = _kind(contrast)
    needed = tasks_needed(contrast) if kind is FindingKind.TOO_FEW_TASKS else None
    statements = [
        _score(contrast),
        *([Statement(noise.describe())] if noise else []),
        *(
            Statement(f"{describe(each, contrast)}. Adjusted p {p_value(each.p_adjusted)}.", each.measure)
            for each in _dropped_kinds(contrast)[:_MOST_KINDS]
        ),
        *_process(contrast),
        *_failures(contrast),
        *_flips(contrast, has_control=bool(noise)),
    ]
    if contrast.paired.is_replay:
        statements[1:] = _with_agreement(contrast, statements[1:])
    return Finding(contrast, kind, _headline(kind, contrast, needed), statements, needed)


def _with_agreement(contrast: Contrast, others: list[Statement]) -> list[Statement]:
    shown = [each for name in _REPLAY_MEASURES if (each := contrast.differences.get(name))]
    statements = [
        Statement(f"{describe(each, contrast)}.{_strength(each)}", each.measure)
        for each in shown
        if each.baseline or each.candidate
    ]
    return statements + [each for each in others if each.measure not in _REPLAY_MEASURES]


def _strength(found: Difference) -> str:
    if found.significant:
        return f" Adjusted p {p_value(found.p_adjusted)}."
    return _doubt(found) if found.p <= ALPHA else ""


def _kind(contrast: Contrast) -> FindingKind:
    score = contrast.differences["success"]
    changes = [each for each in _process_measures(contrast) if each.significant]
    if score.significant and score.difference < 0:
        return FindingKind.SCORE_DROPPED
    if _dropped_kinds(contrast):
        return FindingKind.KIND_DROPPED
    if any(
        each.measure.startswith(("errors/", "incidence/", "failure/wrong_write", "ungrounded_ids"))
        and each.difference > 0
        for each in changes
    ):
        return FindingKind.ERRORS_AMPLIFIED
    if score.significant:
        return FindingKind.SCORE_ROSE
    if changes or any(each.significant for each in contrast.failure_profile):
        return FindingKind.PROCESS_CHANGED
    # Such a baseline could lose every solve and stay within the margin.
    if score.baseline <= contrast.margin:
        return FindingKind.TOO_FEW_SOLVED
    return FindingKind.EQUIVALENT if contrast.equivalence.holds else FindingKind.TOO_FEW_TASKS


def _headline(kind: FindingKind, contrast: Contrast, needed: int | None) -> str:
    score = contrast.differences["success"]
    points = f"{abs(score.difference) * 100:.1f} points"
    noun, group, tasks = _REPLAY_WORDS if contrast.paired.is_replay else _WORDS
    if score.significant:
        lead = f"{noun} {'rose' if score.difference > 0 else 'dropped'} by {points}"
    else:
        lead = f"{noun} flat" if abs(score.difference) < contrast.margin else f"{noun} unclear"
    undecided = f"run about {needed:,} {tasks}" if needed else f"there are too few {tasks} to tell"
    return {
        FindingKind.KIND_DROPPED: f"{lead}, but {group}",
        FindingKind.ERRORS_AMPLIFIED: f"{lead}, but errors amplified",
        FindingKind.PROCESS_CHANGED: f"{lead}, but the process changed",
        FindingKind.TOO_FEW_TASKS: f"Undecided: {undecided}",
        FindingKind.TOO_FEW_SOLVED: "The baseline agrees with the recording too seldom to tell"
        if contrast.paired.is_replay
        else "The baseline solves too few tasks to tell",
        FindingKind.EQUIVALENT: f"Equivalent within {contrast.margin * 100:g} points; no other change found",
    }.get(kind, lead)


def _score(contrast: Contrast) -> Statement:
    score, tasks = contrast.differences["success"], len(contrast.paired.tasks)
    unit = "conversation" if contrast.paired.is_replay else "task"
    text = f"{describe(score, contrast)}, on {tasks:,} {unit}{'s' * (tasks != 1)}."
    if score.significant:
        text += f" Adjusted p {p_value(score.p_adjusted)}."
    elif score.p <= ALPHA:
        # Its interval leaves out zero, so a bare "not significant" would read as a contradiction.
        text += _doubt(score)
    elif score.difference:
        text += " The change is not significant."
    if contrast.equivalence.holds and score.baseline > contrast.margin:
        text += f" It is equivalent within {contrast.margin * 100:g} points."
    if by_kind := interval_by_kind(contrast.paired, score):
        low, high = (change(each, is_share=True) for each in by_kind)
        text += (
            f" By kind of task, of which there are {len(contrast.kinds)}, the interval is {low} to {high}."
        )
    return Statement(text, "success")


def _dropped_kinds(contrast: Contrast) -> list[Difference]:
    scores = [each.differences["success"] for each in contrast.kinds]
    scores += [each.differences["agreement/arguments"] for each in contrast.tools]
    return [each for each in scores if each.significant and each.difference < 0] if len(scores) > 1 else []


def _process_measures(contrast: Contrast) -> list[Difference]:
    """Return one measure for each distinct test, except those that repeat success or are the user's doing."""
    score = contrast.differences["success"]
    others = [each for each in contrast.differences.values() if each is not score and each.member]
    # A budget shows something of its own only where its gap is not the score's.
    budgets = [
        each for each in others if each.measure.startswith("budget/") and each.difference != score.difference
    ]
    if score.significant:
        budgets = [each for each in budgets if abs(each.difference - score.difference) >= contrast.margin]
    kept = [
        each
        for each in others
        if not each.measure.startswith("budget/")
        and (each.measure not in _LENGTHS or abs(each.difference) >= _LEAST_CHANGE_OF_LENGTH * each.baseline)
    ]
    kept += sorted(budgets, key=lambda each: (each.p, -abs(each.difference)))[:1]
    distinct: dict[object, Difference] = {}
    for each in sorted(kept, key=lambda each: _ORDER.index(each.measure.partition("/")[0])):
        if each.member != score.member and not each.measure.endswith("/user_side"):
            distinct.setdefault(each.member, each)
    return list(distinct.values())


def _process(contrast: Contrast) -> Iterator[Statement]:
    measures = _process_measures(contrast)
    changes = [each for each in measures if each.significant]
    named = {each.measure for each in changes}
    changes = [
        each
        for each in changes
        if not (
            each.measure.startswith("incidence/") and each.measure.replace("incidence", "errors") in named
        )
    ]
    for each in changes[:_MOST_CHANGES]:
        yield Statement(f"{describe(each, contrast)}. Adjusted p {p_value(each.p_adjusted)}.", each.measure)
    total = contrast.differences["errors/all"]
    open_questions = [] if total.significant or not (total.baseline or total.candidate) else [total]
    leads = [
        each
        for each in measures
        if each.p <= ALPHA
        and not each.significant
        and each.member != total.member
        and not each.measure.startswith("incidence/")
    ]
    for each in open_questions + sorted(leads, key=lambda each: each.p)[:_MOST_LEADS]:
        yield Statement(f"{describe(each, contrast)}.{_doubt(each)}", each.measure)


def _doubt(found: Difference) -> str:
    if not found.difference:
        return ""
    return (
        f" Not established: this could be chance (p {p_value(found.p)} on its own, and "
        f"{p_value(found.p_adjusted)} adjusted for all tests)."
    )


def _failures(contrast: Contrast) -> Iterator[Statement]:
    if not (shifted := [each for each in contrast.failure_profile if each.significant]):
        return
    moves = sorted(contrast.failure_profile, key=lambda each: each.candidate - each.baseline)
    fell, rose = (
        f"{each.kind} from {each.baseline:.0%} to {each.candidate:.0%}" for each in (moves[0], moves[-1])
    )
    p = p_value(min(each.p_adjusted for each in shifted))
    yield Statement(
        f"Failures changed kind: {rose} of them, {fell}. Adjusted p {p}.", f"failed_by/{moves[-1].kind}"
    )


def _flips(contrast: Contrast, *, has_control: bool) -> Iterator[Statement]:
    flips = contrast.flips
    if contrast.paired.is_replay or not (flips.lost or flips.gained):
        return
    text = f"Tasks that flipped: {round(flips.lost, 1):g} lost and {round(flips.gained, 1):g} gained"
    if flips.noise is None:
        text += (
            "." if has_control else ". With one trial and no --control, the baseline's own flips are unknown."
        )
    else:
        text += f" in a trial. Between the baseline's own trials, {round(flips.noise, 1):g} flip each way."
    yield Statement(text, "success")
