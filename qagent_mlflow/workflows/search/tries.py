"""Tries one rung of the ladder after another, each as a child run."""

import logging
from dataclasses import dataclass, field, replace

from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.forecast import PAUSE_REASON
from qagent_mlflow.analysis.search.procedure import Attempt, Outcome, Step, next_step
from qagent_mlflow.analysis.search.trail import Try, size_of
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import EPISODES_FILE
from qagent_mlflow.io.text import read_lines
from qagent_mlflow.precision.planned_size import Size
from qagent_mlflow.report.search import try_line
from qagent_mlflow.tracking.store import store_errors
from qagent_mlflow.workflows.common.arms import Plan
from qagent_mlflow.workflows.common.completion_check import is_done
from qagent_mlflow.workflows.common.traffic import with_pinned_traffic
from qagent_mlflow.workflows.common.versions.registering import earlier_attempts, planned_version
from qagent_mlflow.workflows.search.ladder import Ladder, Rung, is_too_large
from qagent_mlflow.workflows.search.proposals import Proposals, propose_blocks, save_proposals
from qagent_mlflow.workflows.sweep.children import Children

logger = logging.getLogger(__name__)


@dataclass
class Climb:
    ladder: Ladder
    proposals: Proposals
    policy: Policy
    baseline: Run
    children: Children
    # Why the blocks could not be ranked.
    _ranking_error: str | None = field(default=None, init=False)

    def run(self, budget: int) -> list[Try]:
        """Return the tries in their order. A resumed search takes the same steps, and plays only new ones."""
        trail: dict[int, Try] = {}
        rungs, whole_run = self.ladder.rungs, len(self.baseline.facts)
        self.children.plan = self._plan()
        while step := next_step(len(rungs), [each.attempt for each in trail.values()], whole_run, budget):
            logger.info(
                "Trying candidate %d of %d, counted from the smallest: %s",
                step.rung + 1,
                len(rungs),
                rungs[step.rung].label,
            )
            trail[step.rung] = self._try(step)
            logger.info("%s", try_line(trail[step.rung]))
        return list(trail.values())

    def _try(self, step: Step) -> Try:
        at, rung = step.rung, self.ladder.rungs[step.rung]
        unplayed = Try(rung.label, Attempt(at, Outcome.ERROR, 0), rung.size.bits, rung.size.bytes)
        if rung.high_share and (error := self._rank_blocks(at)):
            return replace(unplayed, note=error)
        if rung.high_share and not (self.proposals.blocks or {}).get(rung.label):
            return replace(
                unplayed,
                attempt=Attempt(at, Outcome.SKIPPED, 0),
                note="Even one 8-bit block would make it too large.",
            )
        arm = self._arm(at)
        # A resumed search must not pause a run that it has played to its end since.
        if step.may_pause and not is_done(arm, self.children.folder / arm.name):
            arm = self._arm(at, may_pause=True)
        run, child = self.children.run([arm]).get(arm.label), self.children.outcomes[arm.name]
        if not run:
            file = self.children.folder / arm.name / EPISODES_FILE
            played = sum(1 for _ in read_lines(file, "episodes file")) if file.exists() else 0
            return replace(
                unplayed, attempt=Attempt(at, Outcome.ERROR, played), note=child.error, run_id=child.run_id
            )
        return replace(self._judged(at, rung, run), run_id=child.run_id)

    def _judged(self, at: int, rung: Rung, run: Run) -> Try:
        assert run.manifest
        attempts, rungs = self._earlier_attempts(run), len(self.ladder.rungs)
        decision = replace(
            decide(self.baseline, run, self.policy, candidates=rungs, extensions=attempts), in_sweep=True
        )
        bits, size = size_of(run.manifest.weights)
        found = Size(bits or rung.size.bits, size or rung.size.bytes)
        outcome, note = Outcome(decision.verdict), run.manifest.stopped_early
        if outcome is Outcome.INCONCLUSIVE and note:
            outcome = Outcome.PAUSED if note == PAUSE_REASON else Outcome.DROPPED
        elif outcome is Outcome.PASS and is_too_large(found, self.ladder.config):
            outcome, note = Outcome.SKIPPED, "It passes, but came out larger than allowed."
        return Try(rung.label, Attempt(at, outcome, len(run.facts)), found.bits, found.bytes, decision, note)

    def _earlier_attempts(self, run: Run) -> int:
        """Count the looks that the gate will count once this run is registered."""
        if not ((name := self.ladder.config.register) and run.manifest):
            return 0
        with store_errors(RunError, "Run the same command again."):
            return earlier_attempts(planned_version(name, run.manifest), run, self.policy.settings.min_tasks)

    def _arm(self, at: int, *, may_pause: bool = False) -> Arm:
        # The largest rung decides between FAIL and INCONCLUSIVE, so only a sure FAIL may stop it.
        may_drop = at < len(self.ladder.rungs) - 1
        baseline = str(self.children.folder / self.baseline.name)
        stopping = EarlyStopping(baseline, self.ladder.config.policy, may_drop, may_pause)
        seen = self.proposals.seen if self.ladder.rungs[at].high_share else ()
        return replace(self.children.plan.candidates[at], early_stopping=stopping, seen_scenarios=seen)

    def _rank_blocks(self, at: int) -> str | None:
        if self.proposals.blocks is None and not self._ranking_error:
            arm, folder = self._arm(at), self.children.folder
            try:
                self.proposals = propose_blocks(self.proposals, self.ladder, arm, self.baseline, folder)
            except RunError as error:
                self._ranking_error = str(error)
            else:
                save_proposals(self.proposals, folder)
                self.children.plan = self._plan()
        return self._ranking_error

    def _plan(self) -> Plan:
        return with_pinned_traffic(self.ladder.plan(self.proposals.blocks), self.children.folder)
