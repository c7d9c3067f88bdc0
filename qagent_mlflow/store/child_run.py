"""An arm that a child process plays, as its sweep follows it. The sweep does the logging."""

from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.backends.protocol import Arm, Placement
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.output_folder import CHILD_CONFIGS
from qagent_mlflow.plan.arm_file import read_report, write_arm_file
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.store.live_log import LiveLog, only_warning
from qagent_mlflow.tracking.projects import ChildProcess, end_child
from qagent_mlflow.tracking.store import TrackedRun
from qagent_mlflow.tracking.uploads import upload_limits

_KILLED = (-9, 128 + 9)


@dataclass(frozen=True)
class Child:
    run_id: str
    error: str | None
    # Whether it ended on bad input, which the same command would meet again.
    had_bad_input: bool = False


class ChildRun:
    def __init__(
        self,
        plan: Plan,
        arm: Arm,
        folder: Path,
        placement: Placement,
        *,
        parent: TrackedRun,
        earlier: TrackedRun | None,
        is_paced: bool,
    ) -> None:
        """Start to play the arm into `folder`, after which its run is named. It continues `earlier`."""
        self._folder, self._is_paced = folder, is_paced
        self._arm_file = folder.parent / CHILD_CONFIGS / f"{folder.name}.json"
        write_arm_file(self._arm_file, plan, arm, folder, is_paced=is_paced)
        continued = earlier.info.run_id if earlier else None
        self._process = ChildProcess(parent, folder.name, self._arm_file, placement, continued)
        self._live = LiveLog(arm, folder, self._process.run_id)
        self._result: Child | None = None

    def result(self) -> Child | None:
        """Return how the process ended, or None while it runs. The caller logs a run that has no error."""
        status = self._process.poll()
        if status is None:
            if read_report(self._arm_file).has_begun:
                self._live.begin()
            return None
        return self._end(status, was_stopped=False)

    def ask_to_stop(self) -> None:
        self._process.ask_to_stop()

    def await_stop(self) -> None:
        self._end(self._process.wait(), was_stopped=True)

    def _end(self, status: int, *, was_stopped: bool) -> Child:
        if self._result:
            return self._result
        run_id, report = self._process.run_id, read_report(self._arm_file)
        if report.has_begun:
            self._live.begin()
        self._live.end(is_whole=not (status or was_stopped or self._is_paced))
        error = (report.error or _reason_of_status(status)) if status else None
        with only_warning(self._folder):
            if report.was_interrupted or (was_stopped and not report.error):
                end_child(run_id, "KILLED", report.error)
            elif error:
                end_child(run_id, "FAILED", error)
            elif self._is_paced:
                end_child(run_id, "SCHEDULED")
        self._result = Child(run_id, error, had_bad_input=status == InputError.exit_code)
        return self._result


def end_orphan(arm: Arm, folder: Path, run_id: str, *, has_begun: bool) -> None:
    """In a child whose sweep was killed, do what the sweep would have done on stopping it."""
    with upload_limits(), only_warning(folder):
        live = LiveLog(arm, folder, run_id)
        if has_begun:
            live.begin()
        live.end(is_whole=False)
        end_child(run_id, "KILLED")


def _reason_of_status(status: int) -> str:
    if status in _KILLED:
        return "Its process was killed, as when the machine runs out of memory."
    return f"Its process ended with status {status}. Its own output, above, may say why."
