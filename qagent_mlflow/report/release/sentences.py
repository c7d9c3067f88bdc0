"""Says in plain words what a check tests and what it found, and why a decision came out as it did."""

from collections.abc import Iterator

from qagent_mlflow.analysis.gate.conditions import StoppedAsFailing, TasksNotPlayed, TooFewTasks
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.guards import Doubt
from qagent_mlflow.analysis.gate.next_step import tasks_in_all
from qagent_mlflow.analysis.gate.results import Check, Condition, Figures, GateVerdict
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.measures.lookup import GroupedName, is_share, measure_named, more_is_better
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.report.conditions import condition_name, condition_reason
from qagent_mlflow.report.release.coverage import GROUP_NOUNS
from qagent_mlflow.report.release.records import Notice
from qagent_mlflow.report.wording import capital, rule_name, subject

_MOST_GROUPS = 40
_LACKS = {
    Grouping.KIND: "kinds have too few solved tasks",
    Grouping.TOOL: "tools have too few agreeing calls",
    Grouping.TURN: "ranges of turns have too few agreeing replies",
    Grouping.PROMPT_LENGTH: "lengths of prompt, in tokens, have too few successes",
}
_OF_A_TOOL = {
    Grouping.TOOL: "calls of {tool} with changed arguments",
    Grouping.UNASKED_TOOL: "conversations with an unasked call of {tool}",
}
_DOUBTS = {
    Doubt.NEAR_FAILING: ", which may be noise",
    Doubt.AGAINST_NEVER: ", which is too many to pass and too few to fail",
    Doubt.RISE: ", which is too clear a change to pass and too uncertain to fail",
    Doubt.OUTLIERS: ", because a few episodes have very many",
    Doubt.TOO_EARLY: ", on too few tasks to rule out a harm",
}


def result_name(result: Check | Condition) -> str:
    return rule_name(result.rule) if isinstance(result, Check) else condition_name(result)


def check_title(result: Check | Condition, decision: Decision) -> str:
    """Return what the check is about, such as "Success" or "Malformed tool calls". It names no suite."""
    if isinstance(result, Condition):
        return _capital(condition_name(result), decision)
    row = measure_named(result.rule.measure)
    title = capital(subject(row.name, decision.paired(result.suite).kind))
    # One measure may have a rule of each kind, and their titles must differ.
    match result.rule.kind:
        case RuleKind.RELATIVE_MARGIN:
            return f"{title}, relative to the baseline"
        case RuleKind.FLOOR:
            return f"{title}, against a floor"
        case RuleKind.TRIPWIRE if row.is_share and not row.within:
            return f"{title}, as a ratio"
        case RuleKind.MARGIN if not row.is_share:
            return f"{title}, as a difference"
    return title


def check_sentence(result: Check | Condition, decision: Decision) -> str:
    """Return what the check found and what the policy allows. It names no suite."""
    if isinstance(result, Condition):
        return condition_reason(result)
    if not result.figures:
        return remark(result) or "No group of tasks is large enough to be judged on its own."
    # The list of the groups that fell adds nothing if there is only one.
    more = "" if len(result.group_losses) == 1 else remark(result)
    return f"{capital(_finding(result, result.figures, decision))}. {more}".strip()


def remark(check: Check) -> str:
    """Say what a check's figures do not. For most checks that is nothing."""
    if check.is_credited and measure_named(check.rule.measure).is_mistake:
        return "These errors rose, but the candidate makes fewer errors in all, and solves no less."
    if check.is_credited:
        return "This only warns, because the candidate solves significantly more."
    if check.group_losses and (within := measure_named(check.rule.measure).within):
        has_failed = check.verdict is GateVerdict.FAIL
        if check.rule.sign > 0:
            what = "Success" if within.grouping is Grouping.KIND else "Agreement"
            verb = "fell" if has_failed else "may have fallen"
        else:
            what = capital(within.measure.replace("_", " "))
            verb = "rose" if has_failed else "may have risen"
        losses = (
            f"{loss.group} (from {loss.baseline:.0%} to {loss.candidate:.0%})" for loss in check.group_losses
        )
        return f"{what} {verb} on these {GROUP_NOUNS[within.grouping][1]}: {', '.join(losses)}."
    if not check.figures and check.verdict is not GateVerdict.PASS:
        return f"The runs do not both record {check.rule.measure}. Change the policy or the runs' settings."
    return ""


