"""A decision's checks as the report draws them: each one's interval against its limit."""

from collections.abc import Sequence
from dataclasses import dataclass

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.groups import group_means, split_into_groups
from qagent_mlflow.analysis.gate.results import Check, Condition, Figures, GateVerdict
from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.measures.lookup import (
    GroupedName,
    is_share,
    measure_named,
    more_is_better,
)
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.report.page.tasks import TaskBook, Topic
from qagent_mlflow.report.release.sentences import check_sentence, check_title, main_result, result_name
from qagent_mlflow.report.wording import allowance, capital, change, in_group, level, measure_name

# The part of the axis's length that is left free at each end.
_PADDING = 0.12


@dataclass(frozen=True)
class Bar:
    """Positions are percentages of the axis's length."""

    low: float
    high: float
    estimate: float
    limit: float
    # Where a candidate that equals the baseline would lie.
    origin: float
    higher_is_better: bool
    limit_text: str
    origin_text: str
    # The estimate and its interval, with their unit.
    figures: str


@dataclass(frozen=True)
class GroupRow:
    name: str
    tasks: int
    baseline: float
    candidate: float
    is_too_small: bool


@dataclass(frozen=True)
class CheckRow:
    check: Check | Condition
    title: str
    sentence: str
    # None for a check that has no figures, such as a condition on the runs.
    bar: Bar | None
    topic: Topic | None
    # For a check of groups: each group's values, the worst first.
    groups: Sequence[GroupRow] = ()

    @property
    def rule(self) -> Rule | None:
        """The rule that was tested. None for a check that has no figures."""
        return self.check.rule if isinstance(self.check, Check) and self.check.figures else None

    @property
    def key(self) -> str:
        """The check's name in JSON and JUnit, with the group whose figures it has."""
        group = self.check.group if isinstance(self.check, Check) else None
        return f"{result_name(self.check)}, for {group}" if group else result_name(self.check)

    @property
    def status(self) -> str:
        if self.check.verdict is GateVerdict.PASS:
            return "passed"
        if not self.check.blocking:
            return "warning"
        return "failed" if self.check.verdict is GateVerdict.FAIL else "undecided"

    @property
    def remark(self) -> str:
        """Why a tripwire passed though its bar reaches beyond the limit. Empty for any other check."""
        if not (self.bar and self.rule and self.status == "passed") or self.rule.is_bound:
            return ""
        bar = self.bar
        beyond = [end < bar.limit if bar.higher_is_better else end > bar.limit for end in (bar.low, bar.high)]
        if all(beyond):
            return "Too few tasks differ for this tripwire to fail."
        return "A tripwire fails only if its whole bar is in the red." if any(beyond) else ""


@dataclass(frozen=True)
class Checks:
    # Failed first, then undecided, then those that only warn, and then the passed.
    rows: list[CheckRow]
    # The checks of something that happened in neither run, which have nothing to draw.
    never_seen: list[str]
    # The same, where the runs are too small for the check to pass.
    never_seen_undecided: list[str]
    # By suite, the checks that the runs cannot supply.
    skipped: dict[str, list[str]]

    def having(self, status: str) -> list[CheckRow]:
        return [row for row in self.rows if row.status == status]

    @property
    def main_topic(self) -> Topic | None:
        """The tasks behind the check that explains a FAIL or an INCONCLUSIVE, unless it is of success."""
        if not self.rows:
            return None
        first = self.rows[0]
        is_open = first.status in ("failed", "undecided") and first.rule and first.rule.measure != "success"
        return first.topic if is_open and first.topic and first.topic.entries else None

    @property
    def passed(self) -> int:
        return len(self.having("passed")) + len(self.never_seen)

    @property
    def tally(self) -> str:
        counts = {
            "failed": len(self.having("failed")),
            "undecided": len(self.having("undecided")) + len(self.never_seen_undecided),
            "with a warning": len(self.having("warning")),
            "passed": self.passed,
            "skipped": sum(map(len, self.skipped.values())),
        }
        return ", ".join(f"{count} {status}" for status, count in counts.items() if count)


