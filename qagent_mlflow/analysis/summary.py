"""One run's metrics, by suite."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import comb, isnan
from statistics import fmean

from qagent_mlflow.analysis.errors import Signature, ranked
from qagent_mlflow.analysis.facts import EpisodeFacts, facts_of, group_name, shared_measures
from qagent_mlflow.analysis.measures.lookup import MOST_GROUPS, measure_named, names_within, split_name
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.pairing import by_suite, grouped
from qagent_mlflow.analysis.suite_kinds import KINDS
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


def summarize_episodes(episodes: Iterable[Episode]) -> Summary:
    return summarize_facts(map(facts_of, episodes))


def summarize_facts(episodes: Iterable[EpisodeFacts]) -> Summary:
    suites = by_suite(episodes)
    return {name: _with_groups(suites[name]) for name in sorted(suites)}


def _with_groups(episodes: Sequence[EpisodeFacts]) -> SuiteSummary:
    whole, levels = _summarize(episodes), {}
    if any("difficulty" in episode.labels for episode in episodes):
        groups = grouped(episodes, lambda episode: group_name(episode.labels.get("difficulty")) or "unrated")
        order = sorted(groups, key=lambda name: (_USUAL_ORDER.get(name, len(_USUAL_ORDER)), name))
        levels = {name: _summarize(groups[name]) for name in order}
    kinds = grouped(
        (episode for episode in episodes if episode.scored), lambda episode: episode.task_kind or ""
    )
    largest = sorted(kinds.keys() - {""}, key=lambda kind: (-len(kinds[kind]), kind))[:MOST_GROUPS]
    by_kind = {
        f"kind/{kind}/{measure}": fmean(episode[measure] for episode in kinds[kind])
        for kind in sorted(largest)
        for measure in names_within(Grouping.KIND)
        if measure in whole.measures or (measure_named(measure).is_total and "turns" in whole.measures)
    }
    return replace(whole, measures=whole.measures | by_kind, by_difficulty=levels)


def _summarize(episodes: Sequence[EpisodeFacts]) -> SuiteSummary:
    scored = [episode for episode in episodes if episode.scored]
    means = {
        name: fmean([value for episode in scored if not isnan(value := episode[name])])
        for name in shared_measures(scored)
        if _is_summarized(name)
    }
    calls = Counter[tuple[str, Channel | None]]()
    for episode in scored:
        calls.update(dict(episode.calls))
    made, errors = Counter[str](), Counter[Channel | None]()
    for (role, channel), count in calls.items():
        made[role] += count
        errors[channel] += count
    # The user's errors are over the user's calls. A side that made no call has no rate.
    sides = {channel: "user" if channel is Channel.USER_SIDE else "assistant" for channel in Channel}
    whole = [episode for episode in scored if KINDS[episode.kind].is_solved_or_failed]
    recoveries = {
        "episode": [episode.success for episode in whole if any(episode.errors_by_turn)],
        "next_call": [worked for episode in scored for worked in episode.recoveries],
    }
    coding = [episode for episode in scored if episode.kind == "coding"]
    solves = Counter(int(episode["executor/valid"]) for episode in coding if episode.success)
    trials = Counter(episode.task_id for episode in whole)
    solved = Counter(episode.task_id for episode in whole if episode.success)
    return SuiteSummary(
        episodes=len(episodes),
        tasks=len({episode.task_id for episode in episodes}),
        unscored=len(episodes) - len(scored),
        success=means.get("success"),
        pass_hat_k=_chance_of_all(solved, trials),
        pass_at_k={k: 1 - chance for k, chance in _chance_of_all(trials - solved, trials).items()},
        errors={channel.value: errors[channel] for channel in Channel},
        budget_curve={
            int(name.split("/")[1]): value for name, value in means.items() if name.startswith("budget/")
        },
        tool_calls=made["assistant"],
        completion_tokens=sum(episode.completion_tokens for episode in scored),
        measures=means,
        rate_per_call={
            channel.value: calls[side, channel] / made[side] for channel, side in sides.items() if made[side]
        },
        recovery={kind: fmean(outcomes) for kind, outcomes in recoveries.items() if outcomes},
        signatures=ranked(Counter(key for episode in scored for key in episode.signatures)),
        executor_curve={
            most: sum(solves[runs] for runs in range(most + 1)) / len(coding)
            for most in range(int(max((episode["executor/valid"] for episode in coding), default=-1)) + 1)
        },
        successes_with_executor=(solves.total() - solves[0]) / solves.total() if solves else None,
    )


def _is_summarized(name: str) -> bool:
    """Of the measures within groups, only the gate needs any but a tool's agreement."""
    row, grouped = measure_named(name), split_name(name)
    return not row.is_total and (not grouped or (grouped.grouping is Grouping.TOOL and row.compared))


def _chance_of_all(hits: Counter[str], trials: Counter[str]) -> dict[int, float]:
    """Return, for each k, the chance that all of k trials of a task are hits.

    A task with fewer than k scored trials cannot say, and leaving it out could make the curve rise. So each
    point is the one before it, times the drop among the tasks that have k trials, as in a survival curve.
    """
    curve, chance = {}, 1.0
    for k in range(1, max(trials.values(), default=0) + 1):
        before, after = (
            fmean(comb(hits[task], size) / comb(n, size) for task, n in trials.items() if n >= k)
            for size in (k - 1, k)
        )
        chance = curve[k] = min(chance, after * (chance / before)) if before else 0.0
    return curve