def main_result(decision: Decision) -> Check | Condition | None:
    """Return the check or the condition that best explains the verdict."""
    if decision.verdict is GateVerdict.PASS:
        return min(
            _bounds(decision), key=lambda check: (check.rule.measure != "success", _room(check)), default=None
        )
    measured = [cause for cause in decision.causes if isinstance(cause, Check) and cause.figures]
    others = [cause for cause in decision.causes if cause not in measured]
    # A fault of the runs comes first, since no figure means much until it is mended.
    faults = [cause for cause in others if not isinstance(cause, TooFewTasks | TasksNotPlayed)]
    if faults and decision.verdict is GateVerdict.INCONCLUSIVE:
        return faults[0]
    if measured:
        return min(measured, key=lambda check: (not check.beyond_margin, check.rule.measure != "success"))
    return others[0] if others else None


def main_reason(decision: Decision) -> str:
    """Return the main reason for the verdict. A fault also gets its remedy, and a loss its likely cause."""
    result = main_result(decision)
    if not result:
        return "The runs have nothing that the policy could check."
    if isinstance(result, StoppedAsFailing):
        return _stopped_early(result, decision)
    where = _where(result, decision)
    if isinstance(result, Condition) or not result.figures:
        reason = check_sentence(result, decision)
        return f"On {result.suite}: {reason}" if where else reason
    paired, finding = decision.paired(result.suite), where + _finding(result, result.figures, decision)
    if result.suite in decision.standings:
        finding = f"after {paired.tasks:,} {paired.traits.task}s, {finding}"
    if decision.verdict is not GateVerdict.INCONCLUSIVE:
        return f"{capital(finding)}.{_likely_cause(result, decision)}"
    if tasks := decision.tasks_needed.get(result.suite):
        return f"Undecided: {finding}, so {_more_tasks(tasks, result.suite, decision)}."
    if result.suite in decision.tasks_needed:
        return f"Undecided: {finding}. It is so near the limit that deciding may take very many tasks."
    if tasks_in_all(decision, result.suite) == paired.tasks:
        # Nothing forecasts when a tripwire's doubt will clear.
        return f"Undecided: {finding}, so {_more_tasks(2 * paired.tasks, result.suite, decision)}."
    return f"Undecided: {finding}."


def _likely_cause(main: Check, decision: Decision) -> str:
    """A fall in success says little by itself, so name the failed check of the harm that rose most."""
    if main.rule.sign < 0:
        return ""
    rises = {}
    for cause in decision.causes:
        if isinstance(cause, Check) and cause.figures and cause.suite == main.suite and cause.rule.is_guarded:
            row = measure_named(cause.rule.measure)
            if not (row.is_total or row.within):
                rises[_movement(cause, cause.figures, decision)] = cause.figures.estimate
    return f" {capital(max(rises, key=rises.__getitem__))}." if rises else ""


def other_causes(decision: Decision) -> list[str]:
    """Say what each check found that caused the verdict, except the one that the main reason gives."""
    main, sentences = main_result(decision), []
    for cause in decision.causes:
        if isinstance(cause, Check) and cause is not main:
            sentence = check_sentence(cause, decision)
            sentences.append(f"{cause.suite}: {sentence}" if len(decision.evidence) > 1 else sentence)
    return sentences