def checks_of(decision: Decision, contrasts: Sequence[Contrast], book: TaskBook) -> Checks:
    by_suite = {contrast.suite: contrast for contrast in contrasts}
    rows, never_seen, undecided = [], list[str](), list[str]()
    for result in decision.results:
        title, sentence = check_title(result, decision), check_sentence(result, decision)
        if isinstance(result, Condition):
            rows.append(CheckRow(result, title, sentence, None, None))
            continue
        paired = decision.paired(result.suite)
        groups = _groups(result, paired)
        if _never_happened(result, groups):
            folded = never_seen if result.verdict is GateVerdict.PASS else undecided
            folded.append(f"{title} on {result.suite}" if len(decision.evidence) > 1 else title)
        elif not result.figures:
            rows.append(CheckRow(result, title, sentence, None, None, groups))
        else:
            bar = _bar(result.rule, result.figures, paired.traits.episode)
            topic = book.topic(by_suite.get(result.suite), _measure_behind(result))
            rows.append(CheckRow(result, title, sentence, bar, topic, groups))
    order, first = ["failed", "undecided", "warning", "passed"], main_result(decision)
    rows.sort(key=lambda row: (order.index(row.status), row.check is not first, bool(row.rule)))
    skipped = {}
    for suite, rules in decision.skipped.items():
        kind = decision.paired(suite).kind
        skipped[suite] = [f"{measure_name(rule.measure, kind)} ({allowance(rule)})" for rule in rules]
    return Checks(rows, never_seen, undecided, skipped)


def _never_happened(check: Check, groups: Sequence[GroupRow]) -> bool:
    """Return whether the check is of a harmful event that neither run has."""
    if check.rule.sign > 0 and (check.rule.is_bound or check.verdict is not GateVerdict.PASS or groups):
        return False
    values: Sequence[GroupRow | Figures] = groups or ([check.figures] if check.figures else [])
    return bool(values) and not any(value.baseline or value.candidate for value in values)


def _groups(check: Check, paired: Paired) -> list[GroupRow]:
    if not (within := measure_named(check.rule.measure).within):
        return []
    grouping, measure = within
    rows = []
    for name, group in split_into_groups(paired, grouping, measure).items():
        is_range = grouping in (Grouping.TURN, Grouping.PROMPT_LENGTH)
        title = capital(in_group(grouping, name).partition(" ")[2]) if is_range else name
        rows.append(
            GroupRow(title, group.tasks, *group_means(group, measure), name in check.groups_too_small)
        )
    return sorted(rows, key=lambda row: check.rule.sign * (row.candidate - row.baseline))


def _measure_behind(check: Check) -> str:
    within = measure_named(check.rule.measure).within
    if not (within and check.group):
        return check.rule.measure
    if within.grouping is Grouping.UNASKED_TOOL:
        # Only the run that calls a tool unasked has a value for that tool.
        return within.measure
    return str(GroupedName(within.grouping, check.group, within.measure))


def _bar(rule: Rule, figures: Figures, episode: str) -> Bar | None:
    if not figures.interval:
        return None
    share, is_floor = is_share(rule.measure), rule.kind is RuleKind.FLOOR
    origin = figures.baseline if is_floor else 0
    values = [*figures.interval, figures.estimate, figures.margin, origin]
    start, length = min(values), max(values) - min(values)

    def position(value: float) -> float:
        part = (value - start) / length if length else 0.5
        return round(100 * (_PADDING + (1 - 2 * _PADDING) * part), 1)

    def text(value: float) -> str:
        if not share and abs(value) >= 100:
            return f"{value:,.0f}" if is_floor else f"{value:+,.0f}"
        return (level if is_floor else change)(value, is_share=share)

    unit = f" per {episode}"
    if share:
        unit = "" if is_floor else " points"
    low, high, estimate, limit, unchanged = map(position, values)
    return Bar(
        low,
        high,
        estimate,
        limit,
        unchanged,
        more_is_better(rule.measure),
        f"limit {text(figures.margin)}",
        "baseline" if is_floor else "no change",
        f"{text(figures.estimate)}{unit}, interval {text(figures.interval[0])} to "
        f"{text(figures.interval[1])}",
    )
