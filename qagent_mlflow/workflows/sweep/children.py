"""Runs a sweep's arms as child runs, each in its own process, and skips those that are finished."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.backends.protocol import Arm, Placement
from qagent_mlflow.config.fields import PerArm
from qagent_mlflow.config.options import ArmSettings, Config
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import CHILD_CONFIGS, locked
from qagent_mlflow.tracking.projects import STOP_SECONDS, Child, ChildProcess, rename_superseded
from qagent_mlflow.tracking.store import TrackedRun, children_of, store_errors
from qagent_mlflow.workflows.common import resuming
from qagent_mlflow.workflows.common.arms import Plan
from qagent_mlflow.workflows.common.completion_check import is_done
from qagent_mlflow.workflows.common.sources import load_run
from qagent_mlflow.workflows.sweep.baseline_check import BaselineCheck

_POLL_SECONDS = 0.1
_ADVICE = "Run the same command again."

logger = logging.getLogger(__name__)


@dataclass
class Children:
    plan: Plan
    parent: TrackedRun
    folder: Path
    placements: Sequence[Placement]
    # Called with each finished run and the id of its MLflow run.
    on_finish: Callable[[Run, str], None]
    # How each arm's run ended, by the arm's name.
    outcomes: dict[str, Child] = field(default_factory=dict)
    _runs: dict[str, Run] = field(default_factory=dict)

    def run(self, arms: Sequence[Arm], check: BaselineCheck | None = None) -> dict[str, Run]:
        """Return the runs that finished, by label. A run that fails stops no other.

        With a `check`, the first arm is the baseline, and the others wait until its first episodes pass.
        """
        waiting = list(arms)
        # The keys are positions in `placements`.
        running: dict[int, tuple[Arm, ChildProcess]] = {}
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
                        self._end(arm, child, check)
                    elif check:
                        check.update(ended=False)
                time.sleep(_POLL_SECONDS)
        finally:
            with ExitStack() as stack:
                for _, process in running.values():
                    process.ask_to_stop()
                    stack.callback(_await_stop, process)
        # The outcomes keep the arms' order, whichever ended first.
        self.outcomes |= {arm.name: self.outcomes.pop(arm.name) for arm in arms}
        return {arm.label: self._runs[arm.name] for arm in arms if arm.name in self._runs}

    def _start(self, arm: Arm, placement: Placement, check: BaselineCheck | None) -> ChildProcess | None:
        """Start or continue the arm's run. Return None if it is finished already."""
        folder, config_file = self.folder / arm.name, self.folder / CHILD_CONFIGS / f"{arm.name}.yaml"
        # The child of a sweep that was killed may still be stopping its server.
        with locked(folder, wait=STOP_SECONDS), store_errors(RunError, _ADVICE):
            earlier = children_of(self.parent).get(arm.name)
        if earlier and earlier.info.status == "FINISHED" and is_done(arm, folder):
            logger.info("%s is finished already.", arm.name)
            resuming.write_link(folder, earlier.info.run_id, logged=True)
            self._end(arm, Child(earlier.info.run_id, None), check)
            return None
        continued = earlier.info.run_id if earlier and resuming.can_continue(earlier, folder) else None
        resuming.write_config(config_file, child_config(self.plan.config, arm))
        parameters = {"config": str(config_file), "precision": str(arm.precision), "output": str(folder)}
        return ChildProcess(self.parent, arm.name, parameters, placement, continued)

    def _end(self, arm: Arm, child: Child, check: BaselineCheck | None) -> None:
        if check:
            check.update(ended=True)
        self.outcomes[arm.name] = child
        if not child.error:
            with store_errors(RunError, _ADVICE):
                rename_superseded(self.parent, arm.name, child.run_id)
            self._runs[arm.name] = replace(load_run(self.folder / arm.name), name=arm.name, role=arm.role)
            self.on_finish(self._runs[arm.name], child.run_id)


def child_config(sweep: Config, arm: Arm) -> Config:
    """Return the config from which `qagent evaluate` plans this same arm again in the child's process."""
    stopping = arm.early_stopping
    # The child applies the arm's own settings again, from its entry in `precisions`.
    shared = {name: getattr(sweep, name) for name in ArmSettings.names_with(PerArm)}
    return Config(
        **(dict(arm.settings) | shared),
        role=arm.role,
        sweep_policy_hash=load_policy(sweep.policy).hash,
        seen_scenarios=arm.seen_scenarios,
        precisions=sweep.precisions,
        checkpoint=sweep.checkpoint,
        baseline_label=sweep.baseline_label,
        baseline_dtype=sweep.baseline_dtype,
        stop_early=bool(stopping),
        drop_unlikely=bool(stopping and stopping.drop_unlikely),
        pause_likely=bool(stopping and stopping.pause_likely),
        baseline=stopping.baseline if stopping else None,
        policy=stopping.policy if stopping else None,
        # The parent logs the traces, once it knows on which tasks the arms differ.
        traces=0,
    )


def _await_stop(process: ChildProcess) -> None:
    try:
        process.await_stop()
    except RunError as error:
        logger.warning("%s", error)
