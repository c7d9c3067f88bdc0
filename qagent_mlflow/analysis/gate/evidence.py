"""Finds the tasks that a verdict on each suite rests on, and which of the two tests judges them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from qagent_mlflow.analysis.facts import EpisodeFacts
from qagent_mlflow.analysis.gate.checks import MultipleTesting
from qagent_mlflow.analysis.gate.conditions import (
    SuiteNotShared,
    TasksDiffer,
    TasksNotPlayed,
    check_baseline,
    check_evidence_size,
    check_listed_tasks,
    check_refusals,
    check_tasks,
)
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.referee import Referee
from qagent_mlflow.analysis.gate.results import Condition, GateVerdict
from qagent_mlflow.analysis.gate.sequential import SequentialTest
from qagent_mlflow.analysis.manifest_diff import Aspect
from qagent_mlflow.analysis.order import Played, suits_sequential_test
from qagent_mlflow.analysis.paired import Paired, pair_planned_tasks
from qagent_mlflow.analysis.pairing import by_suite, pair_tasks
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.role import Role

Episodes = Sequence[EpisodeFacts]


@dataclass(frozen=True)
class SuiteEvidence:
    # None if the runs have no task to judge.
    paired: Paired | None
    conditions: list[Condition]
    # The sequential test after its latest look. None if the suite is for the fixed test.
    test: SequentialTest | None = None


def evidence_of(
    suites: Collection[str], baseline: Run, candidate: Run, policy: Policy, testing: MultipleTesting
) -> Iterator[SuiteEvidence]:
    before, after, manifest = by_suite(baseline.facts), by_suite(candidate.facts), candidate.manifest
    temperature = manifest.sampling.temperature if manifest else 0
    for suite in suites:
        episodes = before.get(suite, []), after.get(suite, [])
        test = SequentialTest(
            policy, replace(testing, fail_share=1 / len(manifest.suites if manifest else suites))
        )
        if manifest and manifest.is_sequential(suite):
            yield _in_planned_order(suite, (baseline, candidate), episodes, manifest, test)
            continue
        found = _all_at_once(suite, (baseline, candidate), episodes, policy)
        # A fixed run that has grown is a sequential one whose looks the user chose.
        if testing.extensions and found.paired and suits_sequential_test(found.paired.scenarios, temperature):
            test.look(found.paired, is_last=True)
            found = replace(found, test=test)
        yield found


def _all_at_once(
    suite: str, runs: tuple[Run, Run], episodes: tuple[Episodes, Episodes], policy: Policy
) -> SuiteEvidence:
    (baseline, candidate), (before, after) = runs, episodes
    if baseline.manifest and baseline.manifest.orders:
        # Such a baseline has as many tasks as any candidate needed.
        played = {episode.task_id for episode in after}
        before = [episode for episode in before if episode.task_id in played]
        baseline = _without_plan(baseline)
    pairing = pair_tasks(before, after)
    unmet = list(check_tasks(suite, pairing, policy))
    if not pairing.shared:
        return SuiteEvidence(None, unmet)
    paired = pair_planned_tasks(
        suite, pairing, baseline, candidate, shared_only=Aspect.TASKS in policy.allowed
    )
    unmet += check_listed_tasks(suite, baseline.name, before, policy)
    unmet += check_listed_tasks(suite, candidate.name, after, policy)
    return SuiteEvidence(paired, [*unmet, *_check_evidence(paired, before, policy)])


def _in_planned_order(
    suite: str,
    runs: tuple[Run, Run],
    episodes: tuple[Episodes, Episodes],
    manifest: Manifest,
    test: SequentialTest,
) -> SuiteEvidence:
    baseline, candidate = runs
    order, pairing = manifest.orders[suite], pair_tasks(*episodes)
    before = Played(baseline.manifest.trials if baseline.manifest else 1, episodes[0])
    after = Played(manifest.trials, episodes[1])
    referee = Referee(suite, order, test, manifest.seen_scenarios)
    standing = referee.update(before, after)
    unmet: list[Condition] = [TasksDiffer(0, 0, len(pairing.changed), suite=suite)] if pairing.changed else []
    if standing.verdict is GateVerdict.INCONCLUSIVE and standing.tasks < order.last_look:
        baseline_has, candidate_has = before.leading_tasks(order), after.leading_tasks(order)
        if baseline_has < candidate_has:
            unmet.append(TasksNotPlayed(baseline.name, Role.BASELINE, baseline_has, suite=suite))
        else:
            unmet.append(TasksNotPlayed(candidate.name, Role.CANDIDATE, candidate_has, suite=suite))
    if not referee.judged:
        return SuiteEvidence(None, unmet or [SuiteNotShared(suite=suite)])
    judged = replace(pairing, shared={task: pairing.shared[task] for task in referee.judged})
    paired = pair_planned_tasks(
        suite, judged, _without_plan(baseline), _without_plan(candidate), shared_only=True
    )
    return SuiteEvidence(
        paired, [*unmet, *_check_evidence(paired, before.of(referee.judged), test.policy)], test
    )


def _without_plan(run: Run) -> Run:
    """Return the run without its manifest, so that the tasks which it never needed count as no gaps."""
    return Run(run.name, run.episodes, None)


def _check_evidence(paired: Paired, baseline: Episodes, policy: Policy) -> Iterator[Condition]:
    yield from check_evidence_size(paired, policy)
    yield from check_baseline(paired.suite, baseline, policy)
    yield from check_refusals(paired)
