"""Ends a search: registers its winner, and logs its trail to the parent run."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from qagent_mlflow.analysis.gate.checks import GateVerdict
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.config.options import Config
from qagent_mlflow.errors import RunError
from qagent_mlflow.io.output_folder import save_file
from qagent_mlflow.report import gate
from qagent_mlflow.report import search as report
from qagent_mlflow.report.release import Release, Step, formats, release_of_trail
from qagent_mlflow.report.search_chart import save_chart
from qagent_mlflow.tracking import links, results
from qagent_mlflow.tracking.store import TrackedRun, mark_failed, store_errors
from qagent_mlflow.workflows.common.arms import Plan
from qagent_mlflow.workflows.common.baseline_uses import earlier_candidates, use_tags
from qagent_mlflow.workflows.common.gate_inputs import save_gate_inputs
from qagent_mlflow.workflows.common.parameters import arm_parameters, shared_parameters
from qagent_mlflow.workflows.common.publish import log_differing_traces, log_sampled_traces
from qagent_mlflow.workflows.common.stored_search import SEARCH_FILE
from qagent_mlflow.workflows.common.versions.registering import register_run
from qagent_mlflow.workflows.compare import REPORT_FILE, log_comparison
from qagent_mlflow.workflows.search.ladder import Ladder
from qagent_mlflow.workflows.sweep.after_pass import step_to_ship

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
    how_to_view: tuple[str, ...] = ()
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


def conclude(
    trail: Trail, ladder: Ladder, plan: Plan, folder: Path, parent: TrackedRun, baseline_id: str
) -> Search:
    """This is called inside the parent's active run, and again when a search is resumed."""
    result = _registered(Search(trail, folder, parent.info.run_id, {}), ladder.config, baseline_id)
    result = replace(result, trail=_with_earlier_candidates(result.trail, ladder, parent))
    if winner := result.trail.winner:
        step = step_to_ship(plan.config, folder, result.versions, trail.baseline.name, winner.label)
        result = replace(result, steps=(step,))
    runs = {trail.baseline.name: trail.baseline} | {
        each.label: each.decision.candidate for each in trail.tries if each.decision
    }
    with store_errors(RunError, "Run the same command again."):
        used = [arm_parameters(arm, runs[arm.label].manifest) for arm in plan.arms if arm.label in runs]
        results.log_params(shared_parameters(used) | {"ladder": ",".join(trail.ladder)})
    return _logged(result, parent, baseline_id, ladder.config.traces)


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


def _with_earlier_candidates(trail: Trail, ladder: Ladder, parent: TrackedRun) -> Trail:
    """Record this use of the baseline, and count the candidates that it judged before this search."""
    tries, near = [], [parent.info.run_id, ladder.stored.run_id if ladder.stored else None]
    with store_errors(RunError, "Run the same command again."):
        results.set_tags(
            use_tags(trail.baseline, [each.decision.candidate for each in trail.tries if each.decision])
        )
        for each in trail.tries:
            if each.decision:
                count = earlier_candidates(trail.baseline, each.decision.candidate, near)
                each = replace(each, decision=replace(each.decision, earlier_candidates=count))
            tries.append(each)
    return replace(trail, tries=tries)


def _logged(result: Search, parent: TrackedRun, baseline_id: str, traces: int) -> Search:
    trail, folder, release = result.trail, result.output, result.release
    decisive = trail.decisive
    comparison = decisive.decision.comparison if decisive and decisive.decision else None
    chart = save_chart(trail, folder / _CHART_FILE)
    result = replace(result, chart=chart, report=folder / REPORT_FILE)
    save_file(folder / SEARCH_FILE, json.dumps(result.document(), indent=2, default=str) + "\n")
    decisions = [each.decision for each in trail.tries if each.decision]
    inputs = save_gate_inputs(decisions[0].policy, decisions, folder) if decisions else None
    with store_errors(RunError, f"The episodes are safe in {folder}. The same command logs them."):
        results.log_files([folder / SEARCH_FILE, *filter(None, [chart, inputs])])
        log_comparison(comparison, release, folder, trail)
        results.log_texts(
            {f"gate/{each.label}.md": gate.markdown(each.decision) for each in trail.tries if each.decision}
        )
        outcomes = {f"qagent.verdict.{each.label}": each.attempt.outcome.value for each in trail.tries}
        winner = trail.winner.label if trail.winner else "none"
        results.set_tags(
            outcomes | {"qagent.verdict": trail.verdict.value, "qagent.smallest_passing": winner}
        )
        results.describe(report.markdown(trail, release))
        if trail.failed and not trail.winner:
            mark_failed(f"Failed: {', '.join(trail.failed)}")
        if decisive and decisive.decision and decisive.run_id:
            runs = {baseline_id: trail.baseline, decisive.run_id: decisive.decision.candidate}
            log_differing_traces(parent.info.run_id, list(runs.values()), traces)
            log_sampled_traces(runs, traces)
    pages = {"Size against quality": chart, "Report": result.report}
    views = {title: links.artifact_page(parent, file.name) for title, file in pages.items() if file}
    return replace(result, how_to_view=tuple(links.how_to_view(parent, views)))
