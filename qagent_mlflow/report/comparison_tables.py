"""A comparison as tables, and its findings for a terminal and for Markdown."""

from collections.abc import Iterator, Sequence

from qagent_mlflow.analysis.compare.comparison import Noise
from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.cost import why_not_comparable
from qagent_mlflow.analysis.compare.differences import Difference
from qagent_mlflow.analysis.compare.kinds import interval_by_kind
from qagent_mlflow.analysis.measures.lookup import measure_named
from qagent_mlflow.analysis.measures.measure import Shown
from qagent_mlflow.report.comparison import WordedComparison
from qagent_mlflow.report.findings import Finding
from qagent_mlflow.report.grid import Grid, Row, markdown_grid, print_grid, say
from qagent_mlflow.report.stack import stack_sentence
from qagent_mlflow.report.text import markdown_text
from qagent_mlflow.report.wording import change, level, p_value, span

_ABSENT = "n/a"
_SPEEDS = ("throughput", "latency_median", "latency_p95")


def cards(comparison: WordedComparison) -> list[Finding]:
    return [*comparison.findings, *comparison.repair_findings]


def method(comparison: WordedComparison) -> str:
    sentences = [
        "A difference is the candidate minus the baseline, on the tasks that both played. It is in points "
        "for a share, and per episode for a count. Intervals are 95%, and are not adjusted for their number."
    ]
    if any(len(contrast.kinds) > 1 for contrast in comparison.contrasts):
        sentences.append("The interval by kind also allows for the suite's choice of kinds.")
    if comparison.family > 1:
        sentences.append(
            "Each p comes from a sign-flip test, and is adjusted by Holm's method for the "
            f"{comparison.family} measures that differ in any suite or candidate."
        )
    if comparison.repair_family > 1:
        sentences.append(f"The repair arm's {comparison.repair_family} tests are adjusted on their own.")
    return " ".join(sentences)


def shown_differences(contrast: Contrast) -> Iterator[Difference]:
    """Yield the differences to show.

    Measures that neither run has are left out, and a few budgets stand for all.
    """
    for name, found in contrast.differences.items():
        is_left_out_budget = name.startswith("budget/") and measure_named(name).shown is Shown.NEVER
        if name == "success" or ((found.baseline or found.candidate) and not is_left_out_budget):
            yield found


def difference_grid(contrast: Contrast, noise: Noise | None = None) -> Grid:
    """Return every difference, with any interval by kind and any change in the control."""
    headings = [contrast.suite, contrast.baseline, contrast.candidate, "difference", "95% interval"]
    headings += ["by kind"] if interval_by_kind(contrast.paired, contrast.differences["success"]) else []
    headings += [f"noise ({noise.contrast.candidate})"] if noise else []
    rows = []
    for found in shown_differences(contrast):
        cells = [found.measure, *_figures(found)]
        if by_kind := interval_by_kind(contrast.paired, found):
            cells.append(" to ".join(change(end, is_share=found.is_share) for end in by_kind))
        if noise:
            again = noise.contrast.differences.get(found.measure)
            cells.append(change(again.difference, is_share=again.is_share) if again else _ABSENT)
        rows.append(Row([*cells, p_value(found.p_adjusted)], found.significant))
    return Grid([*headings, "adjusted p"], rows)


def kind_grid(contrast: Contrast) -> Grid:
    """Return success on each kind of task, and each other measure of a kind that changed significantly."""
    rows = [
        Row([found.measure, str(kind.tasks), *_figures(found), p_value(found.p_adjusted)], found.significant)
        for kind in contrast.kinds
        for name, found in kind.differences.items()
        if name == "success" or found.significant
    ]
    names = contrast.baseline, contrast.candidate
    return Grid(["By kind of task", "tasks", *names, "difference", "95% interval", "adjusted p"], rows)


def tool_grid(contrast: Contrast) -> Grid:
    """Return a replay's agreement on each tool. The choice of tool has a row only where it changed."""
    rows = [
        Row(
            [found.measure, str(tool.conversations), *_figures(found), p_value(found.p_adjusted)],
            found.significant,
        )
        for tool in contrast.tools
        for name, found in tool.differences.items()
        if name == "agreement/arguments" or found.difference
    ]
    names = contrast.baseline, contrast.candidate
    return Grid(
        ["By recorded tool", "conversations", *names, "difference", "95% interval", "adjusted p"], rows
    )


