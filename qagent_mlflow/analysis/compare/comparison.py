"""Compares every candidate with its baseline, and corrects for multiple testing across all of them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from qagent_mlflow.analysis.compare.contrast import Contrast, contrasts
from qagent_mlflow.analysis.compare.cost import Cost, cost
from qagent_mlflow.analysis.compare.differences import adjust_p_values
from qagent_mlflow.analysis.compare.findings import Finding, FindingKind, summarize_contrast
from qagent_mlflow.analysis.compare.noise import Noise
from qagent_mlflow.analysis.compare.repair import RepairEffect, repair_effects
from qagent_mlflow.analysis.confounds import confounds
from qagent_mlflow.analysis.roles import REPAIR_ROLES
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.stack import StackDifference, stack_differences
from qagent_mlflow.analysis.summary import SuiteSummary, summarize_facts
from qagent_mlflow.episode import Channel
from qagent_mlflow.errors import InputError
from qagent_mlflow.role import Role

DEFAULT_MARGIN = 0.075
# Given a baseline and a candidate, returns the gate's estimate of the tasks needed in each undecided suite.
TasksNeeded = Callable[[Run, Run], Mapping[str, int | None]]


@dataclass
class Comparison:
    margin: float
    tasks_needed: TasksNeeded | None = None
    # By name, which is unique. The runs of a repair arm are among them.
    runs: dict[str, Run] = field(default_factory=dict)
    contrasts: list[Contrast] = field(default_factory=list)
    repairs: list[RepairEffect] = field(default_factory=list)
    # By the baseline's name and the suite, for a sweep with a control.
    noise: dict[tuple[str, str], Noise] = field(default_factory=dict)
    # By candidate: how it differs from its baseline besides its precision.
    confounds: dict[str, list[str]] = field(default_factory=dict)
    # By candidate: every way in which its stack differs from its baseline's, the weights included.
    stacks: dict[str, list[StackDifference]] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    # How many tests Holm's correction spans. A repair arm asks another question, and has its own.
    family: int = 0
    repair_family: int = 0

    @cached_property
    def findings(self) -> list[Finding]:
        """The finding of each contrast, the most serious first."""
        found = (summarize_contrast(each, self._tasks_needed, self.noise_of(each)) for each in self.contrasts)
        return sorted(found, key=lambda finding: list(FindingKind).index(finding.kind))

    def noise_of(self, contrast: Contrast) -> Noise | None:
        return self.noise.get((contrast.baseline, contrast.suite))

    def _tasks_needed(self, contrast: Contrast) -> int | None:
        runs = self.runs[contrast.baseline], self.runs[contrast.candidate]
        return self.tasks_needed(*runs).get(contrast.suite) if self.tasks_needed else None

    @cached_property
    def costs(self) -> dict[str, Cost]:
        names = {name for contrast in self.contrasts for name in (contrast.baseline, contrast.candidate)}
        return {name: cost(run) for name, run in self.runs.items() if name in names}

    @cached_property
    def summaries(self) -> dict[str, dict[str, SuiteSummary]]:
        """The metrics of the tasks that were compared, by suite and then by run."""
        tasks: dict[tuple[str, str], set[str]] = defaultdict(set)
        for contrast in self.contrasts:
            for name in (contrast.baseline, contrast.candidate):
                tasks[contrast.suite, name].update(contrast.paired.tasks)
        found: dict[str, dict[str, SuiteSummary]] = defaultdict(dict)
        for (suite, name), compared in tasks.items():
            run = self.runs[name]
            summary = run.summary
            if len(compared) < summary[suite].tasks:
                summary = summarize_facts(
                    each for each in run.facts if each.suite == suite and each.task_id in compared
                )
            found[suite][name] = summary[suite]
        return dict(found)

    @property
    def notes(self) -> list[str]:
        """All that a reader must know before trusting the findings."""
        return [f"{name}: {text}" for name, texts in self.confounds.items() for text in texts] + self.caveats


def compare_runs(
    runs: Sequence[Run],
    *,
    margin: float = DEFAULT_MARGIN,
    repair_arm: bool = True,
    tasks_needed: TasksNeeded | None = None,
) -> Comparison:
    """Compare the first run, which is the baseline, with each of the others."""
    return compare_groups([runs], margin=margin, repair_arm=repair_arm, tasks_needed=tasks_needed)


def compare_groups(
    groups: Sequence[Sequence[Run]],
    *,
    margin: float = DEFAULT_MARGIN,
    repair_arm: bool = True,
    tasks_needed: TasksNeeded | None = None,
) -> Comparison:
    """Compare the runs within each group. A group is one model's runs, with the baseline first.

    With `repair_arm`, a repair run is compared with its control, or else with its precision's main run.
    """
    result = Comparison(margin, tasks_needed)
    caveats: dict[str, list[str]] = {}
    for group in groups:
        runs = [_add(result, run) for run in group]
        caveats |= {run.name: run.caveats_against(runs[0]) for run in runs}
        pairs = list(_repair_pairs(runs)) if repair_arm else []
        in_repair_arm = {run.name for pair in pairs for run in pair if run.role in REPAIR_ROLES}
        if repair_arm and len(runs) > 2:
            # A control whose repair run is unfinished has nothing to be compared with.
            main = {run.label for run in runs if run.role not in REPAIR_ROLES}
            in_repair_arm |= {
                run.name for run in runs if run.role is Role.REPAIR_CONTROL and run.label in main
            }
        baseline, *candidates = [runs[0], *(run for run in runs[1:] if run.name not in in_repair_arm)]
        if not candidates and not pairs:
            raise InputError(f"There is nothing to compare {baseline.name} with. Name a candidate after it.")
        # A control is shown beside the candidates. Without any, it is itself compared with the baseline.
        controls = [run for run in candidates if run.role is Role.CONTROL]
        for control in controls:
            is_greedy = bool(control.manifest and not control.manifest.sampling.temperature)
            for contrast in contrasts(baseline, control, margin)[0]:
                result.noise[baseline.name, contrast.suite] = Noise(contrast, is_greedy)
        for candidate in [run for run in candidates if run.role is not Role.CONTROL] or controls:
            result.contrasts += _contrast(result, baseline, candidate)
            if differences := stack_differences(baseline, candidate):
                result.stacks[candidate.name] = differences
            if found := [each.text for each in confounds(baseline, candidate)]:
                result.confounds[candidate.name] = found
        result.repairs += _repairs(result, baseline, pairs)
    result.caveats += _run_caveats(result.runs, caveats)
    result.family = adjust_p_values([test for contrast in result.contrasts for test in contrast.tests])
    result.repair_family = adjust_p_values([test for effect in result.repairs for test in effect.tests])
    return result


def _run_caveats(runs: Mapping[str, Run], caveats: Mapping[str, list[str]]) -> list[str]:
    """A note on a suite's data that every run has is given once, without a run's name."""
    noted = [
        {f"{name}: {note}" for name, suite in run.manifest.suites.items() for note in suite.notes}
        if run.manifest
        else set()
        for run in runs.values()
    ]
    shared = set.intersection(*noted)
    found = (note if note in shared else f"{name}: {note}" for name in runs for note in caveats[name])
    return list(dict.fromkeys(found))


def _add(result: Comparison, run: Run) -> Run:
    name, number = run.name, 1
    while name in result.runs:
        number += 1
        name = f"{run.name} ({number})"
    result.runs[name] = run if name == run.name else replace(run, name=name)
    return result.runs[name]


def _contrast(
    result: Comparison, baseline: Run, candidate: Run, suites: Collection[str] | None = None
) -> list[Contrast]:
    found, notes = contrasts(baseline, candidate, result.margin, suites)
    result.caveats += [f"{candidate.name}: {note}" for note in notes]
    return found


def _channels(run: Run) -> dict[str, Channel]:
    suites = run.manifest.suites if run.manifest else {}
    return {name: Channel(suite.repair_channel) for name, suite in suites.items() if suite.repair_channel}


def _repair_pairs(runs: Sequence[Run]) -> Iterator[tuple[Run, Run]]:
    """Yield each repair run after the run that it is compared with."""
    controls = {run.label: run for run in reversed(runs) if run.role not in REPAIR_ROLES}
    controls |= {run.label: run for run in runs if run.role is Role.REPAIR_CONTROL}
    for run in runs[1:]:
        if run.role is Role.REPAIR and _channels(run) and run.label in controls:
            yield controls[run.label], run


def _repairs(result: Comparison, baseline: Run, pairs: Sequence[tuple[Run, Run]]) -> list[RepairEffect]:
    arms, own = [], []
    for control, repaired in pairs:
        channels = _channels(repaired)
        found = _contrast(result, control, repaired, channels)
        arms += [(contrast, channels[contrast.suite]) for contrast in found]
        if control.label == baseline.label:
            own = found
    return repair_effects(arms, own)
