"""One run's episodes and its manifest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path

from pydantic import Field

from qagent_mlflow.analysis.facts import EpisodeFacts, facts_of
from qagent_mlflow.analysis.summary import Summary, summarize_facts
from qagent_mlflow.episode import Episode, Record
from qagent_mlflow.manifest import Manifest, ServerChanges
from qagent_mlflow.role import Role


@dataclass(frozen=True)
class Origin:
    """The command that made a stored run. For a run of a sweep, that is the sweep."""

    # sweep, search or evaluate.
    command: str
    # The command's output folder, or else its MLflow run. Either has its config.
    folder: Path | None = None
    run_id: str | None = None
    # The --precision of an evaluation, if its config does not say it.
    precision: str | None = None
    # How many candidates the sweep has now, which can be more than when this run was played.
    candidates: int = 1
    reuses_baseline: bool = False
    # The SOURCE of the run itself.
    source: str = field(default="", compare=False)


class PriorAttempts(Record):
    """The other chances that a candidate has had, as its sweep or the registry counted them."""

    # How many candidates were tried, of which any that passes could ship.
    candidates: int = Field(1, gt=0)
    # How often the same weights were judged on fewer tasks.
    extensions: int = Field(0, ge=0)
    # How many candidates of earlier sweeps and gates were judged against the same baseline run.
    earlier_candidates: int = Field(0, ge=0)


@dataclass(frozen=True)
class Run:
    """One model's episodes, with their manifest if they came with one."""

    name: str
    episodes: Sequence[Episode]
    manifest: Manifest | None
    role: Role | None = None
    origin: Origin | None = None
    # If an earlier command played some of the episodes: the Unix time at which this command began.
    reused_before: float | None = None

    @property
    def label(self) -> str:
        """The label of the run's precision, which its repair runs share."""
        return (self.manifest and self.manifest.weights.precision) or self.name

    @property
    def sweep_candidates(self) -> int:
        """How many candidates were tried together with this one, itself included."""
        recorded = self.manifest and self.manifest.sweep_candidates
        return max(recorded or 1, self.origin.candidates if self.origin else 1)

    @property
    def is_unfinished(self) -> bool:
        """Whether its manifest shows that episodes are missing."""
        if not self.manifest:
            return False
        return not self.manifest.finished or len(self.episodes) < self.manifest.planned

    @cached_property
    def facts(self) -> list[EpisodeFacts]:
        """Each episode's facts. Analysis reads these, since `episodes` parses a large run at each access."""
        return [facts_of(episode, index) for index, episode in enumerate(self.episodes)]

    @cached_property
    def summary(self) -> Summary:
        return summarize_facts(self.facts)

    @cached_property
    def server_changes(self) -> ServerChanges:
        """What the server did that changed the test. Without a manifest, the episodes show it."""
        if self.manifest:
            return self.manifest.server_changes
        return reduce(ServerChanges.including, self.episodes, ServerChanges())

    def has_same_episodes(self, other: "Run") -> bool:
        return self.facts == other.facts and self.episodes == other.episodes
