"""Ends a sweep: compares its runs, gates each candidate, and logs both to the parent run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from qagent_mlflow.analysis.compare.comparison import Comparison, compare_runs
from qagent_mlflow.analysis.gate.choice import Choice, choose
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.summary import Summary
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.report import findings, gate, table
from qagent_mlflow.report.charts import save_charts
from qagent_mlflow.report.release import Release, Step, formats, release_of_choices
from qagent_mlflow.report.text import markdown_text
from qagent_mlflow.tracking import links, results
from qagent_mlflow.tracking.projects import Child
from qagent_mlflow.tracking.store import TrackedRun, mark_failed, store_errors
from qagent_mlflow.workflows.common.arms import Plan
from qagent_mlflow.workflows.common.baseline_uses import earlier_candidates, use_tags
from qagent_mlflow.workflows.common.gate_inputs import save_gate_inputs
from qagent_mlflow.workflows.common.parameters import arm_parameters, shared_parameters
from qagent_mlflow.workflows.common.publish import log_differing_traces, log_sampled_traces
from qagent_mlflow.workflows.compare import REPORT_FILE, log_comparison
from qagent_mlflow.workflows.sweep.after_fail import commands_after_fail
from qagent_mlflow.workflows.sweep.after_pass import step_to_ship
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
    # By name: how often the registry already held the same weights on fewer tasks.
    earlier_attempts: dict[str, int] = field(default_factory=dict)
    # The MLflow run that a stored baseline was taken from.
    baseline_run_id: str | None = None


@dataclass(frozen=True)
class Sweep:
    """The result of a sweep. `children` has every precision by label, and `runs` has those that finished.

    A repair arm's runs are in `repair`, and those of them that failed in `failed`.
    """

    children: dict[str, Child]
    runs: dict[str, Run]
    output: Path
    run_id: str
    how_to_view: list[str]
    failed: dict[str, str]
    repair: Repair | None
    # None without a baseline, or with nothing to set against it.
    comparison: Comparison | None
    caveats: list[str]
    # The gate on each candidate. None without a baseline and a candidate.
    choice: Choice | None
    versions: dict[str, str]
    # After a FAIL: the shell commands to try, by their purpose.
    next_commands: dict[str, str] = field(default_factory=dict)
    # What may ship, as every output gives it. None without a choice.
    release: Release | None = None
    # Addresses in the MLflow UI, by their title.
    links: dict[str, str] = field(default_factory=dict)

    @property
    def tables(self) -> list[dict[str, Summary]]:
        return [self.summaries, *(self.repair.tables if self.repair else ())]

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


def conclude(plan: Plan, policy: Policy, played: SweepRuns, folder: Path, parent: TrackedRun) -> Sweep:
    """Compare, gate and log.

    This is called inside the parent's active run, and again when a sweep is resumed.
    """
    children, runs, repair = played.children, played.runs, played.repair
    baseline = plan.config.baseline_label or plan.arms[0].label
    main = {label: children[label] for label in (baseline, *(arm.label for arm in plan.arms))}
    failed = {name: child.error for name, child in children.items() if child.error}
    failed |= {f"registering {name}": error for name, error in played.unregistered.items()}
    everything = [*runs.values(), *(repair.runs if repair else ())]
    notes = [f"{label} failed: {error}" for label, error in failed.items()]
    choice = comparison = None
    no_report: list[str] = []
    if baseline in runs and len(runs) > 1:
        choice = choose(list(runs.values()), policy, max(len(plan.candidates), 1), played.earlier_attempts)
        with store_errors(RunError, f"The episodes are safe in {folder}. Run the same command again."):
            choice = _with_earlier_candidates(
                choice, runs[baseline], [parent.info.run_id, played.baseline_run_id]
            )
    needed = {name: each.tasks_needed for name, each in choice.decisions.items()} if choice else {}
    if baseline in runs and len(everything) > 1:
        try:
            comparison = compare_runs(everything, tasks_needed=lambda _, run: needed.get(run.name, {}))
            comparison.caveats[:0] = notes
        except InputError as error:
            notes.append(str(error))
            no_report = [str(error)]
    notes += [f"{run.name}: {note}" for run in everything for note in run.caveats]
    caveats = comparison.notes if comparison else notes
    result = Sweep(
        main,
        runs,
        folder,
        parent.info.run_id,
        [],
        failed,
        repair,
        comparison,
        caveats,
        choice,
        played.versions,
        commands_after_fail(plan, choice, folder) if choice else {},
    )
    result = replace(
        result, release=_release(result, plan, no_report), links=_views(result, parent, plan.config.traces)
    )
    with store_errors(RunError, f"The episodes are safe in {folder}. The same command logs them."):
        _log(result, policy)
        _log_parameters(plan, runs)
        if choice:
            log_differing_traces(parent.info.run_id, list(runs.values()), plan.config.traces)
    for group in (list(runs.values()), repair.runs if repair else []):
        log_sampled_traces({children[run.name].run_id: run for run in group}, plan.config.traces)
    return replace(result, how_to_view=links.how_to_view(parent, result.links))


def _release(result: Sweep, plan: Plan, own_notes: list[str]) -> Release | None:
    if not (choice := result.choice):
        return None
    labels = {arm.label for arm in plan.candidates}
    steps = [Step(*each) for each in result.next_commands.items()]
    if choice.smallest:
        baseline = choice.decisions[choice.smallest].baseline.name
        steps.insert(0, step_to_ship(plan.config, result.output, result.versions, baseline, choice.smallest))
    notes = [f"{name} failed: {error}" for name, error in result.failed.items() if name not in labels]
    repair_runs = result.repair.runs if result.repair else []
    notes += [f"{run.name}: {text}" for run in repair_runs for text in run.caveats_against(result.baseline)]
    failed = {name: error for name, error in result.failed.items() if name in labels}
    return release_of_choices([choice], failed=failed, steps=steps, notes=[*notes, *own_notes])


def _with_earlier_candidates(choice: Choice, baseline: Run, near: list[str | None]) -> Choice:
    """Record this use of the baseline on the sweep's run, and count the uses before it."""
    results.set_tags(use_tags(baseline, [each.candidate for each in choice.decisions.values()]))
    decisions = {
        label: replace(each, earlier_candidates=earlier_candidates(baseline, each.candidate, near))
        for label, each in choice.decisions.items()
    }
    return replace(choice, decisions=decisions)


