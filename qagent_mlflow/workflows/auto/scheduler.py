"""Decides which runs of a sweep with --limit auto play now, and how far. It starts and reads nothing itself.

Runs that can play side by side advance together. Runs that must take turns play in growing rounds. Each
catches up with the other and then plays the next round ahead of it, so that one start covers two rounds.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil

from qagent_mlflow.agent.pace import Pace, SuitePace
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.gate.sequential import Standing
from qagent_mlflow.analysis.order import SMALLEST_BATCH, looks_of
from qagent_mlflow.manifest import TaskOrder

# In tasks: about what it takes to pass a candidate that seldom differs from its baseline.
_FIRST_ROUND = 160
# How many times the judged tasks the next round ends at, whatever the forecast.
_LEAST_GROWTH, _MOST_GROWTH = 1.5, 2.0
# Side by side a round costs no start, so it goes only this part of the way to the forecast verdict.
_FORECAST_SHARE = 0.6


@dataclass(frozen=True)
class Progress:
    """One run's tasks of one suite."""

    # Those at the start of the order that it has played with none missing, and all that it has played.
    leading: int = 0
    finished: int = 0


@dataclass
class Player:
    """A run, as far as the scheduler knows it. The caller keeps `progress` and `standings` up to date."""

    name: str
    # Runs with the same device share its places.
    device: Hashable
    orders: Mapping[str, TaskOrder]
    progress: dict[str, Progress] = field(default_factory=dict)
    # Of a candidate, by suite.
    standings: Mapping[str, Standing] = field(default_factory=dict)
    # The most tasks that it may play of a suite, where that is less than the order's cap.
    most: dict[str, int] = field(default_factory=dict)
    # Whether a search may give up on it once a PASS is unlikely.
    may_drop: bool = False

    @property
    def is_dropped(self) -> bool:
        return self.may_drop and any(standing.is_unlikely for standing in self.standings.values())

    @cached_property
    def looks(self) -> dict[str, list[int]]:
        return {suite: looks_of(order) for suite, order in self.orders.items()}

    @property
    def open_suites(self) -> list[str]:
        """The suites of which a candidate's verdict needs more tasks, and may have them."""
        if self.is_dropped or any(
            standing.verdict is GateVerdict.FAIL for standing in self.standings.values()
        ):
            return []
        return [
            suite
            for suite, standing in self.standings.items()
            if standing.verdict is GateVerdict.INCONCLUSIVE and standing.tasks < self.last_look(suite)
        ]

    def last_look(self, suite: str) -> int:
        if suite not in self.most:
            return self.orders[suite].last_look
        return max((look for look in self.looks[suite] if look <= self.most[suite]), default=0)

    def lacks(self, pace: Pace) -> bool:
        return any(self.progress[suite].leading < wanted.until for suite, wanted in pace.suites.items())


class Scheduler:
    def __init__(
        self, baseline: Player, candidates: Sequence[Player], places: Mapping[Hashable, int]
    ) -> None:
        """`places` says how many runs each device holds at once."""
        self.baseline, self.candidates, self._places = baseline, list(candidates), places
        self._running: dict[str, Player] = {}

    def paces(self) -> dict[str, Pace]:
        """Return the pace of each run that should be playing now. Once there is none, the sweep is over."""
        undecided = [candidate for candidate in self.candidates if candidate.open_suites]
        needed = [self.baseline] if self._needs_baseline(undecided) else []
        players = {player.name: player for player in [*needed, *undecided]}
        self._running = {name: player for name, player in self._running.items() if name in players}
        self._fill_places(list(players.values()), undecided)
        for player in list(self._running.values()):
            if not (player.lacks(self._pace(player, undecided)) or self._partners(player, undecided)):
                del self._running[player.name]
        self._fill_places(list(players.values()), undecided)
        return {name: self._pace(player, undecided) for name, player in self._running.items()}

    def _needs_baseline(self, undecided: Sequence[Player]) -> bool:
        return any(
            self.baseline.progress[suite].leading < candidate.last_look(suite)
            for candidate in undecided
            for suite in candidate.open_suites
        )

    def _fill_places(self, players: Sequence[Player], undecided: Sequence[Player]) -> None:
        """Start the runs that have tasks to play, those that are furthest behind first."""
        for player in sorted(
            players, key=lambda player: sum(progress.leading for progress in player.progress.values())
        ):
            taken = sum(other.device == player.device for other in self._running.values())
            if player.name in self._running or taken >= self._places[player.device]:
                continue
            if player.lacks(self._pace(player, undecided)):
                self._running[player.name] = player

    def _partners(self, player: Player, undecided: Sequence[Player]) -> list[Player]:
        others = undecided if player is self.baseline else [self.baseline]
        return [other for other in others if other.name in self._running]

    def _pace(self, player: Player, undecided: Sequence[Player]) -> Pace:
        partners = self._partners(player, undecided)
        if player is not self.baseline:
            beside = self.baseline if partners else None
            return Pace(suites={suite: _suite_pace(player, suite, beside) for suite in player.open_suites})
        wanted: dict[str, list[SuitePace]] = {}
        for candidate in partners or undecided:
            for suite in candidate.open_suites:
                pace = _suite_pace(candidate, suite, candidate if partners else None)
                wanted.setdefault(suite, []).append(pace)
        return Pace(suites={suite: _furthest(paces) for suite, paces in wanted.items()})


def _suite_pace(candidate: Player, suite: str, beside: Player | None) -> SuitePace:
    """Return the pace that the candidate's verdict asks of its own run, or of the baseline's."""
    standing, last = candidate.standings[suite], candidate.last_look(suite)
    judged, needed = standing.tasks, standing.tasks_needed or last
    if beside:
        wanted = judged + ceil(_FORECAST_SHARE * (needed - judged)) if judged else 2 * SMALLEST_BATCH
    elif not judged:
        wanted = max(round(_LEAST_GROWTH * candidate.orders[suite].first_look), _FIRST_ROUND)
    else:
        wanted = round(min(max(needed, _LEAST_GROWTH * judged), _MOST_GROWTH * judged))
        wanted = max(wanted, _FIRST_ROUND)
    until = min(next((look for look in candidate.looks[suite] if look >= wanted), last), last)
    if not beside:
        return SuitePace(until=until, last=last)
    return SuitePace(until=until, last=last, beside=beside.progress[suite].finished, judged=judged)


def _furthest(paces: Sequence[SuitePace]) -> SuitePace:
    besides = [pace.beside for pace in paces if pace.beside is not None]
    return SuitePace(
        until=max(pace.until for pace in paces),
        last=max(pace.last for pace in paces),
        beside=max(besides, default=None),
        judged=max(pace.judged for pace in paces),
    )