def coverage(decision: Decision) -> Iterator[Notice]:
    """Say what the verdict covers, and what it does not."""
    passed = decision.evidence if decision.verdict is GateVerdict.PASS else []
    for paired in passed:
        if paired.traits.is_solved_or_failed:
            kinds = len(set(paired.task_kinds) - {""})
            count = f"{kinds} " if kinds > 1 else ""
            text = f"the PASS covers the suite's own {count}kinds of task, and no others."
        else:
            text = (
                "the PASS covers single decisions in recorded histories, not whole tasks. It cannot show how "
                "errors add up, or whether a task would be solved."
            )
        yield Notice(text, paired.suite)
    for check in decision.checks:
        if small := check.groups_too_small:
            more = f", and {len(small) - _MOST_GROUPS} more" if len(small) > _MOST_GROUPS else ""
            within = measure_named(check.rule.measure).within
            lack = _LACKS[within.grouping if within else Grouping.KIND]
            yield Notice(
                f"these {lack} to judge on their own: {', '.join(small[:_MOST_GROUPS])}{more}.", check.suite
            )
    for suite, rules in decision.skipped.items():
        names = ", ".join(dict.fromkeys(rule.measure for rule in rules))
        cause = "the runs do not both record what they need"
        yield Notice(f"the gate skipped the checks of {names}, because {cause}.", suite)


def short_level(value: float, *, share: bool) -> str:
    if share:
        return f"{round(100 * value, 1):g}%"
    if value >= 100:
        return f"{value:,.0f}"
    return f"{round(value, 1 if value >= 10 else 2):g}"


def _more_tasks(needed: int, suite: str, decision: Decision) -> str:
    traits, available = decision.paired(suite).traits, tasks_in_all(decision, suite)
    if available and available < needed:
        more = f"{needed - available:,} more than the {traits.source} has"
        advice = "; add tasks to --command-tasks" if decision.paired(suite).kind == "command" else ""
        return f"it would take about {needed:,} {traits.task}s, which is {more}{advice}"
    if not decision.candidate.manifest:
        # Another program played them, and may have no more.
        return f"it would take about {needed:,} {traits.task}s, or more trials of these"
    return f"{traits.verb} about {needed:,} {traits.task}s"


def _stopped_early(stopped: StoppedAsFailing, decision: Decision) -> str:
    broken = [check for check in _bounds(decision) if check.beyond_margin]
    check = min(broken, key=lambda check: check.rule.measure != "success", default=None)
    if not (check and check.figures):
        return condition_reason(stopped)
    found = f"{_movement(check, check.figures, decision)}; {_allowance(check.rule, check.figures)}"
    played = len(decision.candidate.facts)
    return f"It was stopped after {played:,} episodes, because {_where(check, decision)}{found}."


def _finding(check: Check, figures: Figures, decision: Decision) -> str:
    """Return a check's figures as a clause, with no capital and no full stop."""
    doubt = ""
    if check.rule.is_bound:
        if check.verdict is not GateVerdict.FAIL and figures.bound is not None:
            doubt = _worst_case(check, figures.bound, figures.baseline)
    elif check.doubt:
        doubt = _DOUBTS[check.doubt]
    elif check.verdict is GateVerdict.PASS and check.beyond_margin and figures.estimate:
        doubt = ", which is within noise"
    if check.possible_rise:
        is_in_points = is_share(check.rule.measure)
        size = _points(check.possible_rise) if is_in_points else short_level(check.possible_rise, share=False)
        doubt += f", and a real rise of up to {size} could have been missed"
    return f"{_movement(check, figures, decision)}{doubt}; {_allowance(check.rule, figures)}"


