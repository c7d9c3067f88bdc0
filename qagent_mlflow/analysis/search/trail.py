"""What a search tried, and what it found."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.analysis.gate.checks import rules_for
from qagent_mlflow.analysis.gate.decision import Decision
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import Attempt, Outcome, search_verdict
from qagent_mlflow.analysis.stats.gaffke import gaffke_bounds
from qagent_mlflow.manifest import Weights

# Enough for a candidate and its baseline to go on to twice their cap.
_MORE_RUNS = 4


@dataclass(frozen=True)
class Change:
    """A candidate's success minus the baseline's, on the tasks that both played, with its 95% interval."""

    estimate: float
    low: float
    high: float
    # The worst that the policy allows. None if it has no margin on success.
    margin: float | None


class Skip(StrEnum):
    """Why a rung has no verdict that counts."""

    NO_ROOM_FOR_BLOCKS = "no_room_for_blocks"
    PASSED_BUT_TOO_LARGE = "passed_but_too_large"


@dataclass(frozen=True)
class Try:
    label: str
    attempt: Attempt
    bits: float | None
    bytes: int | None
    # None if it was not played.
    decision: Decision | None = None
    # Why it was skipped, or the error that kept it from running.
    skipped: Skip | None = None
    error: str | None = None
    run_id: str | None = None

    @property
    def weights(self) -> Weights | None:
        manifest = self.decision.candidate.manifest if self.decision else None
        return manifest.weights if manifest else None

    @property
    def checkpoint(self) -> str | None:
        return self.weights.checkpoint if self.weights else None

    @property
    def changes(self) -> dict[str, Change]:
        """The change in success, by suite."""
        if not self.decision:
            return {}
        found = {}
        for paired in self.decision.evidence:
            baseline, candidate = paired.observed("success")
            if not len(baseline):
                continue
            margins = [
                float((rule.limit(baseline) - baseline).mean())
                for rule in rules_for(paired, self.decision.policy)
                if rule.measure == "success" and rule.blocking and rule.is_bound
            ]
            low, high = gaffke_bounds(candidate - baseline, 0.025, low=-1, high=1)
            found[paired.suite] = Change(
                float((candidate - baseline).mean()), low, high, max(margins, default=None)
            )
        return found


@dataclass(frozen=True)
class Trail:
    baseline: Run
    # The labels of all rungs, the smallest first.
    ladder: Sequence[str]
    # In the order in which they were played.
    tries: Sequence[Try]
    # The episodes that a stored baseline came with.
    reused_episodes: int = 0

    @property
    def reuses_baseline(self) -> bool:
        return bool(self.reused_episodes)

    @property
    def verdict(self) -> GateVerdict:
        return search_verdict([tried.attempt for tried in self.tries], len(self.ladder))

    @property
    def decisions(self) -> list[Decision]:
        return [tried.decision for tried in self.tries if tried.decision]

    @property
    def winner(self) -> Try | None:
        passed = (tried for tried in self.tries if tried.attempt.outcome is Outcome.PASS)
        return min(passed, key=lambda tried: tried.attempt.rung, default=None)

    @property
    def decisive(self) -> Try | None:
        """The try that explains the verdict: the winner, or the largest undecided one, or the largest."""
        played = (tried for tried in self.tries if tried.decision)
        return self.winner or max(
            played,
            key=lambda tried: (tried.attempt.outcome is Outcome.INCONCLUSIVE, tried.attempt.rung),
            default=None,
        )

    @property
    def untried(self) -> list[str]:
        """The rungs that were never tried, though they are smaller than any winner."""
        below = self.ladder[: self.winner.attempt.rung] if self.winner else self.ladder
        return [label for label in below if label not in {tried.label for tried in self.tries}]

    @property
    def failed(self) -> list[str]:
        return [tried.label for tried in self.tries if tried.attempt.outcome is Outcome.ERROR]

    @property
    def episodes(self) -> int:
        """The episodes that the search played."""
        return (
            sum(tried.attempt.episodes for tried in self.tries)
            + len(self.baseline.facts)
            - self.reused_episodes
        )

    @property
    def sweep_episodes(self) -> int:
        """The episodes of a sweep in which the whole ladder plays as many tasks as the baseline has."""
        return len(self.baseline.facts) * (len(self.ladder) + 1) - self.reused_episodes

    @property
    def larger_budget(self) -> int:
        """A value of --max-episodes that lets the search go well beyond where it ended."""
        manifests = [decision.candidate.manifest for decision in self.decisions]
        run = max([len(self.baseline.facts), *(manifest.most_episodes for manifest in manifests if manifest)])
        return max(self.sweep_episodes, self.episodes + _MORE_RUNS * run)

    @property
    def is_complete(self) -> bool:
        """Whether the same command, with a larger budget or after a repair, would find nothing more."""
        return not (self.failed or self.untried)


def size_of(weights: Weights) -> tuple[float | None, int | None]:
    """Return the mean bits of a quantized weight and the bytes, as far as a manifest knows them."""
    stated = ((weights.quantization or {}).get(key) for key in ("mean_bits", "bits_per_weight"))
    bits = next(
        (value for value in stated if isinstance(value, int | float)), weights.bits or weights.spec.bits
    )
    # fp8 is made as the 16-bit files load, so their size is not its own.
    is_made_on_loading = weights.is_quantized and not weights.quantization and not weights.declared
    return bits, None if is_made_on_loading else weights.checkpoint_bytes
