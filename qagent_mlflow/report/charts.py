"""Panels as files: one PNG a suite, and one SVG a panel for the report."""

import io
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from qagent_mlflow.analysis.compare.comparison import Comparison
from qagent_mlflow.analysis.summary import SuiteSummary, Summary
from qagent_mlflow.io.output_folder import write_errors
from qagent_mlflow.report.intervals import interval_panels
from qagent_mlflow.report.palette import SeriesStyle, looks
from qagent_mlflow.report.panels import Panel, summary_panels
from qagent_mlflow.report.text import chart_text

_WIDTH = 5.5


def save_charts(runs: Mapping[str, Summary], folder: Path) -> list[Path]:
    """Write SUITE.png for each suite that has a scored episode."""
    suites: dict[str, dict[str, SuiteSummary]] = {}
    for label, summary in runs.items():
        for suite, metrics in summary.items():
            if metrics.success is not None:
                suites.setdefault(suite, {})[label] = metrics
    styles = looks(runs)
    return [
        _save(suite, arms, summary_panels(arms, styles), styles, folder) for suite, arms in suites.items()
    ]


def save_comparison_charts(comparison: Comparison, folder: Path) -> list[Path]:
    return [
        _save(suite, arms, comparison_panels(comparison, suite), looks(comparison.runs), folder)
        for suite, arms in comparison.summaries.items()
    ]


def comparison_panels(comparison: Comparison, suite: str) -> list[Panel]:
    """Return a suite's charts. Each of the first two is placed beside the chart of its differences."""
    styles = looks(comparison.runs)
    contrasts = [contrast for contrast in comparison.contrasts if contrast.suite == suite]
    side_by_side = summary_panels(comparison.summaries[suite], styles)
    intervals = interval_panels(contrasts, styles)
    if not contrasts[0].paired.traits.has_transcripts:
        return [*side_by_side, *intervals]
    (curve, channels, *others), (gaps, shares, *ratios) = side_by_side, intervals
    return [curve, gaps, *([channels, *ratios] if ratios else []), *others, shares]


def svg(panel: Panel) -> bytes:
    figure = Figure(figsize=(_WIDTH, _height(panel)), layout="constrained")
    _draw(panel, figure.subplots())
    data = io.BytesIO()
    with rc_context({"svg.hashsalt": "qagent"}):
        figure.savefig(data, format="svg", metadata={"Date": None})
    return data.getvalue()


def _save(
    suite: str,
    arms: Mapping[str, SuiteSummary],
    panels: Sequence[Panel],
    styles: Mapping[str, SeriesStyle],
    folder: Path,
) -> Path:
    heights = [max(map(_height, panels[start : start + 2])) for start in range(0, len(panels), 2)]
    figure = Figure(figsize=(2 * _WIDTH, 1 + sum(heights)), layout="constrained")
    for panel, axes in zip_longest(panels, figure.subplots(len(heights), 2, height_ratios=heights).flat):
        if panel:
            _draw(panel, axes)
        else:
            axes.remove()
    counts = {summary.tasks for summary in arms.values()}
    tasks = f", on {counts.pop():,} tasks" if len(counts) == 1 else ""
    figure.suptitle(chart_text(suite) + tasks, fontweight="bold")
    figure.legend(
        [Line2D([], [], color=styles[name].colour, marker=styles[name].marker) for name in arms],
        [
            f" {chart_text(name)} ({arm.episodes - arm.unscored} scored episodes)"
            for name, arm in arms.items()
        ],
        loc="outside lower center",
        ncols=min(len(arms), 3),
        frameon=False,
    )
    # An episodes file can name its suite as it likes.
    path = folder / (re.sub(r"[^\w-]", "_", suite)[:200] + ".png")
    with write_errors(path):
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)
    return path


def _height(panel: Panel) -> float:
    return max(3.2, 1 + 0.13 * panel.rows)


def _draw(panel: Panel, axes: Axes) -> None:
    panel.draw(axes)
    axes.set_title(panel.title, fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
