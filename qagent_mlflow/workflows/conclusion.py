"""How a sweep, a search, `gate` and `compare` all end: with one result, written to files and to MLflow."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from qagent_mlflow.analysis.gate.decision import Decision, decide
from qagent_mlflow.analysis.gate.policy import Policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.io.output_folder import REPORT_FILE
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.writing import write_output
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.plan.arms import Plan
from qagent_mlflow.report import comparison_tables, data, gate
from qagent_mlflow.report.comparison import WordedComparison
from qagent_mlflow.report.release import formats
from qagent_mlflow.report.release.records import Release
from qagent_mlflow.role import Role
from qagent_mlflow.store.baseline import StoredBaseline
from qagent_mlflow.store.gate_inputs import save_gate_inputs

if TYPE_CHECKING:
    from qagent_mlflow.tracking.store import TrackedRun


@dataclass(frozen=True)
class Conclusion:
    # None if there is no candidate.
    release: Release | None
    # None if the runs share no scored task.
    comparison: WordedComparison | None
    trail: Trail | None = None

    @property
    def lead(self) -> str:
        """The verdicts in Markdown."""
        return formats.markdown(self.release) if self.release else ""

    def document(self) -> dict[str, object]:
        found = data.document(self.comparison) if self.comparison else {}
        return {"release": formats.document(self.release) if self.release else None} | found

    def save(
        self,
        *,
        html: Path | None = None,
        markdown: Path | None = None,
        csv: Path | None = None,
        charts: Path | None = None,
    ) -> None:
        if html:
            self.save_report(html, to_share=False)
        if not self.comparison:
            return
        if markdown:
            write_output(
                markdown, "\n".join(filter(None, [self.lead, comparison_tables.markdown(self.comparison)]))
            )
        if csv:
            write_output(csv, data.as_csv(self.comparison))
        if charts:
            from qagent_mlflow.report.charts import save_comparison_charts

            save_comparison_charts(self.comparison, user_path(charts))

    def save_report(self, path: Path, *, to_share: bool) -> None:
        """Write the HTML report, the only format with transcripts. `to_share` leaves out the private text."""
        from qagent_mlflow.report.html import html_parts

        write_output(
            path, html_parts(self.comparison, release=self.release, trail=self.trail, to_share=to_share)
        )

    def log(self, folder: Path, *description: str, views: Mapping[str, str] | None = None) -> None:
        """Write every format into `folder`, and log them to the active run with its description.

        `views` has the addresses of the pages that the description links to, by their titles.
        """
        from qagent_mlflow.tracking import results
        from qagent_mlflow.workflows.pages import describe_run

        if self.release or self.comparison:
            self._log_report(folder)
        if self.comparison:
            markdown, csv, as_json = (
                folder / name for name in ("comparison.md", "comparison.csv", "findings.json")
            )
            self.save(markdown=markdown, csv=csv, charts=folder / "charts")
            write_output(as_json, json.dumps(self.document(), indent=2) + "\n")
            results.log_files([markdown, csv, as_json])
            results.log_files(sorted(folder.glob("charts/*.png")), "charts")
            results.log_headlines(self.comparison)
        describe_run(self.release, views or {}, description)

    def _log_report(self, folder: Path) -> None:
        from qagent_mlflow.tracking import results

        self.save_report(folder / REPORT_FILE, to_share=False)
        if not self._has_private_text():
            results.log_files([folder / REPORT_FILE])
            return
        with tempfile.TemporaryDirectory() as scratch:
            self.save_report(Path(scratch, REPORT_FILE), to_share=True)
            results.log_files([Path(scratch, REPORT_FILE)])

    def _has_private_text(self) -> bool:
        runs = list(self.comparison.runs.values()) if self.comparison else []
        for candidate in self.release.candidates if self.release else ():
            if candidate.decision:
                runs += [candidate.decision.baseline, candidate.decision.candidate]
        return any(episode.private for run in runs for episode in run.facts)


def judge(plan: Plan, baseline: Run, candidate: Run) -> Decision:
    """Gate a candidate of a sweep or a search, as `qagent gate` will once it is registered."""
    extensions = registered_attempts(plan, candidate.manifest) if candidate.manifest else 0
    return decide(baseline, candidate, plan.gate_policy, candidates=plan.tried, extensions=extensions)


def registered_attempts(plan: Plan, candidate: Manifest) -> int:
    from qagent_mlflow.registry.registering import earlier_attempts, planned_version

    if not plan.config.register or candidate.role is Role.CONTROL:
        return 0
    version = planned_version(plan.config.register, candidate)
    return earlier_attempts(version, candidate, plan.gate_policy.settings.min_tasks)


def count_baseline_uses(
    decisions: Sequence[Decision], parent: "TrackedRun", stored: StoredBaseline | None
) -> list[Decision]:
    """Record this use of the baseline on the parent run, and count in each decision the uses before it."""
    from qagent_mlflow.store.baseline_uses import use_tags, with_earlier_candidates
    from qagent_mlflow.tracking import results

    candidates = [decision.candidate for decision in decisions if decision.candidate.role is not Role.CONTROL]
    if not candidates:
        return list(decisions)
    results.set_tags(use_tags(decisions[0].baseline, candidates))
    near = [parent.info.run_id, stored.run_id if stored else None]
    return [with_earlier_candidates(decision, near) for decision in decisions]


def log_verdicts(
    release: Release | None, decisions: Sequence[Decision], policy: Policy, folder: Path
) -> None:
    """Log what a parent run says of each candidate, and what `gate` needs in order to say the same."""
    from qagent_mlflow.registry.tags import VERDICT
    from qagent_mlflow.tracking import results

    results.log_files([save_gate_inputs(policy, decisions, folder)])
    if not release:
        return
    tags = {VERDICT: release.verdict, "qagent.smallest_passing": release.ship or "none"}
    for candidate in release.candidates:
        tags[f"{VERDICT}.{candidate.name}"] = candidate.verdict
        if candidate.decision:
            results.log_texts({f"gate/{candidate.name}.md": gate.markdown(candidate.decision)})
    results.set_tags(tags)
