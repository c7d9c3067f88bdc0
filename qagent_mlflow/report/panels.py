"""Charts of runs side by side, with no test: curves and bars."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from qagent_mlflow.analysis.measures.lookup import tool_measure, tools_in
from qagent_mlflow.analysis.summary import SuiteSummary
from qagent_mlflow.report.palette import SeriesStyle

BUDGET_AXIS = "Failed calls that end an episode"
MOST_DRAWN_TOOLS = 12


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], None]
    # Bars or intervals, one above another.
    rows: int = 0
    # Whether it has nothing to show, because no run has what it measures. The report then leaves it out.
    is_empty: bool = False
    # Whether the report shows it in plain sight, and not among the details.
    is_main: bool = False


_Arms = list[tuple[SeriesStyle, SuiteSummary]]
_Read = Callable[[SuiteSummary], dict[str, float]]


def summary_panels(runs: Mapping[str, SuiteSummary], looks: Mapping[str, SeriesStyle]) -> list[Panel]:
    """Return the side-by-side charts of one suite."""
    arms = [(looks[name], summary) for name, summary in runs.items()]

    def bars(title: str, read: _Read, *, is_share: bool = True) -> Panel:
        names = list(dict.fromkeys(name for _, summary in arms for name in read(summary)))
        is_empty = not any(value for _, summary in arms for value in read(summary).values())
        return Panel(title, partial(_bars, arms, read, names, is_share), len(names) * len(arms), is_empty)

    def curves(title: str, read: Callable[[SuiteSummary], dict[int, float]], steps: str) -> Panel:
        is_flat = all(len(set(read(summary).values())) < 2 for _, summary in arms)
        return Panel(title, partial(_curves, arms, read, steps), is_empty=is_flat)

    if not any("turns" in summary.measures for summary in runs.values()):
        return [bars("Success", _by_kind)]
    panels = [
        curves("Success by error budget", lambda summary: summary.budget_curve, BUDGET_AXIS),
        bars("Failed calls per episode, by channel", _group("errors", "user_side"), is_share=False),
    ]
    if not any(summary.budget_curve for summary in runs.values()):
        # Only a replay has no error budget.
        panels[0] = bars("Agreement with the recording", _group("agreement"))
        panels.append(bars("Agreement on arguments, by tool", _by_tool))
    panels = [replace(panel, is_main=True) for panel in panels]
    if all(summary.executor_curve for summary in runs.values()):
        curve = partial(_executor_curve, max(max(summary.executor_curve) for summary in runs.values()))
        panels += [
            replace(bars("Solve paths", _group("path", "loop")), is_main=True),
            curves("Success by executor calls used", curve, "Valid calls, at most"),
            bars("Verdicts of first programs", _group("first_verdict")),
            bars("Verdicts of submissions", _group("verdict")),
        ]
    if any(summary.by_difficulty for summary in runs.values()):
        panels += [
            bars("Success by difficulty", partial(_by_difficulty, "success")),
            bars("One-shot solves by difficulty", partial(_by_difficulty, "path/one_shot")),
        ]
    return panels


def _group(name: str, hidden: str = "") -> _Read:
    return lambda summary: {key: value for key, value in summary.group(name).items() if key != hidden}


def _by_kind(summary: SuiteSummary) -> dict[str, float]:
    kinds = {name.removesuffix("/success"): value for name, value in summary.group("kind").items()}
    return {"all tasks": summary.success or 0} | (kinds if 1 < len(kinds) <= MOST_DRAWN_TOOLS else {})


def _by_tool(summary: SuiteSummary) -> dict[str, float]:
    return {
        tool: summary.measures[tool_measure(tool)] for tool in tools_in(summary.measures)[:MOST_DRAWN_TOOLS]
    }


def _by_difficulty(measure: str, summary: SuiteSummary) -> dict[str, float]:
    return {
        level: part.measures[measure]
        for level, part in summary.by_difficulty.items()
        if measure in part.measures
    }


def _executor_curve(most: int, summary: SuiteSummary) -> dict[int, float]:
    """Extend a run's executor curve flat up to `most` calls, so that all runs span the same axis."""
    return {k: summary.executor_curve.get(k, summary.success or 0) for k in range(max(most, 1) + 1)}


def _curves(arms: _Arms, read: Callable[[SuiteSummary], dict[int, float]], steps: str, axes: Axes) -> None:
    for position, (look, summary) in enumerate(arms):
        curve = read(summary)
        axes.plot(
            list(curve),
            list(curve.values()),
            color=look.colour,
            marker=look.marker,
            # Open markers and dashes keep equal curves visible.
            fillstyle="none" if position else "full",
            linestyle="--" if position else "-",
            clip_on=False,
        )
    axes.set(xlabel=steps, ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.3)


def _bars(arms: _Arms, read: _Read, names: list[str], is_share: bool, axes: Axes) -> None:
    height = 0.8 / len(arms)
    for position, (look, summary) in enumerate(arms):
        values = read(summary)
        places = [names.index(name) + (position + 0.5) * height - 0.4 for name in values]
        style = {"color": look.colour, "hatch": look.hatch, "edgecolor": "white", "linewidth": 0}
        bars = axes.barh(places, list(values.values()), height, **style)  # type: ignore[arg-type]
        labels = [
            (f"{value:.0%}" if is_share else f"{value:.2f}") if value else "" for value in values.values()
        ]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_yticks(range(len(names)), names)
    widest = 1 if is_share else max(axes.get_xlim()[1] * 1.08, 0.1)
    axes.set(ylim=(max(len(names), 1) - 0.5, -0.5), xlim=(0, widest))
    if is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
