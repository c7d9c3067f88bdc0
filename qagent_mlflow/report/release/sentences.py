"""Says in plain words what a check tests and what it found, and why a decision came out as it did."""

from collections.abc import Iterator

from qagent_mlflow.analysis.compare.wording import measure_name
from qagent_mlflow.analysis.gate.checks import Check, GateVerdict
from qagent_mlflow.analysis.gate.decision import EARLY_STOP, Decision
from qagent_mlflow.analysis.gate.rules import GROUPED, TOOL_AGREEMENT, Rule, RuleKind, more_is_better
from qagent_mlflow.analysis.measures import is_share

_MOST_KINDS = 40
_MOST_CHANGES = 3
_ERRORS = {
    "malformed_call": "malformed tool calls",
    "unknown_tool": "calls to tools that do not exist",
    "wrong_side_tool": "calls to the user's tools",
    "bad_arguments": "invalid tool arguments",
    "entity_not_found": "calls for records that do not exist",
    "rule_violation": "calls that break a rule of the domain",
    "other": "other failed calls",
    "user_side": "calls that the user made and that failed",
    "tool_name": "wrong tool names",
    "all": "failed tool calls",
}
_SUBJECTS = {
    "kind/success": "success on each kind of task",
    "tool/agreement": "agreement on each tool",
    "budget/1": "success with no failed call",
    "budget/2": "success with at most one failed call",
    "turns": "the agent's replies",
    "termination/cut_off": "episodes cut off by the token limit",
    "termination/context_overflow": "episodes that overflowed the context",
    "termination/empty_reply": "episodes that ended in an empty reply",
    "termination/max_turns": "episodes that ran out of turns",
    "termination/error_budget": "episodes that spent the error budget",
}


def check_title(check: Check, decision: Decision) -> str:
    """Return what the check is about, such as "Success" or "Malformed tool calls". It names no suite."""
    if not (rule := rule_of(check, decision)):
        return _capital(check.name, decision)
    # One measure may have a rule of each kind, and their titles must differ.
    kinds = {RuleKind.RELATIVE_MARGIN: ", relative to the baseline", RuleKind.FLOOR: ", against a floor"}
    if is_share(rule.measure) and rule.measure not in GROUPED:
        kinds[RuleKind.TRIPWIRE] = ", as a ratio"
    if not is_share(rule.measure):
        kinds[RuleKind.MARGIN] = ", as a difference"
    return _capital(_subject(rule.measure, is_replay=_is_replay(check, decision)), decision) + kinds.get(
        rule.kind, ""
    )


def check_sentence(check: Check, decision: Decision) -> str:
    """Return what the check found and what the policy allows. It names no suite."""
    if not (check.measure and (rule := rule_of(check, decision))):
        return check.reason or "No group of tasks is large enough to be judged on its own."
    # A grouped check's own reason lists every group that fell, and adds nothing if there is only one.
    more = "" if check.measure in GROUPED and check.reason.count("(from ") == 1 else check.reason
    return f"{_capital(_finding(check, rule, decision), decision)}. {more}".strip()


def main_check(decision: Decision) -> Check | None:
    """Return the check that best explains the verdict."""
    if decision.verdict is GateVerdict.PASS:
        bounds = [each for each in decision.checks if each.blocking and _is_bound(each)]
        return min(bounds, key=lambda each: (each.measure != "success", _room(each)), default=None)
    # A fault of the runs comes first, since no figure means much until it is mended.
    faults = [each for each in decision.open_checks if not (each.measure or each.needs_more_tasks)]
    if faults and decision.verdict is GateVerdict.INCONCLUSIVE:
        return faults[0]
    return min(
        decision.open_checks,
        key=lambda each: (not each.measure, not each.beyond_margin, each.measure != "success"),
        default=None,
    )


def main_reason(decision: Decision) -> str:
    """Return the main reason for the verdict. It is one sentence, but a fault also gets its remedy."""
    if not (check := main_check(decision)):
        return "The runs have nothing that the policy could check."
    if check.name == EARLY_STOP:
        return _stopped_early(check, decision)
    where = f"on {check.suite}, " if check.suite and len(_suites(decision)) > 1 else ""
    rule = rule_of(check, decision)
    if not (rule and check.measure):
        return f"On {check.suite}: {check.reason}" if where else check.reason
    finding = where + _finding(check, rule, decision)
    if decision.verdict is not GateVerdict.INCONCLUSIVE:
        return f"{_capital(finding, decision)}."
    if tasks := decision.tasks_needed.get(check.suite):
        return f"Undecided: {finding}, so {_more_tasks(tasks, check, decision)}."
    if check.suite in decision.tasks_needed:
        return f"Undecided: {finding}, which is too close for a practical number of tasks to decide."
    return f"Undecided: {finding}."


