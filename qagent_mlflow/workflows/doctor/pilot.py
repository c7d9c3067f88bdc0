"""`qagent doctor --pilot`: a few real episodes at every precision, and what they say of the whole run."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.agent.runner import run_jobs
from qagent_mlflow.analysis.gate import conditions
from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.outlook import verdict_chances
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.pairing import by_suite
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.scenarios import scenario_of
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.plan.check_results import CheckResult
from qagent_mlflow.plan.suites import PlannedSuite
from qagent_mlflow.report.conditions import condition_name, condition_reason
from qagent_mlflow.report.notes import caveat_texts

_TASKS = 8


@dataclass(frozen=True)
class PilotRun:
    """One precision's pilot."""

    run: Run
    # By suite, for the whole run. The variants of one scenario count once, as they do in the gate.
    tasks: Mapping[str, int]
    hours: float


@dataclass(frozen=True)
class Projection:
    hours: dict[str, float]
    # By candidate: the chance of each verdict, if the pilot is typical and if it equals the baseline.
    chances: dict[str, dict[GateVerdict, float]]
    chances_if_equal: dict[str, dict[GateVerdict, float]]


def run_pilot(
    tested: ModelUnderTest, arm: Arm, suites: Sequence[PlannedSuite], start_seconds: float
) -> PilotRun:
    episodes, scenarios, seconds = [], {}, start_seconds
    options = arm.settings.model_copy(update={"repair": ()})
    for planned in suites:
        jobs = planned.jobs(options.trials)
        tried = jobs[: _TASKS * options.trials]
        started = time.monotonic()
        episodes += run_jobs(tested, tried, options, None)
        seconds += (time.monotonic() - started) * len(jobs) / len(tried)
        scenarios[planned.name] = len({scenario_of(task.id, task.labels) for task in planned.tasks})
    return PilotRun(Run(arm.label, episodes, None), scenarios, seconds / 3600)


def pilot_results(pilot_run: PilotRun, policy: Policy, *, is_baseline: bool) -> list[CheckResult]:
    name, run = f"{pilot_run.run.name} pilot", pilot_run.run
    solved = (
        f"{suite}: {sum(episode.success for episode in episodes)} of {len(episodes)} episodes were solved."
        for suite, episodes in by_suite(run.facts).items()
    )
    doubts = caveat_texts(run)
    for suite, episodes in by_suite(run.facts).items() if is_baseline else ():
        doubts += [
            f"{suite}: if the whole run is like this, no candidate can pass '{condition_name(unmet)}'. "
            f"{condition_reason(unmet)}"
            for unmet in conditions.check_baseline(suite, episodes, policy)
        ]
    return [
        CheckResult(name, "ok", " ".join(solved)),
        *(CheckResult(name, "warning", doubt) for doubt in doubts),
    ]


def project_sweep(pilot_runs: Sequence[PilotRun], policy: Policy) -> Projection:
    baseline, *candidates = pilot_runs
    evidence = {pilot.run.name: decide(baseline.run, pilot.run, policy).evidence for pilot in candidates}
    typical, equal = {}, {}
    for name, paired in evidence.items():
        typical[name] = verdict_chances(paired, baseline.tasks, policy, len(candidates), equal=False)
        equal[name] = verdict_chances(paired, baseline.tasks, policy, len(candidates), equal=True)
    return Projection({pilot.run.name: pilot.hours for pilot in pilot_runs}, typical, equal)
