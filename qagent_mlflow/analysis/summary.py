"""One run's metrics, by suite."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from math import comb
from statistics import fmean

from qagent_mlflow.analysis.coding import programs_run
from qagent_mlflow.analysis.errors import Signature, SignatureKey, calls_of, ranked, signatures_of
from qagent_mlflow.analysis.measures import measures
from qagent_mlflow.episode import Channel, Episode

_USUAL_ORDER = {"easy": 0, "medium": 1, "hard": 2}


@dataclass(frozen=True)
class SuiteSummary:
    """One suite's metrics. `episodes` and `tasks` include unscored episodes, and the later fields do not."""

    episodes: int
    tasks: int
    unscored: int
    success: float | None
    pass_hat_k: dict[int, float]
    pass_at_k: dict[int, float]
    errors: dict[str, int]
    budget_curve: dict[int, float]
    tool_calls: int
    completion_tokens: int
    # The mean of each measure over episodes.
    measures: dict[str, float]
    rate_per_call: dict[str, float]
    recovery: dict[str, float]
    signatures: list[Signature]
    # For coding suites.
    executor_curve: dict[int, float]
    successes_with_executor: float | None
    by_difficulty: dict[str, "SuiteSummary"] = field(default_factory=dict)

    def group(self, name: str) -> dict[str, float]:
        """Return the measures under one prefix, such as "verdict", with that prefix removed."""
        prefix = f"{name}/"
        return {
            key.removeprefix(prefix): value for key, value in self.measures.items() if key.startswith(prefix)
        }


Summary = dict[str, SuiteSummary]


@dataclass
class _Totals:
    """Running sums over episodes. No episode is kept, so a run of any size fits in memory."""

    # Every episode, by task. The others have only the scored.
    episodes: Counter[str] = field(default_factory=Counter)
    trials: Counter[str] = field(default_factory=Counter)
    solved: Counter[str] = field(default_factory=Counter)
    sums: Counter[str] = field(default_factory=Counter)
    # How many episodes have each measure.
    measured: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)
    calls: Counter[tuple[str, Channel | None]] = field(default_factory=Counter)
    signatures: Counter[SignatureKey] = field(default_factory=Counter)
    # By the kind of recovery, and whether it came.
    recoveries: Counter[tuple[str, bool]] = field(default_factory=Counter)
    # Coding episodes, by their valid executor calls and their success.
    runs: Counter[tuple[int, bool]] = field(default_factory=Counter)

    def add(self, episode: Episode) -> None:
        self.episodes[episode.task_id] += 1
        if not episode.scored:
            return
        self.trials[episode.task_id] += 1
        self.solved[episode.task_id] += episode.success
        values = measures(episode)
        self.sums.update(values)
        self.measured.update(values.keys())
        self.tokens["completion"] += episode.completion_tokens
        self.calls.update((each.role, call.error) for each in episode.messages for call in each.calls)
        self.signatures.update(signatures_of(episode))
        own = calls_of(episode)
        if any(call.error for call in own):
            self.recoveries["episode", episode.success] += 1
        self.recoveries.update(("next_call", not then.error) for call, then in pairwise(own) if call.error)
        if episode.kind == "coding":
            self.runs[len(programs_run(episode)), episode.success] += 1

    @classmethod
    def of(cls, parts: Iterable["_Totals"]) -> "_Totals":
        whole = cls()
        for part in parts:
            for each in fields(cls):
                getattr(whole, each.name).update(getattr(part, each.name))
        return whole

    def means(self) -> dict[str, float]:
        """Return the mean of each measure that every episode has."""
        count = self.trials.total()
        return {name: total / count for name, total in self.sums.items() if self.measured[name] == count}


def summarize_episodes(episodes: Iterable[Episode]) -> Summary:
    suites: dict[str, dict[str | None, _Totals]] = defaultdict(lambda: defaultdict(_Totals))
    for episode in episodes:
        suites[episode.suite][episode.labels.get("difficulty")].add(episode)
    return {name: _with_difficulties(suites[name]) for name in sorted(suites)}


def _with_difficulties(by_label: Mapping[str | None, _Totals]) -> SuiteSummary:
    groups: dict[str, list[_Totals]] = defaultdict(list)
    if by_label.keys() != {None}:
        for label, totals in by_label.items():
            # It becomes part of a metric's name.
            name = re.sub(r"[^\w-]+", "_", (label or "").strip().lower())[:50]
            groups[name or "unrated"].append(totals)
    order = sorted(groups, key=lambda name: (_USUAL_ORDER.get(name, len(_USUAL_ORDER)), name))
    levels = {name: _summarize(_Totals.of(groups[name])) for name in order}
    return replace(_summarize(_Totals.of(by_label.values())), by_difficulty=levels)


def _summarize(totals: _Totals) -> SuiteSummary:
    means, made, errors = totals.means(), Counter[str](), Counter[Channel | None]()
    for (role, channel), count in totals.calls.items():
        made[role] += count
        errors[channel] += count
    # The user's errors are over the user's calls. A side that made no call has no rate.
    sides = {channel: "user" if channel is Channel.USER_SIDE else "assistant" for channel in Channel}
    solves = Counter({calls: count for (calls, success), count in totals.runs.items() if success})
    return SuiteSummary(
        episodes=totals.episodes.total(),
        tasks=len(totals.episodes),
        unscored=totals.episodes.total() - totals.trials.total(),
        success=means.get("success"),
        pass_hat_k=_over_trials(totals, lambda solved, n, k: comb(solved, k) / comb(n, k)),
        pass_at_k=_over_trials(totals, lambda solved, n, k: 1 - comb(n - solved, k) / comb(n, k)),
        errors={channel.value: errors[channel] for channel in Channel},
        budget_curve={
            int(name.split("/")[1]): value for name, value in means.items() if name.startswith("budget/")
        },
        tool_calls=made["assistant"],
        completion_tokens=totals.tokens["completion"],
        measures=means,
        rate_per_call={
            channel.value: totals.calls[side, channel] / made[side]
            for channel, side in sides.items()
            if made[side]
        },
        recovery={
            kind: totals.recoveries[kind, True] / chances
            for kind in ("episode", "next_call")
            if (chances := totals.recoveries[kind, True] + totals.recoveries[kind, False])
        },
        signatures=ranked(totals.signatures),
        executor_curve={
            most: sum(solves[calls] for calls in range(most + 1)) / totals.runs.total()
            for most in range(max((calls for calls, _ in totals.runs), default=-1) + 1)
        },
        successes_with_executor=(solves.total() - solves[0]) / solves.total() if solves else None,
    )


def _over_trials(totals: _Totals, chance: Callable[[int, int, int], float]) -> dict[int, float]:
    """Return, for each k, the mean of chance(solved, trials, k) over tasks with k or more scored trials."""
    return {
        k: fmean(chance(totals.solved[task], n, k) for task, n in totals.trials.items() if n >= k)
        for k in range(1, max(totals.trials.values(), default=0) + 1)
    }
