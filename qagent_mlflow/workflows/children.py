"""Runs a sweep's arms as child runs, each in its own process, and skips those that are finished."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm, Placement
from qagent_mlflow.config.loading import write_config
from qagent_mlflow.errors import InputError, QagentError
from qagent_mlflow.io.output_folder import CONFIG_FILE, locked
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.role import Role
from qagent_mlflow.store import link, resuming
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.baseline_copy import copy_baseline
from qagent_mlflow.store.child_run import Child, ChildRun
from qagent_mlflow.store.completion import is_done
from qagent_mlflow.store.publish import log_arm, log_settings
from qagent_mlflow.store.sources import load_run
from qagent_mlflow.tracking.projects import STOP_SECONDS, rename_superseded
from qagent_mlflow.tracking.store import TrackedRun, active_run, children_of, fetch_run
from qagent_mlflow.workflows.baseline_check import BaselineCheck, setting_aside_if_broken

POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


@dataclass
class Children:
    plan: Plan
    parent: TrackedRun
    folder: Path
    placements: Sequence[Placement]
    # Called with each finished run and the id of its MLflow run.
    on_finish: Callable[[Run, str], None] = lambda run, run_id: None
    # How each arm's run ended, by the arm's name.
    outcomes: dict[str, Child] = field(default_factory=dict)
    _runs: dict[str, Run] = field(default_factory=dict)

    # An episode from before this moment was played by an earlier command.
    _began: float = field(default_factory=time.time)

    def run_with_baseline_check(self, arms: Sequence[Arm]) -> dict[str, Run]:
        """Run the arms, and stop them all if the first arm's first episodes show a fault of the set-up."""
        check = BaselineCheck(self.folder / arms[0].name) if arms[0].settings.checks else None
        with setting_aside_if_broken(check):
            return self.run(arms, check)

    def reuse(self, stored: StoredBaseline) -> Run:
        """Give the sweep its copy of a stored baseline, in place of a child that plays one."""
        run, run_id = copy_baseline(stored, self.folder, self.parent)
        self.outcomes[run.name] = Child(run_id, None)
        return replace(run, reused_before=self._began)

    def run(self, arms: Sequence[Arm], check: BaselineCheck | None = None) -> dict[str, Run]:
        """Return the runs that finished, by label. A run that fails stops no other.

        With a `check`, the first arm is the baseline, and the others wait until its first episodes pass.
        """
        waiting = list(arms)
        # The keys are positions in `placements`.
        running: dict[int, tuple[Arm, ChildRun]] = {}
        try:
            while waiting or running:
                while waiting and (free := set(range(len(self.placements))) - running.keys()):
                    if check and running and not check.passed:
                        break
                    arm = waiting.pop(0)
                    place = f" {len(arms) - len(waiting)} of {len(arms)}" if len(arms) > 1 else ""
                    logger.info("Running precision%s: %s", place, arm.name)
                    if process := self._start(arm, self.placements[min(free)], check):
                        running[min(free)] = arm, process
                for position, (arm, process) in list(running.items()):
                    if child := process.result():
                        del running[position]
                        self._end(arm, self._log_if_played(arm, child), check)
                    elif check:
                        check.update(ended=False)
                time.sleep(POLL_SECONDS)
        finally:
            stop_all([process for _, process in running.values()])
        # The outcomes keep the arms' order, whichever ended first.
        self.outcomes |= {arm.name: self.outcomes.pop(arm.name) for arm in arms}
        return {arm.label: self._runs[arm.name] for arm in arms if arm.name in self._runs}

    def _start(self, arm: Arm, placement: Placement, check: BaselineCheck | None) -> ChildRun | None:
        """Start or continue the arm's run. Return None if it is finished already."""
        folder = self.folder / arm.name
        # The child of a sweep that was killed may still be stopping its server.
        with locked(folder, wait=STOP_SECONDS):
            earlier = children_of(self.parent).get(arm.name)
        done = is_done(self.plan, arm, folder)
        earlier = resuming.run_to_continue(earlier, folder, is_done=done)
        if not done:
            return ChildRun(
                self.plan, arm, folder, placement, parent=self.parent, earlier=earlier, is_paced=False
            )
        logger.info("%s is finished already.", arm.name)
        self._end(arm, Child(self._log(arm.name, arm, earlier), None), check)
        return None

    def start_paced(self, name: str, plan: Plan, arm: Arm, placement: Placement) -> ChildRun:
        """Start a run that follows the pace in its folder. It ends unfinished, and `log` completes it."""
        folder = self.folder / name
        earlier = resuming.run_to_continue(children_of(self.parent).get(name), folder, is_done=False)
        return ChildRun(plan, arm, folder, placement, parent=self.parent, earlier=earlier, is_paced=True)

    def log(self, name: str, arm: Arm, role: Role | None) -> Run:
        """Log the finished run in the folder of this name, unless its MLflow run has it already."""
        earlier = resuming.run_to_continue(
            children_of(self.parent).get(name), self.folder / name, is_done=True
        )
        self._finish(name, self._log(name, replace(arm, role=role), earlier))
        return self._runs[name]

    def _log_if_played(self, arm: Arm, child: Child) -> Child:
        """A run that cannot be logged has failed, and stops no other."""
        if child.error:
            return child
        try:
            self._log(arm.name, arm, fetch_run(child.run_id))
        except QagentError as error:
            logger.warning("%s", error)
            return Child(child.run_id, str(error))
        return child

    def _log(self, name: str, arm: Arm, tracked: TrackedRun | None) -> str:
        """Log the folder's run to `tracked`, or else to a new child run. Return that run's id."""
        folder = self.folder / name
        run = replace(load_run(folder), name=name, role=arm.role, reused_before=self._began)
        if not (tracked and tracked.info.status == "FINISHED"):
            stopping = arm.early_stopping
            baseline = load_run(stopping.baseline) if stopping and stopping.baseline else None
            # A run may be copied without its config, from which a version takes the engine's arguments.
            if not (folder / CONFIG_FILE).exists():
                write_config(folder / CONFIG_FILE, self.plan.config)
            with active_run(name, None, tracked) as tracked:
                log_settings(arm, folder, tracked.info.run_id)
                # The sweep logs the traces, once it knows on which tasks the arms differ.
                log_arm(arm, run, folder, tracked.info.run_id, 0, baseline)
        link.write_link(folder, tracked.info.run_id, logged=True)
        self._runs[name] = run
        return str(tracked.info.run_id)

    def _end(self, arm: Arm, child: Child, check: BaselineCheck | None) -> None:
        refuse_broken_command(arm, child)
        if check:
            check.update(ended=True)
        self.outcomes[arm.name] = child
        if not child.error:
            self._finish(arm.name, child.run_id)

    def _finish(self, name: str, run_id: str) -> None:
        self.outcomes[name] = Child(run_id, None)
        rename_superseded(self.parent, name, run_id)
        self.on_finish(self._runs[name], run_id)


def refuse_broken_command(arm: Arm, child: Child) -> None:
    """What is wrong with a team's command is wrong in every arm, so no candidate is built for it."""
    if child.had_bad_input and arm.role is Role.BASELINE and arm.settings.command.command:
        raise InputError(child.error)


def stop_all(processes: Sequence[ChildRun]) -> None:
    with ExitStack() as stack:
        for process in processes:
            process.ask_to_stop()
            stack.callback(_await_stop, process)


def _await_stop(process: ChildRun) -> None:
    try:
        process.await_stop()
    except QagentError as error:
        logger.warning("%s", error)
