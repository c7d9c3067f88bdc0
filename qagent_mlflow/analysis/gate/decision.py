"""Decides PASS, FAIL or INCONCLUSIVE from two runs and a policy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from qagent_mlflow.analysis.confounds import Confound, confounds
from qagent_mlflow.analysis.gate.checks import MultipleTesting, run_checks, skipped_rules
from qagent_mlflow.analysis.gate.conditions import (
    FailsWithoutTuningTasks,
    StoppedAsFailing,
    TooManyUnscored,
    check_commands,
    check_not_identical,
    check_runs,
)
from qagent_mlflow.analysis.gate.early_stop import replayed_stop
from qagent_mlflow.analysis.gate.evidence import evidence_of
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import Check, Condition, GateVerdict, verdict_of
from qagent_mlflow.analysis.gate.rules import Rule
from qagent_mlflow.analysis.gate.sequential import Standing
from qagent_mlflow.analysis.gate.sequential_checks import sequential_checks
from qagent_mlflow.analysis.manifest_diff import Aspect
from qagent_mlflow.analysis.paired import Paired
from qagent_mlflow.analysis.run import PriorAttempts, Run
from qagent_mlflow.analysis.scenarios import scenario_of
from qagent_mlflow.config.loading import key_name
from qagent_mlflow.manifest import Manifest


@dataclass(frozen=True, eq=False)
class Decision:
    baseline: Run
    candidate: Run
    policy: Policy
    testing: MultipleTesting
    # One for each suite that the runs share.
    evidence: list[Paired]
    # The conditions that the runs do not meet, and the result of each rule.
    conditions: list[Condition]
    checks: list[Check]
    # How many candidates of earlier sweeps and gates were judged against this same baseline run.
    earlier_candidates: int = 0
    # The policy that the runs stored, if the user named another in its place.
    replaced_policy: Policy | None = None
    # Of each suite that the sequential test judged.
    standings: Mapping[str, Standing] = field(default_factory=dict)

    @property
    def results(self) -> list[Condition | Check]:
        return [*self.conditions, *self.checks]

    @property
    def verdict(self) -> GateVerdict:
        return verdict_of(self.results)

    @property
    def alpha(self) -> float:
        return self.testing.pass_alpha(self.policy.settings.alpha)

    @property
    def causes(self) -> list[Condition | Check]:
        """The conditions and the blocking checks that caused a FAIL or an INCONCLUSIVE."""
        verdict = self.verdict
        if verdict is GateVerdict.PASS:
            return []
        return [result for result in self.results if result.blocking and result.verdict is verdict]

    @property
    def tasks_needed(self) -> dict[str, int | None]:
        """About how many tasks of each suite would decide an INCONCLUSIVE.

        None if no practical number would.
        """
        if self.verdict is not GateVerdict.INCONCLUSIVE:
            return {}
        found: dict[str, int | None] = {}
        least = self.policy.settings.min_tasks
        bounds = [
            cause
            for cause in self.causes
            if isinstance(cause, Check) and cause.figures and cause.rule.is_bound
        ]
        for paired in self.evidence:
            if standing := self.standings.get(paired.suite):
                if standing.verdict is GateVerdict.INCONCLUSIVE:
                    found[paired.suite] = standing.tasks_needed
            elif checks := [check for check in bounds if check.suite == paired.suite]:
                found[paired.suite] = tasks_for_verdict(checks, least)
            elif paired.tasks < least:
                found[paired.suite] = least
        return found

    @cached_property
    def confounds(self) -> list[Confound]:
        return confounds(self.baseline, self.candidate)

    @property
    def differences_to_allow(self) -> list[Aspect]:
        """What the policy must list under allow_differences before these two runs can pass."""
        found = {confound.aspect for confound in self.confounds} - self.policy.allowed
        return [aspect for aspect in Aspect if aspect in found]

    @property
    def skipped(self) -> dict[str, list[Rule]]:
        """By suite, the rules that were not tested, because a run does not record their measure."""
        by_suite = {paired.suite: skipped_rules(paired, self.policy) for paired in self.evidence}
        return {suite: rules for suite, rules in by_suite.items() if rules}

    @property
    def prior_attempts(self) -> PriorAttempts:
        return PriorAttempts(
            candidates=self.testing.candidates,
            extensions=self.testing.extensions,
            earlier_candidates=self.earlier_candidates,
        )

    def paired(self, suite: str) -> Paired:
        return next(paired for paired in self.evidence if paired.suite == suite)


def decide(
    baseline: Run,
    candidate: Run,
    policy: Policy,
    *,
    candidates: int = 1,
    extensions: int = 0,
    earlier_candidates: int = 0,
    is_itself: bool = False,
) -> Decision:
    """Gate a candidate. The three counts are those of PriorAttempts, where they exceed the manifests' own.

    With `is_itself`, the caller knows that both are the same run.
    """
    manifests = [run.manifest for run in (baseline, candidate) if run.manifest]
    named = [episode.suite for run in (baseline, candidate) for episode in run.facts]
    suites = dict.fromkeys([*named, *(name for manifest in manifests for name in manifest.suites)])
    suites |= dict.fromkeys(sorted(policy.required_suites - set(map(key_name, suites))))
    # A baseline that --limit auto has extended gave no candidate a second chance by that.
    if baseline.manifest and not any(manifest.orders for manifest in manifests):
        extensions = max(extensions, baseline.manifest.extensions)
    testing = testing_of(candidate.manifest, max(candidates, candidate.sweep_candidates), extensions)
    unmet = [*_stopped_early(baseline, candidate, policy), *check_runs(baseline, candidate, policy)]
    if not is_itself:
        unmet += check_not_identical(baseline, candidate, policy)
    found = list(evidence_of(suites, baseline, candidate, policy, testing))
    evidence = [suite.paired for suite in found if suite.paired]
    fixed = [suite.paired for suite in found if suite.paired and not suite.test]
    fixed_testing = replace(testing, fail_share=len(fixed) / len(evidence)) if fixed else testing
    checks = run_checks(fixed, policy, fixed_testing, intervals=True)
    standings = {}
    for suite in found:
        unmet += suite.conditions
        if suite.paired and suite.test:
            checks += sequential_checks(suite.test, suite.paired)
            standings[suite.paired.suite] = suite.test.standing
    for paired in evidence:
        unmet += check_commands(paired, checks)
        is_unscored = any(isinstance(one, TooManyUnscored) and one.suite == paired.suite for one in unmet)
        if is_unscored and not paired.scored_on("success").any():
            # The condition says what is wrong, and a check could only add that it has no values.
            checks = [check for check in checks if check.suite != paired.suite]
    testing = replace(testing, sequential=bool(standings) and not fixed)
    decision = Decision(
        baseline, candidate, policy, testing, evidence, unmet, checks, earlier_candidates, standings=standings
    )
    return _recheck_without_tuning_tasks(decision)


def testing_of(candidate: Manifest | None, candidates: int, extensions: int) -> MultipleTesting:
    """Return the corrections that the candidate's run calls for, or these counts where they are larger."""
    if not candidate:
        return MultipleTesting(extensions, candidates)
    return MultipleTesting(
        max(extensions, candidate.extensions),
        max(candidates, candidate.sweep_candidates or 1),
        candidate.watched,
    )


