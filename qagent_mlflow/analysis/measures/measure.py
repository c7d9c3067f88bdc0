"""What a row of the table of measures holds."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from qagent_mlflow.analysis.measures.tally import Tally
from qagent_mlflow.episode import SuiteKind


class Unit(Enum):
    # From 0 to 1. Changes are shown in percentage points.
    SHARE = auto()
    # A number of events in each episode.
    COUNT = auto()


class Better(Enum):
    HIGHER = auto()
    LOWER = auto()


class Shown(Enum):
    """When the table of a run's results has a row for the measure."""

    ALWAYS = auto()
    IF_SEEN = auto()
    NEVER = auto()


class Digest(Enum):
    """An output that has room for only the main measures."""

    PARENT_RUN = auto()
    HISTORY = auto()
    LM_EVAL = auto()


class Grouping(StrEnum):
    """A way to split a suite. A measure within one group is named GROUPING/GROUP/MEASURE."""

    KIND = "kind"
    # A replay's decisions, by the tool that the recording calls.
    TOOL = "tool"
    # The same, by a tool that the model calls and the recorded conversation never does.
    UNASKED_TOOL = "unasked"
    TURN = "turn"
    PROMPT_LENGTH = "prompt"


class Within(NamedTuple):
    """A measure that is checked within each group, such as success within each kind of task."""

    grouping: Grouping
    measure: str


@dataclass(frozen=True)
class Measure:
    # Its name in policies, JSON and MLflow.
    name: str
    # A plain noun phrase in lower case. `{episode}` becomes the suite's noun for an episode.
    wording: str
    unit: Unit
    better: Better
    kinds: Collection[SuiteKind]
    # Returns None if the episode does not record the measure, and NaN if the measure does not apply to it.
    compute: Callable[[Tally], float | None]
    _: KW_ONLY
    # Another wording for some kinds of suite.
    wording_in: Mapping[SuiteKind, str] = field(default_factory=dict)
    # Whether comparisons test it, and whether a policy may name it.
    compared: bool = True
    gated: bool = True
    # Whether its checks are skipped, and do not prevent a PASS, if a run has no value of it.
    optional: bool = False
    # Whether a rise means that the agent makes more mistakes.
    is_mistake: bool = False
    # Whether it measures how long an episode is. Solving a task can take longer than giving up on it.
    is_length: bool = False
    # Whether it shows how the agent works and not how well, so that a gain in success outweighs it.
    is_habit: bool = False
    # Whether it only adds up other measures, so that a run's summary leaves it out.
    is_total: bool = False
    shown: Shown = Shown.IF_SEEN
    digests: Collection[Digest] = ()
    # It is also given within each group of these.
    groupings: Collection[Grouping] = ()
    # Set in a row that only a policy names, such as kind/success.
    within: Within | None = None

    @property
    def is_share(self) -> bool:
        return self.unit is Unit.SHARE

    @property
    def more_is_better(self) -> bool:
        return self.better is Better.HIGHER