def _log(result: Sweep, policy: Policy) -> None:
    everything = {name: summary for each in result.tables for name, summary in each.items()}
    results.log_side_by_side(table.columns(everything))
    if result.report:
        log_comparison(result.comparison, result.release, result.output)
    if not (result.comparison and result.comparison.contrasts):
        results.log_files(save_charts(result.summaries, result.output / "charts"), "charts")
    if repaired := {name: summary for name, summary in everything.items() if name not in result.children}:
        results.log_files(save_charts(repaired, result.output / "charts" / "repair"), "charts/repair")
    if result.choice:
        gated = [*result.choice.decisions.values(), *filter(None, [result.choice.control])]
        results.log_files([save_gate_inputs(policy, gated, result.output)])
        results.log_texts(
            {f"gate/{label}.md": gate.markdown(each) for label, each in result.choice.decisions.items()}
        )
        verdicts = {
            f"qagent.verdict.{label}": each.verdict.value for label, each in result.choice.decisions.items()
        }
        results.set_tags(verdicts | {"qagent.smallest_passing": result.choice.smallest or "none"})
    results.describe(
        formats.markdown(result.release) if result.release else findings.markdown_notes(result.caveats),
        _markdown_links(result.links),
        findings.markdown_findings(result.comparison) if result.comparison else "",
        result.repair.note if result.repair else "",
        table.markdown(result.tables),
    )
    if result.failed:
        mark_failed(f"Failed: {', '.join(result.failed)}")


def _markdown_links(addresses: Mapping[str, str]) -> str:
    # A Databricks workspace has no address that qagent knows.
    if not addresses.get("Report", "").startswith("http"):
        return ""
    return " · ".join(f"[{markdown_text(title)}]({address})" for title, address in addresses.items())


def _log_parameters(plan: Plan, runs: Mapping[str, Run]) -> None:
    manifests = [(arm, runs[arm.label].manifest) for arm in plan.arms if arm.label in runs]
    results.log_params(shared_parameters([arm_parameters(arm, each) for arm, each in manifests]))


def _views(result: Sweep, parent: TrackedRun, traces: int) -> dict[str, str]:
    if not result.comparison:
        return {}
    views = {"Report": links.artifact_page(parent, REPORT_FILE)}
    run_ids = [result.children[label].run_id for label in result.runs]
    for suite, arms in result.comparison.summaries.items():
        if any(each.budget_curve for each in arms.values()):
            views[f"Curves of {suite}"] = links.overlaid(parent, run_ids, f"{suite}/budget_curve")
    baseline, *candidates = result.runs
    for label in candidates if traces else ():
        ids = result.children[baseline].run_id, result.children[label].run_id
        views[f"Traces of {label} beside {baseline}"] = links.paired_traces(parent, *ids)
    if traces and candidates:
        views["Differing episodes"] = links.traces_page(parent)
    return views
