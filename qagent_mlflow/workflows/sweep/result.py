"""A sweep's result: the comparison of its runs and the gate on each candidate, logged to the parent run."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from qagent_mlflow.analysis.compare.comparison import compare_runs
from qagent_mlflow.analysis.compare.contrast import NoSharedTask
from qagent_mlflow.analysis.gate.choice import Choice, choose
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.summary import Summary, summarize_facts
from qagent_mlflow.io.output_folder import REPORT_FILE
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.report import comparison_tables, table
from qagent_mlflow.report.charts import save_charts
from qagent_mlflow.report.commands import Step, step_of
from qagent_mlflow.report.comparison import WordedComparison, no_shared_task_text, worded
from qagent_mlflow.report.release.build import release_of_choices
from qagent_mlflow.report.release.notices import caveat_notices
from qagent_mlflow.report.release.records import Notice, Release
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.child_run import Child
from qagent_mlflow.store.publish import log_main_figures
from qagent_mlflow.store.traces import log_differing_traces, log_sampled_traces
from qagent_mlflow.tracking import links, results
from qagent_mlflow.tracking.databricks import is_workspace
from qagent_mlflow.tracking.links import RunView
from qagent_mlflow.tracking.store import TrackedRun, mark_failed
from qagent_mlflow.workflows.conclusion import (
    Conclusion,
    count_baseline_uses,
    judge,
    log_verdicts,
)
from qagent_mlflow.workflows.pages import describe_arms
from qagent_mlflow.workflows.parent_run import log_shared_parameters
from qagent_mlflow.workflows.suggestions import after_fail, to_ship
from qagent_mlflow.workflows.sweep.repair import Repair


@dataclass
class SweepRuns:
    # Every child by name, the repair arm's too.
    children: dict[str, Child] = field(default_factory=dict)
    # The precisions that finished.
    runs: dict[str, Run] = field(default_factory=dict)
    repair: Repair | None = None
    # By name: the registered version, or why there is none.
    versions: dict[str, str] = field(default_factory=dict)
    unregistered: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sweep:
    """The result of a sweep. `children` has every precision by label, and `runs` has those that finished.

    A repair arm's runs are in `repair`, and those of them that failed in `failed`.
    """

    children: dict[str, Child]
    runs: dict[str, Run]
    output: Path
    run_id: str
    view: RunView
    failed: dict[str, str]
    repair: Repair | None
    # None without a baseline, or with nothing to set against it.
    comparison: WordedComparison | None
    caveats: list[str]
    # The gate on each candidate. None without a baseline and a candidate.
    choice: Choice | None
    versions: dict[str, str]
    # After a FAIL: the shell commands to try, by their purpose.
    next_commands: dict[str, str] = field(default_factory=dict)
    # What may ship, as every output gives it. None without a choice.
    release: Release | None = None
    # Addresses in the MLflow UI, by their title. With a local store, they need `view.start_ui` to be running.
    links: dict[str, str] = field(default_factory=dict)

    @property
    def tables(self) -> list[dict[str, Summary]]:
        """Runs side by side, each table on one set of tasks."""
        return [*self._main_tables(), *(self.repair.tables if self.repair else ())]

    def _main_tables(self) -> list[dict[str, Summary]]:
        """With --limit auto, each candidate has its own tasks, and so its own column for the baseline."""
        if not (self.comparison and any(run.manifest and run.manifest.orders for run in self.runs.values())):
            return [self.summaries]
        tables: dict[str, dict[str, Summary]] = defaultdict(lambda: defaultdict(dict))
        for contrast in self.comparison.contrasts:
            paired, table = contrast.paired, tables[contrast.candidate]
            baseline = f"{contrast.baseline} on the tasks of {contrast.candidate}"
            for name, side in (
                (baseline, paired.baseline_episodes),
                (contrast.candidate, paired.candidate_episodes),
            ):
                table[name] |= summarize_facts(episode for trials in side.by_task for episode in trials)
        return list(tables.values())

    @property
    def summaries(self) -> dict[str, Summary]:
        """Each precision's metrics.

        One that failed keeps its place, so that no other is taken for the baseline.
        """
        return {label: self.runs[label].summary if label in self.runs else {} for label in self.children}

    @property
    def baseline(self) -> Run | None:
        """The first child's run, or None if it failed."""
        return self.runs.get(next(iter(self.children)))

    @property
    def report(self) -> Path | None:
        return self.output / REPORT_FILE if self.comparison or self.release else None


