"""A model's history as one chart: its size, and each suite's success and errors, version by version."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from qagent_mlflow.analysis.history import ModelHistory, VersionSummary
from qagent_mlflow.analysis.measures.lookup import is_share
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.report.history import precision_text, test_letter
from qagent_mlflow.report.text import chart_text

# Each verdict has a marker as well as a colour, for readers who cannot tell colours apart.
_LOOKS = {
    "PASS": ("#009E73", "o"),
    "FAIL": ("#D55E00", "X"),
    "INCONCLUSIVE": ("#E69F00", "D"),
    None: ("#555555", "s"),
}
_TITLES = {"success": "success", "errors/all": "failed tool calls an episode"}
_FORMATS = (".png", ".svg", ".pdf")
_MOST_VERSIONS = 40


def save_history_chart(history: ModelHistory, path: Path) -> None:
    """Draw the newest versions, and older ones that hold an alias."""
    path = user_path(path)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot draw a chart as {path.name}. End its name in {', '.join(_FORMATS)}.")
    newest = history.versions[-_MOST_VERSIONS:]
    versions = [version for version in history.versions if version.aliases or version in newest]
    panels = [(suite, measure) for suite in history.suites for measure in _TITLES]
    width = max(7, 2 + 0.45 * len(versions))
    figure = Figure(figsize=(width, 3.4 + 1.9 * len(panels)), layout="constrained")
    *above, last = figure.subplots(len(panels) + 1, sharex=True, squeeze=False).flat
    for axes, (suite, measure) in zip(above, panels, strict=True):
        _draw_measure(axes, history, versions, suite, measure)
    _draw_sizes(last, versions)
    for axes in (*above, last):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(chart_text(history.name), fontweight="bold")
    figure.legend(
        [Line2D([], [], color=colour, marker=marker, linestyle="") for colour, marker in _LOOKS.values()],
        [verdict or "no verdict" for verdict in _LOOKS],
        loc="outside lower center",
        ncols=len(_LOOKS),
        frameon=False,
        title="A line joins the versions that played the same test.",
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def _draw_measure(
    axes: Axes, history: ModelHistory, versions: list[VersionSummary], suite: str, measure: str
) -> None:
    tests, highest = history.tests(suite), 0.0
    for test in tests:
        points = [
            (position, result.measures[measure], version.verdict)
            for position, version in enumerate(versions)
            if (result := version.suites.get(suite)) and result.test == test and measure in result.measures
        ]
        axes.plot([point[0] for point in points], [point[1] for point in points], color="#BBBBBB", zorder=1)
        for position, value, verdict in points:
            colour, marker = _LOOKS.get(verdict, _LOOKS[None])
            axes.scatter(position, value, s=55, color=colour, marker=marker, zorder=2, clip_on=False)
            highest = max(highest, value)
        if points and len(tests) > 1:
            label = f"test {test_letter(history, suite, test)}"
            axes.annotate(
                label, points[0][:2], (6, -12), textcoords="offset points", fontsize=8, color="#555555"
            )
    axes.set_ylim(0, 1.1 * highest or 1)
    if is_share(measure):
        axes.set_ylim(0, 1.05)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(f"{chart_text(suite)}: {_TITLES[measure]}", fontsize=11, loc="left")


def _draw_sizes(axes: Axes, versions: list[VersionSummary]) -> None:
    positions = range(len(versions))
    axes.bar(positions, [version.bytes or 0 for version in versions], width=0.5, color="#0072B2")
    axes.yaxis.set_major_formatter(EngFormatter("B"))
    axes.set_ylim(bottom=0)
    axes.set_title("size of the weights, where it is known", fontsize=11, loc="left")
    labels = [
        " ".join(
            [f"v{version.version}", precision_text(version), *(f"@{alias}" for alias in version.aliases)]
        )
        for version in versions
    ]
    axes.set_xticks(positions, list(map(chart_text, labels)), rotation=30, ha="right")
    for text, version in zip(axes.get_xticklabels(), versions, strict=True):
        text.set_fontweight("bold" if version.aliases else "normal")
