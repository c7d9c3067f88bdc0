"""Plays a search's rungs within its budget: each on a fixed number of tasks, or until it has its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.procedure import (
    FEWEST_TASKS,
    Attempt,
    Outcome,
    share_of_budget,
    tasks_within,
)
from qagent_mlflow.backends.protocol import Arm, EarlyStopping
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import EPISODES_FILE
from qagent_mlflow.io.text import read_lines
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.workflows.auto.play import AutoPlay
from qagent_mlflow.workflows.auto.runs import FollowedRun
from qagent_mlflow.workflows.children import Children
from qagent_mlflow.workflows.conclusion import judge


class Rungs(Protocol):
    """`at` is a rung's position in the ladder, and `attempts` are those before it."""

    # The episodes of one whole run.
    run_episodes: int

    def can_afford(self, arm: Arm, at: int, attempts: Sequence[Attempt]) -> bool: ...

    def play(self, arm: Arm, at: int, attempts: Sequence[Attempt]) -> Outcome: ...

    def finish(self) -> tuple[Run, dict[str, Run]]:
        """Return the baseline's run, and that of each rung that was played, by label."""


class FixedRungs(Rungs):
    def __init__(
        self, children: Children, stored: StoredBaseline | None, run_episodes: int, budget: int
    ) -> None:
        self._children, self.run_episodes = children, run_episodes
        self._baseline = children.reuse(stored) if stored else self._play_baseline()
        self._budget = budget if stored else budget - run_episodes
        self._runs: dict[str, Run] = {}

    def can_afford(self, arm: Arm, at: int, attempts: Sequence[Attempt]) -> bool:
        return self._budget - sum(attempt.episodes for attempt in attempts) >= self.run_episodes

    def play(self, arm: Arm, at: int, attempts: Sequence[Attempt]) -> Outcome:
        children = self._children
        stopping = EarlyStopping(str(children.folder / self._baseline.name), _may_drop(children, at))
        self._runs |= children.run([replace(arm, early_stopping=stopping)])
        if not (run := self._runs.get(arm.label)):
            return Outcome.ERROR
        verdict = judge(children.plan, self._baseline, run).verdict
        is_dropped = verdict is GateVerdict.INCONCLUSIVE and run.manifest and run.manifest.stop_kind
        return Outcome.DROPPED if is_dropped else Outcome(verdict)

    def finish(self) -> tuple[Run, dict[str, Run]]:
        return self._baseline, self._runs

    def _play_baseline(self) -> Run:
        arm = self._children.plan.arms[0]
        if not (run := self._children.run_with_baseline_check([arm]).get(arm.label)):
            raise RunError(f"The baseline, {arm.label}, failed: {self._children.outcomes[arm.name].error}")
        return run


class AutoRungs(Rungs):
    """The baseline plays only as many tasks as the rungs need."""

    def __init__(
        self, children: Children, stored: StoredBaseline | None, run_episodes: int, budget: int
    ) -> None:
        self._children, self.run_episodes = children, run_episodes
        self._auto = AutoPlay(children, stored)
        self._budget = budget + (len(stored.run.episodes) if stored else 0)

    def can_afford(self, arm: Arm, at: int, attempts: Sequence[Attempt]) -> bool:
        if not attempts or (self._children.folder / arm.name / EPISODES_FILE).exists():
            return True
        most = self._most_tasks(arm, at, attempts, None)
        return all(
            most[suite] >= min(FEWEST_TASKS, order.last_look) for suite, order in arm.settings.orders.items()
        )

    def play(self, arm: Arm, at: int, attempts: Sequence[Attempt]) -> Outcome:
        run = self._auto.follow(arm)
        run.player.may_drop = _may_drop(self._children, at)
        run.player.most = self._most_tasks(arm, at, attempts, run)
        self._auto.play([run])
        if self._auto.failed(run):
            return Outcome.ERROR
        verdict = self._auto.verdict_of(run)
        return (
            Outcome.DROPPED
            if verdict is GateVerdict.INCONCLUSIVE and run.player.is_dropped
            else Outcome(verdict)
        )

    def finish(self) -> tuple[Run, dict[str, Run]]:
        runs = self._auto.finish()
        return runs.pop(self._auto.baseline.name), runs

    def _most_tasks(
        self, arm: Arm, at: int, attempts: Sequence[Attempt], run: FollowedRun | None
    ) -> dict[str, int]:
        """Share what the rung may spend among its suites. One that is played whole is served first."""
        files = self._children.folder.glob(f"*/{EPISODES_FILE}")
        left = self._budget - sum(1 for file in files for _ in read_lines(file, "episodes file"))
        episodes = share_of_budget(at, len(self._children.plan.candidates), attempts, left, self.run_episodes)
        orders, trials, most = arm.settings.orders, arm.settings.trials, dict[str, int]()
        for suite, order in sorted(orders.items(), key=lambda item: item[1].sequential):
            has = (
                self._auto.baseline.player.progress[suite].leading,
                run.player.progress[suite].leading if run else 0,
            )
            share = episodes // (len(orders) - len(most)) if order.sequential else episodes
            most[suite] = min(tasks_within(share, trials, *has), order.last_look)
            episodes -= trials * sum(max(most[suite] - count, 0) for count in has)
        return most


def _may_drop(children: Children, at: int) -> bool:
    """The largest rung decides between FAIL and INCONCLUSIVE, so only a sure FAIL may stop it."""
    return at < len(children.plan.candidates) - 1
