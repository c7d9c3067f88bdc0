"""A decision's checks as the report draws them: each one's interval against its limit."""

from collections.abc import Sequence
from dataclasses import dataclass

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.wording import change, level
from qagent_mlflow.analysis.gate.checks import Check, GateVerdict
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.rules import KIND_SUCCESS, TOOL_AGREEMENT, RuleKind, more_is_better
from qagent_mlflow.analysis.measures import is_share
from qagent_mlflow.analysis.replay.measures import tool_measure
from qagent_mlflow.report.page.names import plain_name
from qagent_mlflow.report.page.tasks import TaskBook, Topic
from qagent_mlflow.report.release import check_sentence, check_title, main_check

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
class CheckRow:
    check: Check
    title: str
    sentence: str
    # None for a check that has no figures, such as a condition on the runs.
    bar: Bar | None
    topic: Topic | None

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
        if not (self.bar and self.check.kind == RuleKind.TRIPWIRE and self.status == "passed"):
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
    # By suite, the checks that the runs cannot supply.
    skipped: dict[str, list[str]]

    def having(self, status: str) -> list[CheckRow]:
        return [row for row in self.rows if row.status == status]

    @property
    def main_topic(self) -> Topic | None:
        """The tasks behind the check that explains a FAIL or an INCONCLUSIVE, unless it is of success."""
        first = self.rows[0] if self.rows else None
        is_open = first and first.status in ("failed", "undecided") and first.check.measure != "success"
        return first.topic if first and is_open and first.topic and first.topic.entries else None

    @property
    def passed(self) -> int:
        return len(self.having("passed")) + len(self.never_seen)

    @property
    def tally(self) -> str:
        counts = {
            "failed": len(self.having("failed")),
            "undecided": len(self.having("undecided")),
            "with a warning": len(self.having("warning")),
            "passed": self.passed,
            "skipped": sum(map(len, self.skipped.values())),
        }
        return ", ".join(f"{count} {status}" for status, count in counts.items() if count)


def checks_of(decision: Decision, contrasts: Sequence[Contrast], book: TaskBook) -> Checks:
    by_suite = {each.suite: each for each in contrasts}
    rows, never_seen = [], []
    for check in decision.checks:
        title = check_title(check, decision)
        if _never_happened(check):
            never_seen.append(title + f" on {check.suite}" * (len(decision.evidence) > 1))
            continue
        contrast = by_suite.get(check.suite)
        bar = _bar(check, is_replay=bool(contrast and contrast.paired.is_replay))
        topic = book.topic(contrast, _measure_behind(check))
        rows.append(CheckRow(check, title, check_sentence(check, decision), bar, topic))
    order, first = ["failed", "undecided", "warning", "passed"], main_check(decision)
    rows.sort(key=lambda row: (order.index(row.status), row.check is not first, bool(row.check.measure)))
    grouped = {KIND_SUCCESS: "Success on each kind of task", TOOL_AGREEMENT: "Agreement on each tool"}
    skipped = {
        suite: [
            f"{grouped.get(rule.measure) or plain_name(rule.measure) or rule.measure} ({rule.allowance})"
            for rule in rules
        ]
        for suite, rules in decision.skipped.items()
    }
    return Checks(rows, never_seen, skipped)


def _never_happened(check: Check) -> bool:
    is_quiet = check.kind == RuleKind.TRIPWIRE and check.verdict is GateVerdict.PASS
    return is_quiet and check.baseline == check.candidate == 0


def _measure_behind(check: Check) -> str | None:
    if check.group is None:
        return check.measure
    return tool_measure(check.group) if check.measure == TOOL_AGREEMENT else f"kind/{check.group}/success"


def _bar(check: Check, *, is_replay: bool) -> Bar | None:
    if not (check.measure and check.interval) or check.estimate is None or check.margin is None:
        return None
    share = check.group is not None or is_share(check.measure)
    is_floor = check.kind == RuleKind.FLOOR
    origin = (check.baseline or 0) if is_floor else 0
    values = [*check.interval, check.estimate, check.margin, origin]
    start, length = min(values), max(values) - min(values)

    def position(value: float) -> float:
        part = (value - start) / length if length else 0.5
        return round(100 * (_PADDING + (1 - 2 * _PADDING) * part), 1)

    def text(value: float) -> str:
        if not share and abs(value) >= 100:
            return f"{value:,.0f}" if is_floor else f"{value:+,.0f}"
        return (level if is_floor else change)(value, is_share=share)

    per = " per conversation" if is_replay else " per episode"
    unit = per if not share else "" if is_floor else " points"
    low, high, estimate, limit, unchanged = map(position, values)
    return Bar(
        low,
        high,
        estimate,
        limit,
        unchanged,
        more_is_better(check.measure),
        f"limit {text(check.margin)}",
        "baseline" if is_floor else "no change",
        f"{text(check.estimate)}{unit}, interval {text(check.interval[0])} to {text(check.interval[1])}",
    )
