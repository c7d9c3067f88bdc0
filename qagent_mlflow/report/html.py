"""The report: one HTML file that needs no network, and in which model output is only ever text."""

import base64
import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from qagent_mlflow._version import __version__
from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.search.trail import Trail
from qagent_mlflow.io.text import counted
from qagent_mlflow.report import comparison_tables, table
from qagent_mlflow.report.charts import comparison_panels, svg
from qagent_mlflow.report.comparison import WordedComparison
from qagent_mlflow.report.grid import Grid
from qagent_mlflow.report.page import names
from qagent_mlflow.report.page.candidates import CandidateView, candidate_view, contrasts_of, seriousness
from qagent_mlflow.report.page.tasks import TaskBook
from qagent_mlflow.report.palette import looks
from qagent_mlflow.report.release.records import Release
from qagent_mlflow.report.search_chart import save_chart
from qagent_mlflow.report.stack import stack_sentence
from qagent_mlflow.report.wording import p_value

_UNSAFE_IN_SCRIPT = {ord(character): f"\\u{ord(character):04x}" for character in "<>&'"}


def html_parts(
    comparison: WordedComparison | None,
    *,
    release: Release | None = None,
    trail: Trail | None = None,
    to_share: bool = False,
) -> Iterator[str]:
    """Return the page in small parts, since copies of one string would set a large sweep's peak memory.

    The page leads with the release's verdicts, or without a release with the findings.
    `comparison` is None if the runs share no scored task, and `trail` is a search's. With `to_share`, the
    report has none of the private episodes' text.
    """
    # The checks and the tasks start with the candidates that did worst.
    candidates = sorted(release.candidates if release else [], key=seriousness)
    found = [contrasts_of(candidate, comparison) for candidate in candidates]
    compared = [
        *(contrast for own in found for contrast in own),
        *(comparison.contrasts if comparison else ()),
    ]
    book = TaskBook(list(dict.fromkeys(compared)), to_share=to_share)
    views = [candidate_view(*pair, book) for pair in zip(candidates, found, strict=True)]
    control = release and release.control
    control_view = candidate_view(control, contrasts_of(control, None), book) if control else None
    if comparison:
        _add_topics(comparison, book)
    book.fill()

    script = (files(__package__) / "templates" / "report.js").read_text(encoding="utf-8")
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals |= {"book": book, "names": names, "counted": counted}
    return environment.get_template("report.html").generate(
        release=release,
        views=_first_screen_order(views, release) if release else [],
        checked=[view for view in (*views, control_view) if view and view.checks],
        control=control_view,
        scope=_scope(compared),
        trail=trail,
        trail_chart=_trail_chart(trail) if trail else None,
        comparison=comparison,
        cards=comparison_tables.cards(comparison) if comparison else [],
        main_charts=_charts(comparison, main=True) if comparison else {},
        charts=_charts(comparison, main=False) if comparison else {},
        metrics=_metrics_grid,
        looks=looks(comparison.runs if comparison else ()),
        tables=comparison_tables,
        p_value=p_value,
        stack_sentence=stack_sentence,
        evidence=_script_json(book.document() | {"channels": names.CHANNELS}),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        version=__version__,
    )


def _metrics_grid(comparison: WordedComparison, suite: str) -> Grid:
    runs = {name: {suite: summary} for name, summary in comparison.summaries[suite].items()}
    [grid] = table.grids([runs])
    return grid


def _script_json(value: object) -> Iterator[str]:
    """Encode the value in parts, with no character that could end its script element."""
    return (part.translate(_UNSAFE_IN_SCRIPT) for part in json.JSONEncoder(sort_keys=True).iterencode(value))


def _first_screen_order(views: Sequence[CandidateView], release: Release) -> list[CandidateView]:
    """The one to ship comes first, and the others keep the release's order."""
    order = [candidate.name for candidate in release.candidates]
    return sorted(
        views, key=lambda view: (view.candidate.name != release.ship, order.index(view.candidate.name))
    )


def _add_topics(comparison: WordedComparison, book: TaskBook) -> None:
    for card in comparison_tables.cards(comparison):
        for statement in card.statements:
            book.topic(card.contrast, statement.measure)
    for contrast in comparison.contrasts:
        for found in (*comparison_tables.shown_differences(contrast), *contrast.kind_differences):
            is_detail = found.measure.startswith("kind/") and not found.measure.endswith("/success")
            if found.significant or not is_detail:
                book.topic(contrast, found.measure)


def _scope(contrasts: Sequence[Contrast]) -> str:
    """Return what the runs were compared on, such as "43 to 500 tasks of qagent_retail"."""
    parts = []
    for suite in sorted({contrast.suite for contrast in contrasts}):
        pairs = [contrast.paired for contrast in contrasts if contrast.suite == suite]
        fewest, most = min(pair.tasks for pair in pairs), max(pair.tasks for pair in pairs)
        start = f"{fewest:,} to " if fewest < most else ""
        parts.append(f"{start}{counted(most, pairs[0].traits.task)} of {suite}")
    return " and ".join(parts)


def _charts(comparison: WordedComparison, *, main: bool) -> dict[str, list[tuple[str, str]]]:
    return {
        suite: [
            (panel.title, _base64(svg(panel)))
            for panel in comparison_panels(comparison, suite)
            if panel.is_main is main and not panel.is_empty
        ]
        for suite in comparison.summaries
    }


def _trail_chart(trail: Trail) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        path = save_chart(trail, Path(folder, "search.png"))
        return _base64(path.read_bytes()) if path else None


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
