"""`qagent compare`: from SOURCEs to a comparison, and from a comparison to its files."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qagent_mlflow.analysis.compare.comparison import DEFAULT_MARGIN, Comparison, compare_groups
from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.policy import default_policy_with
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.errors import InputError, RunError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.io.writing import write_output
from qagent_mlflow.report import data, findings
from qagent_mlflow.workflows.common.sources import Source, load_run
from qagent_mlflow.workflows.common.sweep_sources import load_sweep

REPORT_FILE = "report.html"


def compare(
    *sources: Source, margin: float = DEFAULT_MARGIN, error_rules: str | Path | None = None
) -> Comparison:
    """Compare a baseline with its candidates, or compare within each of several sweeps.

    `margin` is the change in success, as a fraction, within which two runs count as equivalent.
    """
    if not 0 < margin < 1:
        raise InputError(f"The margin cannot be {margin:g}. Give a fraction between 0 and 1, such as 0.05.")
    if not sources:
        raise InputError("No run was named. Give a baseline and its candidates, or a sweep.")
    policy = default_policy_with(margin)

    def tasks_needed(baseline: Run, candidate: Run) -> dict[str, int | None]:
        return decide(baseline, candidate, policy).tasks_needed

    first, *others = sources
    if isinstance(first, Run) or not (sweep := load_sweep(first)):
        return compare_groups([load_runs(sources, error_rules)], margin=margin, tasks_needed=tasks_needed)
    sweeps = [sweep]
    for source in others:
        if isinstance(source, Run) or not (sweep := load_sweep(source)):
            raise InputError(
                f"{first} is a whole sweep, and the others are not. Name sweeps only, or runs only."
            )
        sweeps.append(sweep)
    return compare_groups(
        _with_models(sweeps) if others else sweeps, margin=margin, tasks_needed=tasks_needed
    )


def load_runs(sources: Sequence[Source], error_rules: str | Path | None) -> list[Run]:
    """Load the sources.

    Runs with the same name, such as two of one precision, are named after their paths.
    """
    runs = [each if isinstance(each, Run) else load_run(each, error_rules=error_rules) for each in sources]
    for depth in (1, 2, 3):
        uses = Counter(run.name for run in runs)
        runs = [
            replace(run, name="/".join(Path(source).parts[-depth:]) or run.name)
            if uses[run.name] > 1 and not isinstance(source, Run)
            else run
            for run, source in zip(runs, sources, strict=True)
        ]
    return runs


def save(
    comparison: Comparison,
    *,
    html: Path | None = None,
    markdown: Path | None = None,
    csv: Path | None = None,
    charts: Path | None = None,
) -> None:
    if html:
        save_report(comparison, html, to_share=False)
    if markdown:
        write_output(markdown, findings.markdown(comparison))
    if csv:
        write_output(csv, data.as_csv(comparison))
    if charts:
        from qagent_mlflow.report.charts import save_comparison_charts

        try:
            save_comparison_charts(comparison, user_path(charts))
        except OSError as error:
            raise InputError(f"Cannot write charts to {charts}: {error.strerror}.") from None


def save_report(comparison: Comparison, path: Path, *, to_share: bool) -> None:
    """Write the HTML report, the only format with transcripts. `to_share` leaves out the private text."""
    from qagent_mlflow.report.html import html_report

    write_output(path, html_report(comparison, to_share=to_share))


def log_comparison(comparison: Comparison, folder: Path) -> None:
    """Write every format into `folder`, and log them with the headline metrics to the active run."""
    from qagent_mlflow.tracking import results

    html, markdown, csv, document = (
        folder / name for name in (REPORT_FILE, "comparison.md", "comparison.csv", "findings.json")
    )
    save(comparison, html=html, markdown=markdown, csv=csv, charts=folder / "charts")
    write_output(document, json.dumps(data.document(comparison), indent=2) + "\n")
    results.log_files([markdown, csv, document])
    if any(each.private for run in comparison.runs.values() for each in run.facts):
        with tempfile.TemporaryDirectory() as scratch:
            save_report(comparison, Path(scratch, REPORT_FILE), to_share=True)
            results.log_files([Path(scratch, REPORT_FILE)])
    else:
        results.log_files([html])
    results.log_files(sorted(folder.glob("charts/*.png")), "charts")
    results.log_headlines(comparison)


def log_if_tracked(comparison: Comparison) -> list[str]:
    """Under `mlflow run`, log the comparison to the run that it made, and return how to view that."""
    if "MLFLOW_RUN_ID" not in os.environ:
        return []
    from qagent_mlflow.tracking import links, results
    from qagent_mlflow.tracking.store import active_run, store_errors

    with (
        active_run("comparison", None) as run,
        store_errors(RunError, "Run the same command again."),
        tempfile.TemporaryDirectory() as folder,
    ):
        log_comparison(comparison, Path(folder))
        results.describe(findings.markdown_findings(comparison), findings.markdown_notes(comparison.notes))
        return links.how_to_view(run, {"Report": links.artifact_page(run, REPORT_FILE)})


def _with_models(sweeps: list[list[Run]]) -> list[list[Run]]:
    models = [Path(runs[0].manifest.weights.model).name if runs[0].manifest else "" for runs in sweeps]
    if len(set(models) - {""}) < len(models):
        models = [f"sweep {number}" for number in range(1, len(sweeps) + 1)]
    return [
        [replace(run, name=f"{model} {run.name}") for run in runs]
        for model, runs in zip(models, sweeps, strict=True)
    ]
