"""Charts of paired differences, each with its interval."""

from collections.abc import Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import Difference
from qagent_mlflow.report.palette import SeriesStyle
from qagent_mlflow.report.panels import BUDGET_AXIS, Panel

_Arms = list[tuple[SeriesStyle, Contrast]]
_LEAST_RATIO, _GREATEST_RATIO = 1 / 16, 16
_FILLED = "filled: significant"


def interval_panels(contrasts: Sequence[Contrast], looks: Mapping[str, SeriesStyle]) -> list[Panel]:
    """Return the interval charts of one suite."""
    arms = [(looks[contrast.candidate], contrast) for contrast in contrasts]

    def seen(*prefixes: str) -> list[str]:
        found = (change for contrast in contrasts for change in contrast.differences.values())
        names = (change.measure for change in found if change.baseline or change.candidate)
        return [
            name for name in dict.fromkeys(names) if name.startswith(prefixes) and "user_side" not in name
        ]

    shares = ["success", *seen("incidence/", "path/one_shot", "path/loop", "verdict/", "termination/cut_off")]
    shares = [name for name in shares if name != "verdict/AC"]
    is_flat = all(len({gap.difference for gap in _budget_gaps(contrast)}) < 2 for contrast in contrasts)
    panels = [
        Panel("Gap to the baseline by budget, with a 95% band", partial(_gaps, arms), is_empty=is_flat),
        Panel("Differences, with 95% intervals", partial(_shares, arms, shares), len(shares) * len(arms)),
    ]
    if not contrasts[0].paired.traits.has_transcripts:
        return panels[1:]
    if seen("agreement/") or not _budget_gaps(contrasts[0]):
        agreement = ["success", *seen("agreement/")]
        others = seen("incidence/", "termination/")
        panels = [
            Panel(
                f"{title}, with 95% intervals",
                partial(_shares, arms, names or ["termination/cut_off"]),
                len(names) * len(arms),
                is_empty=not names,
            )
            for title, names in (("Differences in agreement", agreement), ("Other differences", others))
        ]
    if errors := seen("errors/"):
        panels.append(
            Panel("Amplification by channel", partial(_ratios, arms, errors), len(errors) * len(arms))
        )
    return panels


def _budget_gaps(contrast: Contrast) -> list[Difference]:
    return [change for name, change in contrast.differences.items() if name.startswith("budget/")]


def _gaps(arms: _Arms, axes: Axes) -> None:
    for look, contrast in arms:
        gaps = _budget_gaps(contrast)
        budgets = range(1, len(gaps) + 1)
        lows, highs = [100 * gap.low for gap in gaps], [100 * gap.high for gap in gaps]
        axes.fill_between(budgets, lows, highs, color=look.colour, alpha=0.15, linewidth=0)
        axes.plot(budgets, [100 * gap.difference for gap in gaps], color=look.colour, marker=look.marker)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel=BUDGET_AXIS, ylabel="Points of success")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _shares(arms: _Arms, names: list[str], axes: Axes) -> None:
    for position, (look, contrast) in enumerate(arms):
        for row, name in enumerate(names):
            if found := contrast.differences.get(name):
                span = 100 * found.low, 100 * found.difference, 100 * found.high
                _interval(axes, _place(row, position, len(arms)), span, look, found.significant)
    margin = 100 * arms[0][1].margin
    with_margin = sum(name.startswith(("success", "agreement/")) for name in names)
    axes.fill_between([-margin, margin], -0.5, with_margin - 0.5, color="0.9", zorder=0)
    key = f"grey: the margin; {_FILLED}" if with_margin else _FILLED
    _frame(axes, names, 0, f"Points ({key})")


def _ratios(arms: _Arms, names: list[str], axes: Axes) -> None:
    def within(value: float | None) -> float:
        return _GREATEST_RATIO if value is None else min(max(value, _LEAST_RATIO), _GREATEST_RATIO)

    for position, (look, contrast) in enumerate(arms):
        for row, name in enumerate(names):
            found = contrast.differences[name]
            if found.ratio and (found.baseline or found.candidate):
                span = within(found.ratio.low), within(found.ratio.value), within(found.ratio.high)
                _interval(axes, _place(row, position, len(arms)), span, look, found.significant)
    axes.set(xscale="log", xlim=(_LEAST_RATIO, _GREATEST_RATIO))
    axes.set_xticks([1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16], ["≤1/16", "1/4", "1/2", "1", "2", "4", "≥16"])
    axes.xaxis.set_minor_locator(NullLocator())
    _frame(axes, [name.removeprefix("errors/") for name in names], 1, f"Times the baseline's ({_FILLED})")


def _place(row: int, position: int, arms: int) -> float:
    return row + (position + 0.5) * 0.7 / arms - 0.35


def _interval(
    axes: Axes, place: float, span: tuple[float, float, float], look: SeriesStyle, filled: bool
) -> None:
    low, value, high = span
    axes.plot([low, high], [place, place], color=look.colour)
    face = look.colour if filled else "white"
    axes.plot(value, place, color=look.colour, marker=look.marker, markerfacecolor=face, clip_on=False)


def _frame(axes: Axes, names: list[str], no_change: float, label: str) -> None:
    axes.axvline(no_change, color="black", linewidth=0.8, zorder=1)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=label)