def rule_of(check: Check, decision: Decision) -> Rule | None:
    """Return the policy's rule that a check tested, or None for a condition on the runs."""
    suites = (each for each in decision.evidence if each.suite == check.suite)
    rules = (rule for each in suites for rule in decision.policy.rules(each.suite, each.kind))
    return next((rule for rule in rules if str(rule) == check.name), None)


def coverage(decision: Decision) -> Iterator[str]:
    """Say what the verdict covers, and what it does not."""
    for evidence in decision.evidence if decision.verdict is GateVerdict.PASS else ():
        if evidence.kind == "replay":
            yield (
                f"{evidence.suite}: the PASS covers single decisions in recorded histories, not whole tasks. "
                "It cannot show how errors add up, or whether a task would be solved."
            )
            continue
        kinds = len(set(evidence.task_kinds) - {""})
        count = f"{kinds} " if kinds > 1 else ""
        yield f"{evidence.suite}: the PASS covers the suite's own {count}kinds of task, and no others."
    for check in decision.checks:
        if small := check.kinds_too_small:
            more = f", and {len(small) - _MOST_KINDS} more" if len(small) > _MOST_KINDS else ""
            is_tools = check.name.startswith(TOOL_AGREEMENT)
            lack = "tools have too few agreeing calls" if is_tools else "kinds have too few solved tasks"
            yield (
                f"{check.suite}: these {lack} to judge on their own: {', '.join(small[:_MOST_KINDS])}{more}."
            )
    for suite, rules in decision.skipped.items():
        names = ", ".join(dict.fromkeys(rule.measure for rule in rules))
        cause = "the runs do not both record what they need"
        yield f"{suite}: the gate skipped the checks of {names}, because {cause}."


def allowed_changes(decision: Decision) -> Iterator[str]:
    """Sum up the significant changes of a candidate that passed, those for the worse first."""
    found = sorted(
        decision.allowed_changes, key=lambda each: (each[1].difference > 0) == more_is_better(each[1].measure)
    )
    changes = []
    for contrast, each in found:
        is_replay = contrast.paired.is_replay
        before, after = (_level(value, share=each.is_share) for value in (each.baseline, each.candidate))
        unit = "" if each.is_share else " per conversation" if is_replay else " per episode"
        verb = "rose" if each.difference > 0 else "fell"
        changes.append(f"{_subject(each.measure, is_replay=is_replay)} {verb} from {before} to {after}{unit}")
    changes += ["its failures are of other kinds"] * bool(decision.suites_with_other_failures)
    if len(changes) > _MOST_CHANGES + 1:
        changes[_MOST_CHANGES:] = [f"and {len(changes) - _MOST_CHANGES} more in the report's details"]
    if changes:
        yield f"It differs from the baseline in ways that the policy allows: {'; '.join(changes)}."


def _more_tasks(needed: int, check: Check, decision: Decision) -> str:
    is_replay = _is_replay(check, decision)
    verb, unit, source = ("replay", "conversations", "log") if is_replay else ("run", "tasks", "suite")
    manifest = decision.candidate.manifest
    suite = manifest.suites.get(check.suite) if manifest else None
    if suite and suite.available_tasks and suite.available_tasks < needed:
        return f"it would take about {needed:,} {unit}, and the {source} has {suite.available_tasks:,}"
    return f"{verb} about {needed:,} {unit}"


def _stopped_early(stop: Check, decision: Decision) -> str:
    broken = [each for each in decision.checks if each.blocking and _is_bound(each) and each.beyond_margin]
    check = min(broken, key=lambda each: each.measure != "success", default=None)
    if not (check and (rule := rule_of(check, decision))):
        return stop.reason
    where = f"on {check.suite}, " if len(_suites(decision)) > 1 else ""
    found = f"{where}{_movement(check, rule, decision)}; {_allowance(check, rule)}"
    return f"It was stopped after {len(decision.candidate.facts):,} episodes, because {found}."


def _finding(check: Check, rule: Rule, decision: Decision) -> str:
    """Return a check's figures as a clause, with no capital and no full stop."""
    doubt = ""
    if rule.kind is RuleKind.TRIPWIRE:
        doubt = ", which may be noise" if check.verdict is GateVerdict.INCONCLUSIVE else ""
        if check.verdict is GateVerdict.PASS and check.beyond_margin and check.estimate:
            doubt = ", which is within noise"
    elif check.verdict is not GateVerdict.FAIL and check.bound is not None:
        doubt = _worst_case(check, check.bound, rule)
    return f"{_movement(check, rule, decision)}{doubt}; {_allowance(check, rule)}"


