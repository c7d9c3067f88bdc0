"""A model's history as tables, as JSON and as a chart."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qagent_mlflow.analysis.history import ModelHistory, VersionSummary
from qagent_mlflow.analysis.measures.lookup import is_share
from qagent_mlflow.report.grid import Grid, Row, print_grid, say
from qagent_mlflow.report.release.figures import shown_bytes
from qagent_mlflow.report.wording import level

_UNKNOWN = "n/a"


def document(history: ModelHistory) -> dict[str, Any]:
    return asdict(history)


def print_history(history: ModelHistory) -> None:
    if not history.versions:
        say(f"{history.name} has no version yet. Register one with `qagent sweep --register`.")
        return
    headings = [history.name, "registered", "model", "precision", "engine", "size", "verdict", "aliases"]
    print_grid(
        Grid(headings, [Row(_stack_cells(version), bool(version.aliases)) for version in history.versions])
    )
    for suite in history.suites:
        print_grid(_suite_grid(history, suite))
    for note in _notes(history):
        say(note, "dim")
    for version in history.versions:
        for warning in version.promotion_warnings:
            say(f"Warning: v{version.version}: {warning}", "yellow")
        if version.verdict == "FAIL" and version.aliases:
            say(
                f"Warning: v{version.version} fails, and still holds @{', @'.join(version.aliases)}.",
                "yellow",
            )


def precision_text(version: VersionSummary) -> str:
    label, cache = version.precision or _UNKNOWN, version.kv_cache
    # A label such as q8_0-kvq4_0 names the cache already.
    cache_note = f", KV {cache}" if cache and f"kv{cache}" not in label else ""
    repair_note = "+repair" if version.repair else ""
    return label + repair_note + cache_note


def test_letter(history: ModelHistory, suite: str, test: str) -> str:
    position = history.tests(suite).index(test)
    return chr(ord("A") + position % 26) + (str(position // 26) if position >= 26 else "")


def _stack_cells(version: VersionSummary) -> list[str]:
    return [
        f"v{version.version}",
        version.created_at[:10],
        Path(version.model).name if version.model else _UNKNOWN,
        precision_text(version),
        version.engine or _UNKNOWN,
        shown_bytes(version.bytes) if version.bytes else _UNKNOWN,
        (version.verdict or "") + (" (sweep)" if version.verdict_by == "sweep" else ""),
        " ".join(f"@{alias}" for alias in version.aliases),
    ]


def _suite_grid(history: ModelHistory, suite: str) -> Grid:
    played = [(version, version.suites[suite]) for version in history.versions if suite in version.suites]
    measures = list(dict.fromkeys(name for _, result in played for name in result.measures))
    rows = []
    for version, result in played:
        title = f"v{version.version} {precision_text(version)}"
        cells = [title, test_letter(history, suite, result.test), f"{result.episodes:,}"]
        for name in measures:
            value = result.measures.get(name)
            cells.append(_UNKNOWN if value is None else level(value, is_share=is_share(name)))
        rows.append(Row(cells, bool(version.aliases)))
    return Grid([suite, "test", "episodes", *measures], rows)


def _notes(history: ModelHistory) -> Iterator[str]:
    if history.suites:
        yield "Compare only rows with the same test letter, which share tasks, prompt, budgets and sampling."
    if any(version.verdict_by == "sweep" for version in history.versions):
        yield "(sweep) marks the verdict of a version's sweep, where `qagent gate` has not judged it."
    for version in history.versions:
        for alias, number in version.replaced.items():
            yield f"v{version.version} took @{alias} from v{number}."