def _movement(check: Check, figures: Figures, decision: Decision) -> str:
    paired, rule, share = decision.paired(check.suite), check.rule, is_share(check.rule.measure)
    within = measure_named(rule.measure).within
    if check.group is None or not within:
        what = subject(rule.measure, paired.kind)
    elif within.grouping is Grouping.KIND:
        what = f"success on the {paired.of_kind(check.group).sum():,} tasks of the kind {check.group}"
    elif within.grouping in _OF_A_TOOL and rule.sign < 0:
        what = _OF_A_TOOL[within.grouping].format(tool=check.group)
    elif within.grouping is Grouping.TOOL:
        what = f"agreement on the calls of {check.group}"
    else:
        what = subject(str(GroupedName(within.grouping, check.group, within.measure)), paired.kind)
    before, after = short_level(figures.baseline, share=share), short_level(figures.candidate, share=share)
    unit = "" if share else f" per {paired.traits.episode}"
    if rule.kind is RuleKind.FLOOR:
        return f"{what} reached {after}{unit}"
    if before == after:
        return f"{what} stayed at {after}{unit}"
    verb = "rose" if figures.estimate > 0 else "fell"
    if share and rule.is_bound:
        return f"{what} {verb} by {_points(figures.estimate)} ({before} to {after})"
    return f"{what} {verb} from {before} to {after}{unit}"


def _worst_case(check: Check, bound: float, baseline: float) -> str:
    rule, share = check.rule, is_share(check.rule.measure)
    if rule.kind is RuleKind.FLOOR:
        return f", and could be as low as {short_level(max(bound, 0), share=share)}"
    harm = "loss" if more_is_better(rule.measure) else "rise"
    if bound * rule.sign >= 0:
        return f", which rules out a real {harm}"
    # A share has only so far to fall, or to rise.
    if share and abs(bound) > (baseline if rule.sign > 0 else 1 - baseline):
        if check.verdict is GateVerdict.PASS:
            return ""
        return f", but the runs are too small to rule out a real {harm}"
    size = _points(bound) if share else short_level(abs(bound), share=False)
    if check.verdict is GateVerdict.PASS:
        return f", and any real {harm} is under {size}"
    return f", but a real {harm} of {size} is still possible"


def _allowance(rule: Rule, figures: Figures) -> str:
    share, margin = is_share(rule.measure), abs(figures.margin)
    if rule.kind is RuleKind.FLOOR:
        return f"the policy requires {short_level(margin, share=share)}"
    if rule.kind is RuleKind.TRIPWIRE:
        return _allowance_of_tripwire(rule, figures)
    size = f"{round(100 * margin, 1):g}" if share else f"a change of {short_level(margin, share=False)}"
    if rule.kind is RuleKind.RELATIVE_MARGIN:
        return f"the policy allows {size}, which is {rule.amount:.0%} of the baseline's"
    return f"the policy allows {size}"


def _allowance_of_tripwire(rule: Rule, figures: Figures) -> str:
    extra = _points(rule.allowance) if is_share(rule.measure) else short_level(rule.allowance, share=False)
    if rule.sign > 0:
        less = f", less {extra}" if rule.allowance else ""
        return f"the policy requires {1 / rule.amount:.0%} of the baseline's{less}"
    if not figures.baseline:
        rise = f"a rise of {extra}" if rule.allowance else "no rise"
        return f"the policy allows {rise} from none"
    plus = f", plus {extra}" if rule.allowance else ""
    return f"the policy allows {rule.amount:g} times the baseline's{plus}"


def _points(change: float) -> str:
    size = round(100 * abs(change), 1)
    return "1 point" if size == 1 else f"{size:g} points"


def _capital(text: str, decision: Decision) -> str:
    """A run's name keeps its case."""
    is_name = text.startswith((f"{decision.baseline.name} ", f"{decision.candidate.name} "))
    return text if is_name else capital(text)


def _bounds(decision: Decision) -> list[Check]:
    return [check for check in decision.checks if check.blocking and check.figures and check.rule.is_bound]


def _room(check: Check) -> float:
    return abs((check.figures.bound or 0) - check.figures.margin) if check.figures else 0


def _where(result: Check | Condition, decision: Decision) -> str:
    suites = {other.suite for other in decision.results} - {""}
    return f"on {result.suite}, " if result.suite and len(suites) > 1 else ""
