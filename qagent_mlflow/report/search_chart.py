"""Draws a search's candidates: their size against their success, with the policy's margin."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qagent_mlflow.analysis.search.procedure import Outcome
from qagent_mlflow.analysis.search.trail import Change, Trail, Try
from qagent_mlflow.io.output_folder import write_errors
from qagent_mlflow.report.release.figures import shown_bytes
from qagent_mlflow.report.text import chart_text

# Each outcome has a shape of its own too, for readers who cannot tell the colours apart.
_STYLES = {
    Outcome.PASS: ("#009E73", "o", "PASS"),
    Outcome.INCONCLUSIVE: ("#E69F00", "D", "INCONCLUSIVE"),
    Outcome.DROPPED: ("#777777", "v", "dropped: unlikely to pass"),
    Outcome.FAIL: ("#D55E00", "X", "FAIL"),
    Outcome.SKIPPED: ("#0072B2", "s", "too large"),
}


def save_chart(trail: Trail, path: Path) -> Path | None:
    """Write one panel for each suite. Return None if no candidate has a scored episode."""
    suites: dict[str, list[tuple[Try, Change]]] = {}
    for tried in sorted(trail.tries, key=lambda tried: tried.attempt.rung):
        for suite, change in tried.changes.items():
            suites.setdefault(suite, []).append((tried, change))
    if not suites:
        return None
    figure = Figure(figsize=(9, 0.6 + 4.2 * len(suites)), layout="constrained")
    for axes, (suite, points) in zip(
        figure.subplots(len(suites), squeeze=False).flat, suites.items(), strict=True
    ):
        _draw(axes, points, trail.baseline.name)
        axes.set_title(chart_text(suite), fontsize=11)
    legend = {
        name: mark
        for axes in figure.axes
        for mark, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        legend.values(), legend, loc="outside lower center", ncols=min(len(legend), 4), frameon=False
    )
    with write_errors(path):
        figure.savefig(path, dpi=110)
    return path


def _draw(axes: Axes, points: Sequence[tuple[Try, Change]], baseline: str) -> None:
    places = _place_by_size(axes, [tried for tried, _ in points])
    axes.axhline(0, color="black", linewidth=0.8, label=f"the baseline, {baseline}")
    # A margin that depends on the baseline's success is best known from the longest run.
    if (margin := max(points, key=lambda point: point[0].attempt.episodes)[1].margin) is not None:
        axes.axhline(100 * margin, color="#D55E00", linestyle="--", label="the policy's margin")
    width = max(places) - min(places) or 1
    for number, (place, (tried, change)) in enumerate(zip(places, points, strict=True)):
        colour, marker, name = _STYLES[tried.attempt.outcome]
        bars = [[100 * max(change.estimate - change.low, 0)], [100 * max(change.high - change.estimate, 0)]]
        axes.errorbar(place, 100 * change.estimate, bars, color=colour, capsize=3, linewidth=1)
        axes.plot(place, 100 * change.estimate, marker, color=colour, markersize=8, label=name)
        # Candidates of nearly one size have their names on opposite sides.
        is_crowded = number + 1 < len(places) and places[number + 1] - place < 0.03 * width
        axes.annotate(
            tried.label,
            (place, 100 * change.estimate),
            (-6 if is_crowded else 7, 7),
            textcoords="offset points",
            rotation=90,
            ha="right" if is_crowded else "left",
            fontsize=9,
        )
    axes.margins(x=0.08, y=0.12)
    axes.set_ylabel("Change in success, in points\n(95% interval, not adjusted)")
    axes.spines[["top", "right"]].set_visible(False)


def _place_by_size(axes: Axes, tries: Sequence[Try]) -> list[float]:
    """Label the axis by the best measure of size that every candidate has, and return their places."""
    if all(tried.bytes for tried in tries):
        axes.set_xlabel("Size of the weights")
        axes.xaxis.set_major_formatter(lambda size, _: shown_bytes(int(size)))
        return [tried.bytes or 0 for tried in tries]
    if all(tried.bits for tried in tries):
        axes.set_xlabel("Bits a weight")
        return [tried.bits or 0 for tried in tries]
    axes.set(xlabel="Candidates, the smallest first", xticks=[])
    return [tried.attempt.rung for tried in tries]