def turn_grid(contrast: Contrast) -> Grid:
    """Return the failed calls per reply in each group of turns. It has no rows if neither run has any."""
    groups = contrast.errors_by_turn
    rows = []
    if any(group.baseline_errors or group.candidate_errors for group in groups):
        for group in groups:
            baseline = _per_reply(group.baseline_errors, group.baseline_replies)
            candidate = _per_reply(group.candidate_errors, group.candidate_replies)
            rows.append(Row([group.turns, baseline, candidate]))
    return Grid(["Errors a reply, by turn", contrast.baseline, contrast.candidate], rows)


def contrast_grids(comparison: WordedComparison, contrast: Contrast) -> list[Grid]:
    whole = difference_grid(contrast, comparison.noise_of(contrast))
    found = whole, kind_grid(contrast), tool_grid(contrast), turn_grid(contrast)
    return [grid for grid in found if grid.rows]


def _figures(found: Difference) -> list[str]:
    levels = [level(value, is_share=found.is_share) for value in (found.baseline, found.candidate)]
    return [*levels, change(found.difference, is_share=found.is_share), span(found)]


def _per_reply(errors: int, replies: int) -> str:
    return f"{errors / replies:.2f} ({errors:,} in {replies:,})" if replies else _ABSENT


def signature_summary(contrast: Contrast) -> str | None:
    found = contrast.signatures
    if found.novel_share is None:
        return None
    rank = (
        ""
        if found.rank_correlation is None
        else f" Rank correlation of signatures: {found.rank_correlation:.2f}."
    )
    share = f"{found.novel_share:.1%} of {contrast.candidate}'s errors"
    return f"{share} have a signature that the baseline lacks.{rank}"


def cost_grid(comparison: WordedComparison) -> Grid:
    """Return the table of costs, without figures that no run recorded or that cannot be compared."""
    figures = {
        "Checkpoint, MB": ("checkpoint_bytes", 1e-6, ",.0f"),
        "Output tokens per solved episode": ("tokens_per_solved", 1, ",.0f"),
        "Output tokens a second": ("throughput", 1, ",.1f"),
        "Seconds a reply, median": ("latency_median", 1, ",.2f"),
        "Seconds a reply, 95th percentile": ("latency_p95", 1, ",.2f"),
    }
    if any(why_not_comparable(*pair) for pair in comparison.pairs):
        figures = {title: figure for title, figure in figures.items() if figure[0] not in _SPEEDS}
    rows = []
    for title, (name, scale, form) in figures.items():
        values = [getattr(cost, name) for cost in comparison.costs.values()]
        if any(value is not None for value in values):
            rows.append(
                Row([title, *(_ABSENT if value is None else f"{value * scale:{form}}" for value in values)])
            )
    return Grid(["Cost", *comparison.costs], rows)


def print_differences(comparison: WordedComparison) -> None:
    for contrast in comparison.contrasts:
        for grid in contrast_grids(comparison, contrast):
            print_grid(grid)
        if summary := signature_summary(contrast):
            say(summary)
    for note in comparison.notes:
        say(note, "yellow")


def print_findings(comparison: WordedComparison) -> None:
    if (costs := cost_grid(comparison)).rows:
        print_grid(costs)
    say(method(comparison), "dim")
    for card in cards(comparison):
        say("")
        say(f"{card.subject}: {card.headline}", "bold")
        for statement in card.statements:
            say(f"  {statement.text}")
        if differences := comparison.stacks.get(card.contrast.candidate):
            say(f"  {stack_sentence(differences)}")


def markdown_findings(comparison: WordedComparison) -> str:
    lines = []
    for card in cards(comparison):
        lines += [f"**{markdown_text(card.headline)}**: {markdown_text(card.subject)}", ""]
        texts = [statement.text for statement in card.statements]
        if differences := comparison.stacks.get(card.contrast.candidate):
            texts.append(stack_sentence(differences))
        lines += [*(f"- {markdown_text(text)}" for text in texts), ""]
    return "\n".join(lines)


def markdown_notes(notes: Sequence[str]) -> str:
    lines = ["**Before you trust this**", "", *(f"- {markdown_text(note)}" for note in notes)]
    return "\n".join(lines) if notes else ""


def markdown(comparison: WordedComparison) -> str:
    lines = [markdown_findings(comparison), markdown_notes(comparison.notes)]
    if (costs := cost_grid(comparison)).rows:
        lines += markdown_grid(costs)
    for contrast in comparison.contrasts:
        lines += [line for grid in contrast_grids(comparison, contrast) for line in markdown_grid(grid)]
        if summary := signature_summary(contrast):
            lines += ["", markdown_text(summary)]
    return "\n".join([*lines, "", markdown_text(method(comparison)), ""])
