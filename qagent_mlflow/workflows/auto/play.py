"""Starts, paces and stops the runs of a sweep with --limit auto, as the scheduler says."""

import logging
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from qagent_mlflow.agent.pace import Pace
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.errors import RunError
from qagent_mlflow.report.progress import StandingsDisplay
from qagent_mlflow.role import Role
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.baseline_uses import baseline_fingerprint
from qagent_mlflow.store.child_run import Child
from qagent_mlflow.store.extensions import record_extension
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.workflows.auto.runs import LOCAL, FollowedRun
from qagent_mlflow.workflows.auto.scheduler import Scheduler
from qagent_mlflow.workflows.baseline_check import BaselineCheck, setting_aside_if_broken
from qagent_mlflow.workflows.children import POLL_SECONDS, Children, refuse_broken_command, stop_all
from qagent_mlflow.workflows.conclusion import judge

logger = logging.getLogger(__name__)


class AutoPlay:
    """Call `play` for some candidates at a time, and `finish` once no other will need the baseline."""

    def __init__(self, children: Children, stored: StoredBaseline | None) -> None:
        self._children, self._stored = children, stored
        plan, name = children.plan, children.plan.baseline_name
        if stored:
            children.reuse(stored)
        if stack := plan.baseline_stack:
            plan = replace(plan, config=stack.config, arms=[stack.arm])
        # Where nothing can extend a stored baseline, its arm only lends the orders.
        self._can_extend = bool(stack or not stored)
        self.baseline = FollowedRun(name, plan, plan.arms[0], children.folder / name, is_reused=bool(stored))
        self.candidates: dict[str, FollowedRun] = {}
        self._check = BaselineCheck(self.baseline.folder) if plan.config.checks and not stored else None

    def follow(self, arm: Arm) -> FollowedRun:
        """Return the candidate's run, with any episodes that the folder has of it."""
        run = FollowedRun(arm.name, self._children.plan, arm, self._children.folder / arm.name)
        self.candidates[arm.name] = run
        run.judge(self.baseline)
        return run

    def play(self, candidates: Sequence[FollowedRun]) -> None:
        """Return once each candidate has a verdict, has failed to run, or may have no more tasks."""
        candidates = [run for run in candidates if not self._has_verdict(run)]
        runs = [self.baseline, *candidates]
        places: dict[Hashable, int] = defaultdict(lambda: 1, {LOCAL: len(self._children.placements)})
        scheduler = Scheduler(self.baseline.player, [run.player for run in candidates], places)
        with setting_aside_if_broken(self._check), closing(StandingsDisplay()) as display:
            try:
                while self._step(runs, scheduler, places, display):
                    time.sleep(POLL_SECONDS)
            finally:
                stop_all([run.process for run in runs if run.process])

    def _has_verdict(self, run: FollowedRun) -> bool:
        """Return whether an earlier command has played the candidate to a PASS or a FAIL."""
        manifest = run.manifest
        if not (manifest and (manifest.finished or manifest.stop_kind) and run.is_verified):
            return False
        return self.verdict_of(run) is not GateVerdict.INCONCLUSIVE

    def verdict_of(self, run: FollowedRun) -> GateVerdict:
        """Return the verdict that the gate would give if the candidate's run were finished now."""
        if not (self.baseline.tail.episodes and run.tail.episodes):
            return GateVerdict.INCONCLUSIVE
        candidate = load_run(run.folder)
        if candidate.manifest and candidate.manifest.orders:
            finished = {"finished": True, "played": len(candidate.episodes)}
            candidate = replace(candidate, manifest=candidate.manifest.model_copy(update=finished))
        return judge(run.plan, load_run(self.baseline.folder), candidate).verdict

    def failed(self, run: FollowedRun) -> bool:
        outcome = self._children.outcomes.get(run.name)
        return bool(outcome and outcome.error)

    def finish(self) -> dict[str, Run]:
        """Finish, log and register every run. Return those that did not fail by label, the baseline first."""
        baseline, stored = self.baseline, self._stored
        if not baseline.tail.episodes:
            errors = [f"{name} failed: {child.error}" for name, child in self._children.outcomes.items()]
            raise RunError(" ".join(["No episode was played.", *errors]))
        baseline.close(baseline_fingerprint(stored.run) if stored else None)
        runs = {baseline.name: self._children.log(baseline.name, baseline.arm, Role.BASELINE)}
        if stored and len(runs[baseline.name].episodes) > len(stored.run.episodes):
            record_extension(stored.tracked_id, self._children.outcomes[baseline.name].run_id)
        for run in self.candidates.values():
            if not (run.tail.episodes or self.failed(run)):
                self._children.outcomes[run.name] = Child(
                    "", "The baseline has too few tasks to judge it on."
                )
            if not self.failed(run):
                run.judge(baseline)
                run.close()
                runs[run.arm.label] = self._children.log(run.name, run.arm, run.arm.role)
        return runs

    def _step(
        self,
        runs: Sequence[FollowedRun],
        scheduler: Scheduler,
        places: Mapping[Hashable, int],
        display: StandingsDisplay,
    ) -> bool:
        """Return whether anything is left to do."""
        for run in runs:
            if run.process and (child := run.process.result()):
                self._end(run, child)
            run.read()
        if self._check and self.baseline.process:
            self._check.update(ended=False)
        candidates = [run for run in runs[1:] if not self.failed(run)]
        for run in candidates:
            run.judge(self.baseline)
            if not self._can_extend:
                for suite, progress in self.baseline.player.progress.items():
                    run.player.most[suite] = min(
                        progress.leading, run.player.most.get(suite, progress.leading)
                    )
        scheduler.candidates = [run.player for run in candidates]
        # A run that is told to stop at once still checks that the folder's episodes are its own.
        unverified = [run.name for run in (self.baseline, *candidates) if not run.is_verified]
        paces = {unverified[0]: Pace()} if unverified else scheduler.paces()
        for run in runs:
            if run.process:
                run.set_pace(paces.get(run.name, Pace()))
            elif run.name in paces:
                self._start_if_there_is_room(run, paces[run.name], runs, places[run.player.device])
        for run in (self.baseline, *candidates):
            for suite, progress in run.player.progress.items():
                display.count(run.name, suite, progress.finished)
                if run is not self.baseline and run.player.orders[suite].sequential:
                    display.show(run.name, suite, run.player.standings[suite])
        return bool(paces) or any(run.process for run in runs)

    def _start_if_there_is_room(
        self, run: FollowedRun, pace: Pace, runs: Sequence[FollowedRun], places: int
    ) -> None:
        taken = {other.place for other in runs if other.process and other.player.device == run.player.device}
        # No candidate is built until the baseline's first episodes have shown that the set-up works.
        is_too_early = self._check and self.baseline.process and not self._check.passed
        if len(taken) >= places or is_too_early:
            return
        run.place, run.pace = min(set(range(places)) - taken), None
        run.set_pace(pace)
        logger.info("Starting %s, which has played %d episodes.", run.name, run.tail.episodes)
        placement = self._children.placements[run.place]
        run.process = self._children.start_paced(run.name, run.plan, run.arm, placement)

    def _end(self, run: FollowedRun, child: Child) -> None:
        run.process, run.is_verified = None, True
        refuse_broken_command(run.arm, child)
        if run is not self.baseline:
            self._children.outcomes[run.name] = child
        elif not child.error:
            if self._check and run.tail.episodes:
                self._check.update(ended=True)
        elif self._stored:
            self._can_extend = False
            logger.warning(
                "The baseline could not be extended, so its candidates stop where it ends: %s", child.error
            )
        else:
            if self._check:
                self._check.update(ended=True)
            raise RunError(f"The baseline, {run.name}, failed: {child.error}")
