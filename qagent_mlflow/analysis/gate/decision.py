"""Decides PASS, FAIL or INCONCLUSIVE from two runs and a policy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from qagent_mlflow.analysis.caveats import debris_caveats
from qagent_mlflow.analysis.compare.comparison import Comparison, compare_runs
from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import Difference
from qagent_mlflow.analysis.compare.wording import describe, p_value
from qagent_mlflow.analysis.confounds import Aspect, confounds
from qagent_mlflow.analysis.gate import conditions
from qagent_mlflow.analysis.gate.checks import (
    Check,
    GateVerdict,
    Looks,
    run_checks,
    skipped_rules,
    verdict_of,
)
from qagent_mlflow.analysis.gate.early_stop import EarlyStop
from qagent_mlflow.analysis.gate.evidence import Evidence, gather_evidence
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.rules import Rule
from qagent_mlflow.analysis.pairing import by_suite, pair_tasks
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.scenarios import scenario_of
from qagent_mlflow.analysis.stack import StackDifference, stack_differences
from qagent_mlflow.config.loading import key_name
from qagent_mlflow.errors import InputError

EARLY_STOP = "early stop"


@dataclass(frozen=True)
class Decision:
    baseline: Run
    candidate: Run
    policy: Policy
    looks: Looks
    evidence: list[Evidence]
    checks: list[Check]
    # Whether this is the sweep's own decision.
    in_sweep: bool = False
    # How many candidates of earlier sweeps and gates were judged against this same baseline run.
    earlier_candidates: int = 0

    @property
    def verdict(self) -> GateVerdict:
        return verdict_of(self.checks)

    @property
    def alpha(self) -> float:
        return self.looks.pass_alpha(self.policy.settings.alpha)

    @property
    def open_checks(self) -> list[Check]:
        """The blocking checks that caused a FAIL or an INCONCLUSIVE."""
        return [
            each for each in self.checks if each.blocking and each.verdict is self.verdict != GateVerdict.PASS
        ]

    @property
    def tasks_needed(self) -> dict[str, int | None]:
        """About how many tasks of each suite would decide an INCONCLUSIVE.

        None if no practical number would.
        """
        found: dict[str, int | None] = {}
        for evidence in self.evidence if self.verdict is GateVerdict.INCONCLUSIVE else ():
            checks = [each for each in self.open_checks if each.suite == evidence.suite and each.measure]
            if checks := [each for each in checks if each.kind != "tripwire"]:
                found[evidence.suite] = _tasks_needed(checks, self.policy.settings.min_tasks)
            elif evidence.tasks < self.policy.settings.min_tasks:
                found[evidence.suite] = self.policy.settings.min_tasks
        return found

    @cached_property
    def stack_differences(self) -> list[StackDifference]:
        return stack_differences(self.baseline, self.candidate)

    @property
    def differences_to_allow(self) -> list[Aspect]:
        """What the policy must list under allow_differences before these two runs can pass."""
        found = {each.aspect for each in confounds(self.baseline, self.candidate)} - self.policy.allowed
        return [aspect for aspect in Aspect if aspect in found]

    @cached_property
    def comparison(self) -> Comparison | None:
        """The full comparison of the two runs, or None if they share no scored task."""
        try:
            return compare_runs(
                [self.baseline, self.candidate], repair_arm=False, tasks_needed=lambda *_: self.tasks_needed
            )
        except InputError:
            return None

    @cached_property
    def warnings(self) -> list[str]:
        return [*self.doubts, *self.change_warnings, *filter(None, [self.policy.outdated_note])]

    @cached_property
    def doubts(self) -> list[str]:
        """The warnings about the checks and the runs."""
        return [*self._check_warnings(), *self._run_warnings()]

    @property
    def allowed_changes(self) -> list[tuple[Contrast, Difference]]:
        """For a PASS, the measures that changed significantly all the same."""
        found: list[tuple[Contrast, Difference]] = []
        for contrast in self._passed_contrasts:
            changes = {
                each.member: each for each in reversed(contrast.differences.values()) if each.significant
            }
            found += [(contrast, each) for each in reversed(changes.values())]
        return found

    @property
    def suites_with_other_failures(self) -> list[str]:
        """For a PASS, the suites whose failures changed kind significantly."""
        return [
            contrast.suite
            for contrast in self._passed_contrasts
            if any(each.significant for each in contrast.failure_profile)
        ]

    @property
    def _passed_contrasts(self) -> list[Contrast]:
        return self.comparison.contrasts if self.verdict is GateVerdict.PASS and self.comparison else []

    @property
    def skipped(self) -> dict[str, list[Rule]]:
        """By suite, the rules that were not tested, because a run does not record their measure."""
        return {each.suite: rules for each in self.evidence if (rules := skipped_rules(each, self.policy))}

    def _check_warnings(self) -> Iterator[str]:
        for each in self.checks:
            if not each.blocking and each.verdict is not GateVerdict.PASS:
                yield (
                    f"{each.suite}: the check `{each.name}` is {each.verdict}, but it only warns. "
                    f"{each.reason}"
                ).strip()
        for suite in self.evidence:
            if suite.gaps:
                yield (
                    f"{suite.suite}: {suite.gaps} episodes have no score. "
                    "The gate counts them against either verdict, so they cannot cause a PASS or a FAIL."
                )

    def _run_warnings(self) -> Iterator[str]:
        for each in confounds(self.baseline, self.candidate):
            if not each.other_rules and (each.aspect is None or each.aspect in self.policy.allowed):
                yield each.text
        swept_by = self.candidate.manifest and self.candidate.manifest.sweep_policy_hash
        if swept_by and swept_by != self.policy.hash and not self.in_sweep:
            yield f"Its sweep used another policy ({swept_by[:12]}), so the sweep's verdict may differ."
        for run in (self.baseline, self.candidate):
            debris = debris_caveats(run.summary, run.suites_parsed_in(self.baseline))
            yield from (f"{run.name}: {text}" for text in debris)
            if not run.manifest:
                yield f"{run.name} has no manifest, so its template, sampling and completeness are unchecked."
        if self.baseline.facts == self.candidate.facts and self.baseline.episodes == self.candidate.episodes:
            yield "The baseline and the candidate are the very same episodes."
        elif self.baseline.manifest and self.baseline.manifest.has_quantized_weights:
            yield (
                "The baseline is quantized. Compare with full precision, because losses within "
                "the margin can add up from one release to the next."
            )

    @property
    def change_warnings(self) -> list[str]:
        return list(self._change_warnings())

    def _change_warnings(self) -> Iterator[str]:
        for contrast, each in self.allowed_changes:
            change = f"{describe(each, contrast)}, adjusted p {p_value(each.p_adjusted)}"
            yield f"{contrast.suite}: a significant change that the policy allows. {change}."
        for suite in self.suites_with_other_failures:
            yield f"{suite}: failures changed kind significantly, which the policy allows."


def decide(
    baseline: Run,
    candidate: Run,
    policy: Policy,
    *,
    candidates: int = 1,
    extensions: int = 0,
    is_itself: bool = False,
) -> Decision:
    """Gate a candidate. `candidates` is the number that were tried, of which any that passes could ship.

    The number that the candidate's sweep stored counts if it is larger. `extensions` counts those that are
    known otherwise than by the manifests. With `is_itself`, the caller knows that both are the same run.
    """
    runs = baseline, candidate
    manifests = [run.manifest for run in runs if run.manifest]
    ours, theirs = by_suite(baseline.facts), by_suite(candidate.facts)
    suites = dict.fromkeys([*ours, *theirs, *(name for each in manifests for name in each.suites)])
    suites |= dict.fromkeys(sorted(policy.required_suites - set(map(key_name, suites))))
    checks = [
        *_stopped_early(baseline, candidate, policy),
        *conditions.check_runs(baseline, candidate, policy),
        *(() if is_itself else conditions.check_not_identical(baseline, candidate, policy)),
    ]
    evidence = []
    for suite in suites:
        pairing = pair_tasks(ours.get(suite, ()), theirs.get(suite, ()))
        checks += conditions.check_tasks(suite, pairing, policy)
        if pairing.shared:
            wanted = {rule.measure for rule in policy.rules(suite, ours[suite][0].kind)} | {"errors/all"}
            scored = (each for each in (*ours[suite], *theirs[suite]) if each.scored)
            if not policy.may_skip("output_tokens") and not all(each.counts_tokens for each in scored):
                # Schema 1 needs a count in every episode.
                wanted.discard("output_tokens")
            evidence.append(
                gather_evidence(suite, pairing, runs, wanted, shared_only=Aspect.TASKS in policy.allowed)
            )
            for run, episodes in ((baseline, ours[suite]), (candidate, theirs[suite])):
                checks += conditions.check_listed_tasks(suite, run.name, episodes, policy)
            checks += conditions.check_evidence_size(evidence[-1], policy)
            checks += conditions.check_baseline(suite, ours[suite], policy)
    looks = Looks(
        max([extensions, *(each.extensions for each in manifests)]),
        max(candidates, candidate.sweep_candidates),
        bool(candidate.manifest and candidate.manifest.watched),
    )
    decision = Decision(
        baseline,
        candidate,
        policy,
        looks,
        evidence,
        checks + run_checks(evidence, policy, looks, intervals=True),
    )
    return _held_to_unseen(decision)


def _held_to_unseen(decision: Decision) -> Decision:
    """Let a PASS stand only if it also holds without the scenarios that helped to make the candidate."""
    seen = decision.candidate.manifest.seen_scenarios if decision.candidate.manifest else ()
    if not seen or decision.verdict is not GateVerdict.PASS:
        return decision

    def without_seen(run: Run) -> Run:
        unseen = (
            each for each in run.facts if (each.suite, scenario_of(each.task_id, each.labels)) not in seen
        )
        return Run(run.name, [run.episodes[each.index] for each in unseen], None)

    evidence = decide(
        without_seen(decision.baseline), without_seen(decision.candidate), decision.policy
    ).evidence
    if verdict_of(run_checks(evidence, decision.policy, decision.looks)) is GateVerdict.PASS:
        return decision
    reason = f"It does not pass without the {len(seen)} tasks whose transcripts chose its 8-bit blocks."
    unmet = conditions.unmet_condition("", "passes on unseen tasks", reason)
    return replace(decision, checks=[*decision.checks, unmet])


def _stopped_early(baseline: Run, candidate: Run, policy: Policy) -> Iterator[Check]:
    """Run the sequential test again, since this baseline and policy may not be those that stopped the run."""
    if candidate.manifest and candidate.manifest.watched:
        watch = EarlyStop(baseline, policy, candidate.manifest.trials, candidate.manifest.suites)
        if reason := next(filter(None, map(watch.add, candidate.facts)), None):
            yield Check("", EARLY_STOP, GateVerdict.FAIL, reason=reason)


def _tasks_needed(checks: list[Check], least: int) -> int | None:
    """Return the tasks needed for a verdict.

    One failing check decides a FAIL, and a PASS needs every check.
    """
    if failing := [each.tasks_needed for each in checks if each.beyond_margin and each.tasks_needed]:
        return max(least, min(failing))
    if any(each.beyond_margin or not each.tasks_needed for each in checks):
        return None
    return max(least, *(each.tasks_needed or 0 for each in checks))