def _movement(check: Check, rule: Rule, decision: Decision) -> str:
    subject, share = _subject(rule.measure, is_replay=_is_replay(check, decision)), is_share(rule.measure)
    if rule.measure in GROUPED:
        subject = _worst_group(check, decision)
    before, after = (_level(each or 0, share=share) for each in (check.baseline, check.candidate))
    unit = "" if share else " per conversation" if _is_replay(check, decision) else " per episode"
    if rule.kind is RuleKind.FLOOR:
        return f"{subject} reached {after}{unit}"
    if before == after:
        return f"{subject} stayed at {after}{unit}"
    verb = "rose" if (check.estimate or 0) > 0 else "fell"
    if share and rule.kind is not RuleKind.TRIPWIRE:
        return f"{subject} {verb} by {_points(check.estimate or 0)} ({before} to {after})"
    return f"{subject} {verb} from {before} to {after}{unit}"


def _worst_group(check: Check, decision: Decision) -> str:
    if check.measure == TOOL_AGREEMENT:
        return f"agreement on the calls of {check.group}"
    suites = (each for each in decision.evidence if each.suite == check.suite)
    tasks = sum(kind == check.group for each in suites for kind in each.task_kinds)
    return f"success on the {tasks:,} tasks of the kind {check.group}"


def _worst_case(check: Check, bound: float, rule: Rule) -> str:
    share = is_share(rule.measure)
    if rule.kind is RuleKind.FLOOR:
        return f", and could be as low as {_level(max(bound, 0), share=share)}"
    change = "loss" if more_is_better(rule.measure) else "rise"
    if bound * rule.sign >= 0:
        return f", which rules out a real {change}"
    size = _points(bound) if share else _level(abs(bound), share=False)
    if check.verdict is GateVerdict.PASS:
        return f", and any real {change} is under {size}"
    return f", but a real {change} of {size} is still possible"


def _allowance(check: Check, rule: Rule) -> str:
    share, margin = is_share(rule.measure), abs(check.margin or 0)
    if rule.kind is RuleKind.FLOOR:
        return f"the policy requires {_level(margin, share=share)}"
    if rule.kind is RuleKind.TRIPWIRE:
        part = f"{1 / rule.amount:.0%} of" if rule.sign > 0 else f"{rule.amount:g} times"
        return f"the policy {'requires' if rule.sign > 0 else 'allows'} {part} the baseline's"
    size = f"{round(100 * margin, 1):g}" if share else f"a change of {_level(margin, share=False)}"
    relative = f", which is {rule.amount:.0%} of the baseline's" * (rule.kind is RuleKind.RELATIVE_MARGIN)
    return f"the policy allows {size}{relative}"


def _subject(measure: str, *, is_replay: bool) -> str:
    group, _, name = measure.partition("/")
    if group in ("errors", "incidence"):
        having = "" if group == "errors" else "conversations with " if is_replay else "episodes with "
        return having + _ERRORS[name]
    if measure in _SUBJECTS and not (is_replay and group == "termination"):
        return _SUBJECTS[measure]
    if group == "budget":
        return f"success with fewer than {name} failed calls"
    text = measure_name(measure, is_replay=is_replay)
    return text if group == "verdict" else text[0].lower() + text[1:]


def _level(value: float, *, share: bool) -> str:
    if share:
        return f"{round(100 * value, 1):g}%"
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 1 if value >= 10 else 2):g}"


def _points(change: float) -> str:
    size = round(100 * abs(change), 1)
    return f"{size:g} point{'s' * (size != 1)}"


def _capital(text: str, decision: Decision) -> str:
    """A run's name keeps its case."""
    is_name = text.startswith((f"{decision.baseline.name} ", f"{decision.candidate.name} "))
    return text if is_name else text[:1].upper() + text[1:]


def _is_bound(check: Check) -> bool:
    return bool(check.measure) and check.kind != RuleKind.TRIPWIRE


def _room(check: Check) -> float:
    return abs((check.bound or 0) - (check.margin or 0))


def _is_replay(check: Check, decision: Decision) -> bool:
    return any(each.kind == "replay" for each in decision.evidence if each.suite == check.suite)


def _suites(decision: Decision) -> set[str]:
    return {each.suite for each in decision.checks} - {""}
