"""The values that the terminal, the report, Markdown and JSON all render. Their texts are not escaped."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.report.commands import Step
from qagent_mlflow.report.stack import StackDifference

# In place of a verdict, for a candidate that could not be built or run.
ERROR = "error"


@dataclass(frozen=True)
class Figure:
    """One of a candidate's costs, beside the baseline's."""

    # One of size, throughput, latency_median, latency_p95 and memory.
    key: str
    title: str
    # In bytes, tokens a second or seconds.
    value: float
    baseline_value: float | None
    # The same with their units, such as "2.10 GB". The baseline's is empty if it is unknown.
    text: str
    baseline_text: str

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline_value if self.baseline_value else None

    @property
    def change(self) -> str:
        """The difference from the baseline, such as "-69%". Empty if the baseline's figure is unknown."""
        return "" if self.ratio is None else f"{round(100 * (self.ratio - 1)):+d}%"

    def __str__(self) -> str:
        return f"{self.text} ({self.change})" if self.change else self.text


@dataclass(frozen=True)
class Notice:
    """Something that a reader must know before acting on a verdict."""

    text: str
    suite: str = ""
    # The runs that it is about. Empty if it is about the only candidate, or about the release as a whole.
    runs: tuple[str, ...] = ()
    is_about_every_run: bool = False

    @property
    def sentence(self) -> str:
        """The text after the name of its suite, without the names of its runs."""
        return f"{self.suite}: {self.text}" if self.suite else self.text

    def __str__(self) -> str:
        who = "Every run" if self.is_about_every_run else ", ".join(self.runs)
        return f"{who}: {self.sentence}" if who else self.sentence


@dataclass(frozen=True)
class NotChecked:
    """One thing that a verdict does not cover. See `Unchecked`."""

    what: str
    count: int
    names: tuple[str, ...]
    # A noun phrase, such as "the meaning of 100 text replies".
    text: str


def not_checked_line(items: Sequence[NotChecked]) -> str:
    return f"Not checked: {'; '.join(item.text for item in items)}." if items else ""


@dataclass(frozen=True)
class Candidate:
    name: str
    baseline: str
    # PASS, FAIL, INCONCLUSIVE or ERROR. A search also has dropped and skipped.
    verdict: str
    # The main reason for the verdict.
    reason: str
    # None if the candidate was not played.
    decision: Decision | None = None
    # The checkpoint's bytes, and the mean bits of a weight. Either may be unknown.
    size: Figure | None = None
    bits: float | None = None
    stack: list[StackDifference] = field(default_factory=list)
    # Its speed and memory, where they were measured as the baseline's were.
    gains: list[Figure] = field(default_factory=list)
    # Why some of those figures are missing, or what limits them.
    gains_note: str = ""
    # For a PASS: what it covers, and what it does not.
    covers: list[str] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)

    @property
    def figures(self) -> list[Figure]:
        return [self.size, *self.gains] if self.size else self.gains

    @property
    def size_text(self) -> str:
        if self.size:
            return str(self.size)
        return f"{self.bits:.3g} bits a weight" if self.bits else ""


@dataclass(frozen=True)
class Release:
    # PASS if a candidate may ship, FAIL if all of them failed, and otherwise INCONCLUSIVE.
    verdict: str
    # One sentence that names the candidate to ship, or says that there is none.
    headline: str
    # None also when several sweeps are compared, since the headline then names one for each.
    ship: str | None
    candidates: list[Candidate]
    # A sentence that names the policy, and any correction for several candidates.
    policy: str
    # The commands to run next, the most promising first.
    steps: list[Step] = field(default_factory=list)
    # The gate on the baseline's second run. Its reason says what that means for the other verdicts.
    control: Candidate | None = None
    # Arms that failed, doubts about a PASS and faults of the set-up.
    notices: list[Notice] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self.notices))

    @property
    def is_corrected(self) -> bool:
        """Whether the gate asked for stronger evidence, because a candidate had more than one chance."""
        decisions = (candidate.decision for candidate in self.candidates if candidate.decision)
        return any(decision.alpha < decision.policy.settings.alpha for decision in decisions)

    @property
    def baselines(self) -> list[str]:
        return list(dict.fromkeys(candidate.baseline for candidate in self.candidates))

    def against(self, baseline: str) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.baseline == baseline]

    def baseline_figures(self, baseline: str) -> dict[str, str]:
        """Return the text of each figure that a baseline has, by its key."""
        figures = (figure for candidate in self.against(baseline) for figure in candidate.figures)
        return {figure.key: figure.baseline_text for figure in figures}

    @property
    def nearest(self) -> Candidate | None:
        """The candidate to ship, or else the first of those that came nearest to a PASS."""

        def distance(candidate: Candidate) -> tuple[bool, bool, bool]:
            return candidate.name != self.ship, not candidate.decision, candidate.verdict == "FAIL"

        return min(self.candidates, key=distance, default=None)

    @property
    def not_checked(self) -> list[NotChecked]:
        return self.nearest.not_checked if self.nearest else []

    @property
    def not_checked_line(self) -> str:
        return not_checked_line(self.not_checked)

    @property
    def covers(self) -> list[str]:
        """What the PASS of the candidate to ship covers."""
        chosen = (candidate for candidate in self.candidates if self.ship in (candidate.name, None))
        return list(dict.fromkeys(text for candidate in chosen for text in candidate.covers))
