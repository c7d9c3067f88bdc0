"""A search's result: its winner, registered, and its trail, logged to the parent run."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.config.options import Config
from qagent_mlflow.io.output_folder import REPORT_FILE, save_file
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.registry.registering import register_run
from qagent_mlflow.report import search as report
from qagent_mlflow.report.commands import Step, step_of
from qagent_mlflow.report.comparison import comparison_of
from qagent_mlflow.report.release import formats
from qagent_mlflow.report.release.build import release_of_trail
from qagent_mlflow.report.release.records import Release
from qagent_mlflow.report.search_chart import save_chart
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.publish import log_main_figures
from qagent_mlflow.store.searches import SEARCH_FILE
from qagent_mlflow.store.traces import log_differing_traces, log_sampled_traces
from qagent_mlflow.tracking import links, results
from qagent_mlflow.tracking.store import TrackedRun, mark_failed
from qagent_mlflow.workflows.children import Children
from qagent_mlflow.workflows.conclusion import Conclusion, count_baseline_uses, log_verdicts
from qagent_mlflow.workflows.pages import describe_arms
from qagent_mlflow.workflows.parent_run import log_shared_parameters
from qagent_mlflow.workflows.suggestions import to_ship

_CHART_FILE = "search.png"


@dataclass(frozen=True)
class Search:
    """The result of a search. `bits`, `bytes` and `checkpoint` are the winner's, and None without one."""

    trail: Trail
    output: Path
    run_id: str
    # The registered versions of the baseline and the winner, by label.
    versions: dict[str, str]
    report: Path | None = None
    chart: Path | None = None
    view: links.RunView | None = None
    # The commands that take the winner on, such as the one that promotes it.
    steps: tuple[Step, ...] = ()

    @property
    def release(self) -> Release:
        return release_of_trail(self.trail, steps=self.steps)

    @property
    def verdict(self) -> GateVerdict:
        return self.trail.verdict

    @property
    def bits(self) -> float | None:
        return self.trail.winner.bits if self.trail.winner else None

    @property
    def bytes(self) -> int | None:
        return self.trail.winner.bytes if self.trail.winner else None

    @property
    def checkpoint(self) -> str | None:
        return self.trail.winner.checkpoint if self.trail.winner else None

    def document(self) -> dict[str, object]:
        places = {"output": self.output, "report": self.report, "chart": self.chart}
        own = {"release": formats.document(self.release), "versions": self.versions, "run_id": self.run_id}
        return report.document(self.trail) | own | places


def conclude_search(trail: Trail, children: Children, stored: StoredBaseline | None) -> Search:
    """This is called inside the parent's active run, and again when a search is resumed."""
    plan, parent, folder = children.plan, children.parent, children.folder
    baseline_id = children.outcomes[trail.baseline.name].run_id
    counted = {
        decision.candidate.name: decision for decision in count_baseline_uses(trail.decisions, parent, stored)
    }
    trail = replace(trail, tries=[replace(tried, decision=counted.get(tried.label)) for tried in trail.tries])
    result = _registered(Search(trail, folder, parent.info.run_id, {}), plan.config, baseline_id)
    if trail.winner:
        result = replace(result, steps=(step_of(to_ship(plan, folder, result.versions, trail.winner.label)),))
    runs = {trail.baseline.name: trail.baseline} | {
        name: decision.candidate for name, decision in counted.items()
    }
    log_shared_parameters(plan, runs)
    results.log_params({"ladder": ",".join(trail.ladder)})
    return _logged(result, plan, parent, baseline_id)


def _registered(result: Search, config: Config, baseline_id: str) -> Search:
    """Register the winner, and the baseline that a later gate will need."""
    trail, winner = result.trail, result.trail.winner
    if not (config.register and winner and winner.decision and winner.run_id):
        return result
    decision, versions = winner.decision, {}
    if not trail.reuses_baseline:
        versions[trail.baseline.name] = register_run(
            config.register, trail.baseline, baseline_id, is_baseline=True
        ).uri
    version = register_run(config.register, decision.candidate, winner.run_id, is_baseline=False)
    return replace(result, versions=versions | {winner.label: version.uri})


def _logged(result: Search, plan: Plan, parent: TrackedRun, baseline_id: str) -> Search:
    trail, folder, release, decisive = result.trail, result.output, result.release, result.trail.decisive
    chart = save_chart(trail, folder / _CHART_FILE)
    result = replace(result, chart=chart, report=folder / REPORT_FILE)
    save_file(folder / SEARCH_FILE, json.dumps(result.document(), indent=2, default=str) + "\n")
    results.log_files([folder / SEARCH_FILE, folder / _CHART_FILE])
    log_verdicts(release, trail.decisions, plan.gate_policy, folder)
    comparison = comparison_of(decisive.decision) if decisive and decisive.decision else None
    pages = {"Size against quality": chart, "Report": result.report}
    views = {title: links.artifact_page(parent, file.name) for title, file in pages.items() if file}
    Conclusion(release, comparison, trail).log(folder, report.markdown(trail, release), views=views)
    run_ids = {tried.label: tried.run_id for tried in trail.tries if tried.run_id}
    describe_arms(release, run_ids | {trail.baseline.name: baseline_id}, result.versions)
    if trail.failed and not trail.winner:
        mark_failed(f"Failed: {', '.join(trail.failed)}")
    if decisive and decisive.decision and decisive.run_id:
        runs = {baseline_id: trail.baseline, decisive.run_id: decisive.decision.candidate}
        log_differing_traces(parent.info.run_id, list(runs.values()), plan.config.traces)
        log_main_figures(runs)
        log_sampled_traces(runs, plan.config.traces)
    return replace(result, view=links.view_of(parent))