def _recheck_without_tuning_tasks(decision: Decision) -> Decision:
    """Let a PASS stand only if it also holds without the scenarios that helped to make the candidate.

    A run of --limit auto has left them out from the start.
    """
    manifest = decision.candidate.manifest
    if not (manifest and manifest.seen_scenarios) or decision.verdict is not GateVerdict.PASS:
        return decision
    seen, policy = manifest.seen_scenarios, decision.policy
    fixed = {paired.suite for paired in decision.evidence if not manifest.is_sequential(paired.suite)}
    if not fixed:
        return decision

    def without_seen(run: Run) -> Run:
        unseen = [
            run.episodes[episode.index]
            for episode in run.facts
            if episode.suite in fixed
            and (episode.suite, scenario_of(episode.task_id, episode.labels)) not in seen
        ]
        return Run(run.name, unseen, None)

    evidence = decide(without_seen(decision.baseline), without_seen(decision.candidate), policy).evidence
    large_enough = {paired.suite for paired in evidence if paired.scenarios >= policy.settings.min_tasks}
    verdict = verdict_of(run_checks(evidence, policy, decision.testing))
    if large_enough == fixed and verdict is GateVerdict.PASS:
        return decision
    return replace(decision, conditions=[*decision.conditions, FailsWithoutTuningTasks(len(seen))])


def _stopped_early(baseline: Run, candidate: Run, policy: Policy) -> Iterator[Condition]:
    """Run the sequential test again, since this baseline and policy may not be those that stopped the run."""
    manifest = candidate.manifest
    if not (manifest and manifest.watched) or manifest.orders:
        return
    if stop := replayed_stop(baseline, candidate, manifest, policy):
        yield StoppedAsFailing(stop)


def tasks_for_verdict(checks: list[Check], least: int) -> int | None:
    """Return the tasks needed for a verdict.

    One failing check decides a FAIL, and a PASS needs every check.
    """
    if failing := [check.tasks_needed for check in checks if check.beyond_margin and check.tasks_needed]:
        return max(least, min(failing))
    if any(check.beyond_margin or not check.tasks_needed for check in checks):
        return None
    return max(least, *(check.tasks_needed or 0 for check in checks))
