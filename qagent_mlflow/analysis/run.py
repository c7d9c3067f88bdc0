"""A run, as every analysis takes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from qagent_mlflow.analysis.caveats import run_caveats
from qagent_mlflow.analysis.summary import Summary, summarize_episodes
from qagent_mlflow.episode import Episode
from qagent_mlflow.manifest import Manifest, Role


@dataclass(frozen=True)
class Run:
    """One model's episodes, with their manifest if they came with one."""

    name: str
    episodes: Sequence[Episode]
    manifest: Manifest | None
    role: Role | None = None

    @property
    def label(self) -> str:
        """The label of the run's precision, which its repair runs share."""
        return (self.manifest and self.manifest.weights.precision) or self.name

    @cached_property
    def summary(self) -> Summary:
        return summarize_episodes(self.episodes)

    @property
    def caveats(self) -> list[str]:
        return list(run_caveats(self.episodes, self.summary, self.manifest))
