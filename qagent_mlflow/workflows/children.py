"""A sweep's project runs: which are done, which go on, and which run side by side."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import RunError
from qagent_mlflow.journal import open_journal
from qagent_mlflow.options import Config
from qagent_mlflow.tracking.projects import STOP_SECONDS, Child, Launched, supersede
from qagent_mlflow.tracking.store import TrackedRun, children_of, store_errors
from qagent_mlflow.workflows import resuming
from qagent_mlflow.workflows.arms import Arm
from qagent_mlflow.workflows.baseline_check import BaselineCheck
from qagent_mlflow.workflows.output import named_model
from qagent_mlflow.workflows.request import is_done
from qagent_mlflow.workflows.sources import load_run
from qagent_mlflow.workflows.sweep_sources import CHILD_CONFIGS

# Also passed as parameters, though the config file has them, so that the UI shows them on each child.
_SHOWN_PARAMETERS = ("limit", "trials", "seed", "max_errors", "backend")
_POLL_SECONDS = 0.1

# The environment variables of one place where a child can run, such as its GPUs.
Lane = Mapping[str, str]

logger = logging.getLogger(__name__)


@dataclass
class Children:
    parent: TrackedRun
    folder: Path
    lanes: Sequence[Lane]
    # Called with each run that is finished, and its id.
    on_finish: Callable[[Run, str], None]

    def __post_init__(self) -> None:
        self.outcomes: dict[str, Child] = {}
        self._runs: dict[str, Run] = {}

    def run(self, arms: Mapping[str, Arm], check: BaselineCheck | None = None) -> dict[str, Run]:
        """Return the runs that finished, by name. A run that fails stops no other.

        With a `check`, the first arm is the baseline, and the others wait until its first episodes pass.
        """
        waiting = list(arms)
        running: dict[int, tuple[str, Launched]] = {}
        try:
            while waiting or running:
                while waiting and (free := set(range(len(self.lanes))) - running.keys()):
                    if check and running and not check.passed:
                        break
                    name = waiting.pop(0)
                    logger.info("Precision %d of %d: %s", len(arms) - len(waiting), len(arms), name)
                    if launched := self._start(name, arms[name], self.lanes[min(free)], check):
                        running[min(free)] = name, launched
                for lane, (name, launched) in list(running.items()):
                    if child := launched.result():
                        del running[lane]
                        self._end(name, child, check)
                    elif check:
                        check.update(ended=False)
                time.sleep(_POLL_SECONDS)
        finally:
            with ExitStack() as stack:
                for _, launched in running.values():
                    launched.ask_to_stop()
                    stack.callback(_await_stop, launched)
        # In the order given, whichever ended first.
        self.outcomes |= {name: self.outcomes.pop(name) for name in arms}
        return {name: self._runs[name] for name in arms if name in self._runs}

    def _start(self, name: str, arm: Arm, lane: Lane, check: BaselineCheck | None) -> Launched | None:
        folder, config_file = self.folder / name, self.folder / CHILD_CONFIGS / f"{name}.yaml"
        # The child of a sweep that was killed may still be stopping its server.
        with open_journal(folder, wait=STOP_SECONDS), store_errors(RunError, "Run the same command again."):
            earlier = children_of(self.parent).get(name)
        if earlier and earlier.info.status == "FINISHED" and is_done(arm, folder):
            logger.info("%s is finished already.", name)
            resuming.write_link(folder, earlier.info.run_id, logged=True)
            self._end(name, Child(earlier.info.run_id, None), check)
            return None
        continued = earlier.info.run_id if earlier and resuming.may_go_on(earlier, folder) else None
        resuming.write_config(config_file, arm.config)
        own = {"config": str(config_file), "precision": str(arm.precision), "output": str(folder)}
        return Launched(
            self.parent,
            name,
            shown_parameters(arm.config) | own,
            lane,
            continued,
        )

    def _end(self, name: str, child: Child, check: BaselineCheck | None) -> None:
        if check:
            check.update(ended=True)
        self.outcomes[name] = child
        if not child.error:
            with store_errors(RunError, "Run the same command again."):
                supersede(self.parent, name, child.run_id)
            self._runs[name] = replace(load_run(self.folder / name), name=name)
            self.on_finish(self._runs[name], child.run_id)


def shown_parameters(config: Config) -> dict[str, str]:
    shown = {name: getattr(config, name) for name in _SHOWN_PARAMETERS} | {
        "tasks": ",".join(config.tasks),
        "model": named_model(config),
        "repair": ",".join(config.repair) or None,
    }
    if isinstance(config.limit, dict):
        shown["limit"] = ",".join(f"{suite}={number}" for suite, number in config.limit.items())
    return {name: str(value) for name, value in shown.items() if value is not None}


def _await_stop(launched: Launched) -> None:
    try:
        launched.await_stop()
    except RunError as error:
        logger.warning("%s", error)
