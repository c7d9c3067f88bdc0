"""Tries one rung of the ladder after another, each as a child run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import Attempt, Outcome, next_rung
from qagent_mlflow.analysis.search.trail import Skip, Try, size_of
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.errors import QagentError
from qagent_mlflow.io.output_folder import EPISODES_FILE, MANIFEST_FILE
from qagent_mlflow.io.text import read_lines
from qagent_mlflow.manifest import read_manifest
from qagent_mlflow.plan.arms import with_settings
from qagent_mlflow.plan.traffic import with_pinned_traffic
from qagent_mlflow.precision.planned_size import Size
from qagent_mlflow.report.search import try_line
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.workflows.children import Children
from qagent_mlflow.workflows.conclusion import judge
from qagent_mlflow.workflows.search.ladder import Ladder, is_too_large
from qagent_mlflow.workflows.search.proposals import Proposals, propose_blocks, save_proposals
from qagent_mlflow.workflows.search.rungs import Rungs

logger = logging.getLogger(__name__)


@dataclass
class LadderSearch:
    ladder: Ladder
    proposals: Proposals
    children: Children
    rungs: Rungs
    # Why the blocks could not be ranked.
    _ranking_error: str | None = field(default=None, init=False)

    def run(self) -> tuple[Run, list[Try]]:
        """Return the baseline, and the tries in their order.

        A resumed search takes the same steps, and plays only new ones.
        """
        tries: list[Try] = []
        count = len(self.ladder.rungs)
        if self.proposals.blocks:
            self._plan_blocks()
        while True:
            attempts = [tried.attempt for tried in tries]
            at = next_rung(count, attempts, self.rungs.run_episodes)
            tried = None if at is None else self._try(at, attempts)
            if not tried:
                break
            logger.info("%s", try_line(tried))
            tries.append(tried)
        baseline, runs = self.rungs.finish()
        return baseline, [
            self._judged(tried, baseline, runs[tried.label]) if tried.label in runs else tried
            for tried in tries
        ]

    def _try(self, at: int, attempts: Sequence[Attempt]) -> Try | None:
        """Return None if the budget does not reach."""
        rung, count = self.ladder.rungs[at], len(self.ladder.rungs)
        if not self.rungs.can_afford(self._arm(at), at, attempts):
            return None
        logger.info("Trying candidate %d of %d, counted from the smallest: %s", at + 1, count, rung.label)
        tried = Try(rung.label, Attempt(at, Outcome.ERROR, 0), rung.size.bits, rung.size.bytes)
        if rung.high_share and (error := self._rank_blocks(at)):
            return replace(tried, error=error)
        if rung.high_share and not (self.proposals.blocks or {}).get(rung.label):
            return replace(tried, attempt=Attempt(at, Outcome.SKIPPED, 0), skipped=Skip.NO_ROOM_FOR_BLOCKS)
        arm = self._arm(at)
        outcome, folder = self.rungs.play(arm, at, attempts), self.children.folder / arm.name
        episodes = folder / EPISODES_FILE
        played = sum(1 for _ in read_lines(episodes, "episodes file")) if episodes.exists() else 0
        tried = replace(tried, attempt=Attempt(at, outcome, played))
        if outcome is Outcome.ERROR:
            child = self.children.outcomes[arm.name]
            return replace(tried, error=child.error, run_id=child.run_id)
        bits, size = size_of(read_manifest(folder / MANIFEST_FILE).weights)
        return self._within_limits(replace(tried, bits=bits or tried.bits, bytes=size or tried.bytes))

    def _judged(self, tried: Try, baseline: Run, run: Run) -> Try:
        """Give the try the gate's decision. A baseline that has grown since may have decided it."""
        decision, attempt = judge(self.children.plan, baseline, run), tried.attempt
        if not (attempt.outcome is Outcome.DROPPED and decision.verdict is GateVerdict.INCONCLUSIVE):
            attempt = replace(attempt, outcome=Outcome(decision.verdict))
        run_id = self.children.outcomes[run.name].run_id
        return self._within_limits(
            replace(tried, attempt=attempt, decision=decision, skipped=None, run_id=run_id)
        )

    def _within_limits(self, tried: Try) -> Try:
        if tried.attempt.outcome is Outcome.PASS and is_too_large(
            Size(tried.bits, tried.bytes), self.ladder.config
        ):
            attempt = replace(tried.attempt, outcome=Outcome.SKIPPED)
            return replace(tried, attempt=attempt, skipped=Skip.PASSED_BUT_TOO_LARGE)
        return tried

    def _arm(self, at: int) -> Arm:
        seen = self.proposals.seen if self.ladder.rungs[at].high_share else ()
        return replace(self.children.plan.candidates[at], seen_scenarios=seen)

    def _rank_blocks(self, at: int) -> str | None:
        if self.proposals.blocks is None and not self._ranking_error:
            arm, folder = self._arm(at), self.children.folder
            try:
                self.proposals = propose_blocks(
                    self.proposals,
                    self.ladder,
                    self.children.plan,
                    arm,
                    load_run(folder / self.children.plan.baseline_name),
                    folder,
                )
            except QagentError as error:
                self._ranking_error = str(error)
            else:
                save_proposals(self.proposals, folder)
                self._plan_blocks()
        return self._ranking_error

    def _plan_blocks(self) -> None:
        """Give the mixed rungs their 8-bit blocks."""
        plan = replace(self.ladder.plan(self.proposals.blocks), policy=self.children.plan.policy)
        before, plan = self.children.plan, with_pinned_traffic(plan, self.children.folder)
        arms = [
            with_settings(arm, {"limit": planned.settings.limit, "orders": planned.settings.orders})
            for arm, planned in zip(plan.arms, before.arms, strict=True)
        ]
        self.children.plan = replace(plan, arms=arms, baseline_stack=before.baseline_stack)
