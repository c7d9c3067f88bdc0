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
    print_grid(Grid(headings, [Row(_stack_cells(each), bool(each.aliases)) for each in history.versions]))
    for suite in history.suites:
        print_grid(_suite_grid(history, suite))
    for note in _notes(history):
        say(note, "dim")
    for each in history.versions:
        for warning in each.promotion_warnings:
            say(f"Warning: v{each.version}: {warning}", "yellow")
        if each.verdict == "FAIL" and each.aliases:
            say(f"Warning: v{each.version} fails, and still holds @{', @'.join(each.aliases)}.", "yellow")


def precision_text(version: VersionSummary) -> str:
    label, cache = version.precision or _UNKNOWN, version.kv_cache
    # A label such as q8_0-kvq4_0 names the cache already.
    cache_note = f", KV {cache}" if cache and f"kv{cache}" not in label else ""
    return label + "+repair" * bool(version.repair) + cache_note


def test_letter(history: ModelHistory, suite: str, test: str) -> str:
    position = history.tests(suite).index(test)
    return chr(ord("A") + position % 26) + (str(position // 26) if position >= 26 else "")


def _stack_cells(each: VersionSummary) -> list[str]:
    return [
        f"v{each.version}",
        each.created_at[:10],
        Path(each.model).name if each.model else _UNKNOWN,
        precision_text(each),
        each.engine or _UNKNOWN,
        shown_bytes(each.bytes) if each.bytes else _UNKNOWN,
        (each.verdict or "") + " (sweep)" * (each.verdict_by == "sweep"),
        " ".join(f"@{alias}" for alias in each.aliases),
    ]


def _suite_grid(history: ModelHistory, suite: str) -> Grid:
    played = [(each, each.suites[suite]) for each in history.versions if suite in each.suites]
    measures = list(dict.fromkeys(name for _, result in played for name in result.measures))
    rows = [
        Row(
            [
                f"v{each.version} {precision_text(each)}",
                test_letter(history, suite, result.test),
                f"{result.episodes:,}",
                *(
                    level(result.measures[name], is_share=is_share(name))
                    if name in result.measures
                    else _UNKNOWN
                    for name in measures
                ),
            ],
            bool(each.aliases),
        )
        for each, result in played
    ]
    return Grid([suite, "test", "episodes", *measures], rows)


def _notes(history: ModelHistory) -> Iterator[str]:
    if history.suites:
        yield "Compare only rows with the same test letter, which share tasks, prompt, budgets and sampling."
    if any(each.verdict_by == "sweep" for each in history.versions):
        yield "(sweep) marks the verdict of a version's sweep, where `qagent gate` has not judged it."
    for each in history.versions:
        for alias, number in each.replaced.items():
            yield f"v{each.version} took @{alias} from v{number}."
