"""A run, as every analysis takes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from qagent_mlflow.analysis.caveats import run_caveats, suites_that_parse
from qagent_mlflow.analysis.facts import EpisodeFacts, facts_of
from qagent_mlflow.analysis.server_changes import server_changes
from qagent_mlflow.analysis.summary import Summary, summarize_facts
from qagent_mlflow.episode import Episode
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.role import Role


@dataclass(frozen=True)
class Origin:
    """The command that made a stored run. For a run of a sweep, that is the sweep."""

    # The shell command that starts it afresh from its stored config. Flags can be added to its end.
    again: str
    # The shell command that finishes it.
    resume: str
    # How many candidates the sweep has now, which can be more than when this run was played.
    candidates: int = 1
    # For a sweep that reused a stored baseline: the shell command that plays that baseline afresh.
    baseline_again: str | None = None


@dataclass(frozen=True)
class Run:
    """One model's episodes, with their manifest if they came with one."""

    name: str
    episodes: Sequence[Episode]
    manifest: Manifest | None
    role: Role | None = None
    origin: Origin | None = None

    @property
    def label(self) -> str:
        """The label of the run's precision, which its repair runs share."""
        return (self.manifest and self.manifest.weights.precision) or self.name

    @property
    def sweep_candidates(self) -> int:
        """How many candidates were tried together with this one, itself included."""
        recorded = self.manifest and self.manifest.sweep_candidates
        return max(recorded or 1, self.origin.candidates if self.origin else 1)

    @cached_property
    def facts(self) -> list[EpisodeFacts]:
        """Each episode's facts. Analysis reads these, since `episodes` parses a large run at each access."""
        return [facts_of(episode, index) for index, episode in enumerate(self.episodes)]

    @cached_property
    def summary(self) -> Summary:
        return summarize_facts(self.facts)

    @cached_property
    def server_changes(self) -> list[str]:
        return list(server_changes(self.episodes, self.manifest))

    @property
    def caveats(self) -> list[str]:
        return self.caveats_against(None)

    def caveats_against(self, baseline: "Run | None") -> list[str]:
        """Return the caveats, without blaming a tool parser that works for the baseline."""
        parsed = self.suites_parsed_in(baseline)
        return list(run_caveats(self.facts, self.summary, self.manifest, self.server_changes, parsed))

    def suites_parsed_in(self, baseline: "Run | None") -> Summary:
        """Return the baseline's suites that show that this run's tool parser works."""
        if not (self.manifest and baseline and baseline.manifest):
            return {}
        return suites_that_parse(baseline.summary, baseline.manifest.engine, self.manifest.engine)
