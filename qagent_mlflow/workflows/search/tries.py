"""Tries one rung of the ladder after another, each as a child run."""

import logging
from dataclasses import dataclass, field, replace

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import Attempt, Move, Outcome, next_move
from qagent_mlflow.analysis.search.trail import Skip, Try, size_of
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import EPISODES_FILE
from qagent_mlflow.io.text import read_lines
from qagent_mlflow.manifest import StopKind
from qagent_mlflow.plan.traffic import with_pinned_traffic
from qagent_mlflow.precision.planned_size import Size
from qagent_mlflow.report.search import try_line
from qagent_mlflow.store.completion import is_done
from qagent_mlflow.workflows.children import Children
from qagent_mlflow.workflows.conclusion import judge
from qagent_mlflow.workflows.search.ladder import Ladder, Rung, is_too_large
from qagent_mlflow.workflows.search.proposals import Proposals, propose_blocks, save_proposals

logger = logging.getLogger(__name__)


@dataclass
class LadderSearch:
    ladder: Ladder
    proposals: Proposals
    baseline: Run
    children: Children
    # Why the blocks could not be ranked.
    _ranking_error: str | None = field(default=None, init=False)

    def run(self, budget: int) -> list[Try]:
        """Return the tries in their order. A resumed search takes the same steps, and plays only new ones."""
        trail: dict[int, Try] = {}
        rungs, whole_run = self.ladder.rungs, len(self.baseline.facts)
        if self.proposals.blocks:
            self._plan_blocks()
        while step := next_move(len(rungs), [each.attempt for each in trail.values()], whole_run, budget):
            logger.info(
                "Trying candidate %d of %d, counted from the smallest: %s",
                step.rung + 1,
                len(rungs),
                rungs[step.rung].label,
            )
            trail[step.rung] = self._try(step)
            logger.info("%s", try_line(trail[step.rung]))
        return list(trail.values())

    def _try(self, step: Move) -> Try:
        at, rung = step.rung, self.ladder.rungs[step.rung]
        unplayed = Try(rung.label, Attempt(at, Outcome.ERROR, 0), rung.size.bits, rung.size.bytes)
        if rung.high_share and (error := self._rank_blocks(at)):
            return replace(unplayed, error=error)
        if rung.high_share and not (self.proposals.blocks or {}).get(rung.label):
            return replace(
                unplayed,
                attempt=Attempt(at, Outcome.SKIPPED, 0),
                skipped=Skip.NO_ROOM_FOR_BLOCKS,
            )
        arm = self._arm(at)
        # A resumed search must not pause a run that it has played to its end since.
        if step.may_pause and not is_done(self.children.plan, arm, self.children.folder / arm.name):
            arm = self._arm(at, may_pause=True)
        run, child = self.children.run([arm]).get(arm.label), self.children.outcomes[arm.name]
        if not run:
            file = self.children.folder / arm.name / EPISODES_FILE
            played = sum(1 for _ in read_lines(file, "episodes file")) if file.exists() else 0
            return replace(
                unplayed, attempt=Attempt(at, Outcome.ERROR, played), error=child.error, run_id=child.run_id
            )
        return replace(self._judged(at, rung, run), run_id=child.run_id)

    def _judged(self, at: int, rung: Rung, run: Run) -> Try:
        assert run.manifest
        decision = judge(self.children.plan, self.baseline, run)
        bits, size = size_of(run.manifest.weights)
        found = Size(bits or rung.size.bits, size or rung.size.bytes)
        outcome, skipped = Outcome(decision.verdict), None
        if outcome is Outcome.INCONCLUSIVE and run.manifest.stop_kind:
            outcome = Outcome.PAUSED if run.manifest.stop_kind is StopKind.PAUSED else Outcome.DROPPED
        elif outcome is Outcome.PASS and is_too_large(found, self.ladder.config):
            outcome, skipped = Outcome.SKIPPED, Skip.PASSED_BUT_TOO_LARGE
        return Try(
            rung.label, Attempt(at, outcome, len(run.facts)), found.bits, found.bytes, decision, skipped
        )

    def _arm(self, at: int, *, may_pause: bool = False) -> Arm:
        # The largest rung decides between FAIL and INCONCLUSIVE, so only a sure FAIL may stop it.
        may_drop = at < len(self.ladder.rungs) - 1
        baseline = str(self.children.folder / self.baseline.name)
        stopping = EarlyStopping(baseline, may_drop, may_pause)
        seen = self.proposals.seen if self.ladder.rungs[at].high_share else ()
        return replace(self.children.plan.candidates[at], early_stopping=stopping, seen_scenarios=seen)

    def _rank_blocks(self, at: int) -> str | None:
        if self.proposals.blocks is None and not self._ranking_error:
            arm, folder = self._arm(at), self.children.folder
            try:
                self.proposals = propose_blocks(
                    self.proposals, self.ladder, self.children.plan, arm, self.baseline, folder
                )
            except RunError as error:
                self._ranking_error = str(error)
            else:
                save_proposals(self.proposals, folder)
                self._plan_blocks()
        return self._ranking_error

    def _plan_blocks(self) -> None:
        """Give the mixed rungs their 8-bit blocks."""
        plan = replace(self.ladder.plan(self.proposals.blocks), policy=self.children.plan.policy)
        self.children.plan = with_pinned_traffic(plan, self.children.folder)
