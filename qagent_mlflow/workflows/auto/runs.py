"""One run of a sweep with --limit auto, as the sweep's own process follows it."""

from dataclasses import replace
from pathlib import Path

from qagent_mlflow.agent.journal import Journal
from qagent_mlflow.agent.pace import Pace, drop_pace
from qagent_mlflow.analysis.gate.checks import MultipleTesting
from qagent_mlflow.analysis.gate.decision import testing_of
from qagent_mlflow.analysis.gate.referee import Referee
from qagent_mlflow.analysis.gate.sequential import SequentialTest, Standing
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.io.output_folder import MANIFEST_FILE, locked
from qagent_mlflow.manifest import Manifest, read_manifest
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.store.child_run import ChildRun
from qagent_mlflow.store.completion import is_same_test
from qagent_mlflow.store.episode_tail import EpisodeTail
from qagent_mlflow.tracking.projects import STOP_SECONDS
from qagent_mlflow.workflows.auto.scheduler import Player, Progress
from qagent_mlflow.workflows.conclusion import registered_attempts

# The device of every run that takes one of the sweep's placements.
LOCAL = "this machine"
# The device of all runs of a team's command, since two copies of one test may share files or ports.
COMMAND = "the command"


class FollowedRun:
    def __init__(self, name: str, plan: Plan, arm: Arm, folder: Path, *, is_reused: bool = False) -> None:
        """`is_reused` marks the copy of a stored baseline, which need not start for the sake of its gaps."""
        self.name, self.plan, self.arm, self.folder = name, plan, arm, folder
        # The child of a sweep that was killed may still be stopping its server.
        with locked(folder, wait=STOP_SECONDS):
            self.tail = EpisodeTail(folder, arm.settings.trials, replays_gaps=not is_reused)
        device = COMMAND if arm.settings.command.command else arm.precision.url or LOCAL
        self.player = Player(name, device, arm.settings.orders)
        self.process: ChildRun | None = None
        # Its position among the sweep's placements, and the pace that it was last given.
        self.place = 0
        self.pace: Pace | None = None
        # Stored episodes count only once their run is known to be the one that this command asks for.
        self.is_verified = is_reused or not self.tail.episodes or self._holds_same_test()
        self._referees: dict[str, Referee] = {}
        self._judged_with: tuple[MultipleTesting, int, int] | None = None
        self._testing: MultipleTesting | None = None
        self._manifest_stamp: tuple[int, int] | None = None
        self._count()

    @property
    def manifest(self) -> Manifest | None:
        file = self.folder / MANIFEST_FILE
        return read_manifest(file) if file.exists() else None

    def set_pace(self, pace: Pace) -> None:
        """A run that has been told to stop is not told otherwise."""
        if pace != self.pace and self.pace != Pace():
            pace.save(self.folder)
            self.pace = pace

    def read(self) -> None:
        if self.tail.update():
            self._count()

    def judge(self, baseline: "FollowedRun") -> None:
        """Bring a candidate's standings up to date with both runs' episodes."""
        orders = self.arm.settings.orders
        if not (testing := self._current_testing()):
            self.player.standings = dict.fromkeys(orders, Standing())
            return
        # A gap that is played again changes the evidence of earlier looks.
        if self._judged_with != (testing, self.tail.rewrites, baseline.tail.rewrites):
            self._judged_with = testing, self.tail.rewrites, baseline.tail.rewrites
            self._referees = {
                suite: Referee(
                    suite, order, SequentialTest(self.plan.gate_policy, testing), self.arm.seen_scenarios
                )
                for suite, order in orders.items()
            }
        self.player.standings = {
            suite: referee.update(baseline.tail.played[suite], self.tail.played[suite])
            for suite, referee in self._referees.items()
        }

    def close(self, extends: str | None = None) -> None:
        """Finish the run with the episodes that it has. A finished run stays as it is."""
        drop_pace(self.folder)
        if (manifest := self.manifest) and not manifest.finished:
            orders, standings = dict(self.arm.settings.orders), self.player.standings
            for suite, standing in standings.items():
                orders[suite] = orders[suite].model_copy(update={"judged": standing.tasks})
            with locked(self.folder):
                Journal(self.folder).close(orders, extends)

    def _holds_same_test(self) -> bool:
        manifest = self.manifest
        # An unfinished fixed run becomes a run of --limit auto only by starting.
        if not (manifest and (manifest.finished or manifest.orders)):
            return False
        return is_same_test(self.plan, self.arm, manifest, self.tail.hashes)

    def _count(self) -> None:
        for suite, order in self.arm.settings.orders.items():
            played = self.tail.played[suite]
            finished = played.episodes // self.arm.settings.trials
            self.player.progress[suite] = Progress(played.leading_tasks(order), finished)

    def _current_testing(self) -> MultipleTesting | None:
        """Return the corrections that the gate will apply. Only the run's manifest shows them."""
        file = self.folder / MANIFEST_FILE
        stamp = (file.stat().st_ino, file.stat().st_mtime_ns) if file.exists() else None
        if stamp != self._manifest_stamp:
            self._manifest_stamp, manifest = stamp, self.manifest
            if manifest and manifest.orders:
                extensions = registered_attempts(self.plan, manifest)
                testing = testing_of(manifest, self.plan.tried, extensions)
                self._testing = replace(testing, fail_share=1 / len(manifest.suites))
        return self._testing