def conclude_sweep(
    plan: Plan, played: SweepRuns, folder: Path, parent: TrackedRun, stored: StoredBaseline | None
) -> Sweep:
    """Compare, gate and log. This is called inside the parent's active run, and again when it is resumed."""
    children, runs, repair = played.children, played.runs, played.repair
    failed = {name: child.error for name, child in children.items() if child.error}
    failed |= {f"registering {name}": error for name, error in played.unregistered.items()}
    failures = [f"{label} failed: {error}" for label, error in failed.items()]
    everything = [*runs.values(), *(repair.runs if repair else ())]
    baseline = runs.get(plan.baseline_name)
    choice, comparison, unshared = None, None, []
    if baseline and len(runs) > 1:
        decisions = [judge(plan, baseline, run) for run in runs.values() if run is not baseline]
        choice = choose(count_baseline_uses(decisions, parent, stored))
    if baseline and len(everything) > 1:
        try:
            comparison = worded(compare_runs(everything), choice.gated if choice else (), failures)
        except NoSharedTask as error:
            unshared = [no_shared_task_text(error)]
    if comparison:
        caveats = comparison.notes
    else:
        caveats = [
            *failures,
            *unshared,
            *(str(notice) for run in everything for notice in caveat_notices(run, None)),
        ]
    to_try = list(map(step_of, after_fail(plan, choice, folder))) if choice else []
    result = Sweep(
        children={
            label: children[label] for label in (plan.baseline_name, *(arm.label for arm in plan.arms))
        },
        runs=runs,
        output=folder,
        run_id=parent.info.run_id,
        view=links.view_of(parent),
        failed=failed,
        repair=repair,
        comparison=comparison,
        caveats=caveats,
        choice=choice,
        versions=played.versions,
        next_commands={step.purpose: step.command for step in to_try},
    )
    views = _views(result, parent, plan.config.traces)
    result = replace(result, release=_release(result, plan, to_try, unshared), links=views)
    log_shared_parameters(plan, runs)
    _log(result, plan)
    if choice:
        log_differing_traces(parent.info.run_id, list(runs.values()), plan.config.traces)
    precisions = {children[name].run_id: run for name, run in runs.items()}
    repaired = {children[run.name].run_id: run for run in (repair.runs if repair else ())}
    log_main_figures(precisions | repaired)
    log_sampled_traces(precisions, plan.config.traces)
    log_sampled_traces(repaired, plan.config.traces, beside=precisions)
    return result


def _release(result: Sweep, plan: Plan, to_try: list[Step], unshared: list[str]) -> Release | None:
    if not result.choice:
        return None
    steps, labels = list(to_try), {arm.label for arm in plan.candidates}
    if chosen := result.choice.smallest:
        steps.insert(0, step_of(to_ship(plan, result.output, result.versions, chosen)))
    notices = [
        Notice(f"{name} failed: {error}") for name, error in result.failed.items() if name not in labels
    ]
    for run in result.repair.runs if result.repair else ():
        notices += caveat_notices(run, result.baseline)
    notices += map(Notice, unshared)
    failed = {name: error for name, error in result.failed.items() if name in labels}
    return release_of_choices([result.choice], failed=failed, steps=steps, notices=notices)


def _log(result: Sweep, plan: Plan) -> None:
    everything = {name: summary for runs in result.tables for name, summary in runs.items()}
    results.log_side_by_side(table.columns(everything))
    log_verdicts(
        result.release, result.choice.gated if result.choice else [], plan.gate_policy, result.output
    )
    conclusion = Conclusion(result.release, result.comparison)
    conclusion.log(
        result.output,
        conclusion.lead or comparison_tables.markdown_notes(result.caveats),
        table.markdown(result.tables),
        result.repair.note if result.repair else "",
        comparison_tables.markdown_findings(result.comparison) if result.comparison else "",
        views=result.links,
    )
    run_ids = {name: result.children[name].run_id for name in result.runs}
    describe_arms(result.release, run_ids, result.versions)
    if not (result.comparison and result.comparison.contrasts):
        results.log_files(save_charts(result.summaries, result.output / "charts"), "charts")
    of_repair = [
        column for runs in (result.repair.tables if result.repair else ()) for column in runs.items()
    ]
    if repaired := {name: summary for name, summary in of_repair if name not in result.children}:
        results.log_files(save_charts(repaired, result.output / "charts" / "repair"), "charts/repair")
    if result.failed:
        mark_failed(f"Failed: {', '.join(result.failed)}")


def _views(result: Sweep, parent: TrackedRun, traces: int) -> dict[str, str]:
    if not result.comparison:
        return {}
    views = {"Report": links.artifact_page(parent, REPORT_FILE)}
    if is_workspace():
        # The other pages have no address that qagent knows.
        return views
    run_ids = [result.children[label].run_id for label in result.runs]
    views["Metrics side by side"] = links.compared(parent, run_ids)
    for suite, arms in result.comparison.summaries.items():
        if any(summary.budget_curve for summary in arms.values()):
            views[f"Curves of {suite}"] = links.overlaid(parent, run_ids, f"{suite}/budget_curve")
    baseline, *candidates = result.runs
    for label in candidates if traces else ():
        ids = result.children[baseline].run_id, result.children[label].run_id
        views[f"Traces of {label} beside {baseline}"] = links.paired_traces(parent, *ids)
    if traces and candidates:
        views["Differing episodes"] = links.traces_page(parent)
    return views
