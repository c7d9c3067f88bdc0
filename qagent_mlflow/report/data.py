"""A comparison for programs: JSON and CSV, unrounded, with shares from 0 to 1."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.differences import Difference
from qagent_mlflow.analysis.compare.kinds import interval_by_kind
from qagent_mlflow.report.comparison import WordedComparison
from qagent_mlflow.report.findings import Finding
from qagent_mlflow.report.text import cell_text


def document(comparison: WordedComparison) -> dict[str, Any]:
    return {
        "comparisons": [row for contrast in comparison.contrasts for row in _rows(contrast)],
        "noise": [
            _names(noise.contrast) | {"greedy": noise.is_greedy, "differences": _changes(noise.contrast)}
            for noise in comparison.noise.values()
        ],
        "findings": [_finding(finding) for finding in comparison.findings],
        "repairs": [
            _names(effect.contrast)
            | {
                "channel": effect.channel,
                "headline": finding.headline,
                "statements": [statement.text for statement in finding.statements],
                "comparisons": [_row(effect.contrast, found) for found in effect.differences],
                "beyond_baseline": effect.beyond_baseline and _row(effect.contrast, effect.beyond_baseline),
            }
            for effect, finding in zip(comparison.repairs, comparison.repair_findings, strict=True)
        ],
        "costs": {name: asdict(cost) for name, cost in comparison.costs.items()},
        "family": comparison.family,
        "confounds": comparison.confounds,
        "stack_differences": {
            name: list(map(asdict, differences)) for name, differences in comparison.stacks.items()
        },
        "caveats": comparison.caveats,
    }


def all_rows(comparison: WordedComparison) -> list[dict[str, Any]]:
    """Return the rows of every difference, the repair arm's last."""
    found = document(comparison)
    return [*found["comparisons"], *(row for effect in found["repairs"] for row in effect["comparisons"])]


def as_csv(comparison: WordedComparison) -> str:
    rows = all_rows(comparison)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(
        [cell_text(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows
    )
    return text.getvalue()


def _names(contrast: Contrast) -> dict[str, Any]:
    return {"suite": contrast.suite, "baseline": contrast.baseline, "candidate": contrast.candidate}


def _changes(contrast: Contrast) -> dict[str, float]:
    return {name: found.difference for name, found in contrast.differences.items()}


def _rows(contrast: Contrast) -> Iterator[dict[str, Any]]:
    yield from (_row(contrast, found) for found in contrast.differences.values())
    for kind in contrast.kinds:
        yield from (_row(contrast, found) | {"tasks": kind.tasks} for found in kind.differences.values())
    for tool in contrast.tools:
        yield from (_row(contrast, found) for found in tool.differences.values())


def _row(contrast: Contrast, found: Difference) -> dict[str, Any]:
    is_whole_suite = contrast.differences.get(found.measure) is found
    low_by_kind, high_by_kind = (is_whole_suite and interval_by_kind(contrast.paired, found)) or (None, None)
    return _names(contrast) | {
        "measure": found.measure,
        "tasks": _tasks_behind(contrast, found),
        "baseline_value": found.baseline,
        "candidate_value": found.candidate,
        "difference": found.difference,
        "low": found.low,
        "high": found.high,
        "p": found.p,
        "p_adjusted": found.p_adjusted,
        "tasks_up": found.tasks_up,
        "tasks_down": found.tasks_down,
        "ratio": found.ratio and found.ratio.value,
        "ratio_low": found.ratio and found.ratio.low,
        "ratio_high": found.ratio and found.ratio.high,
        "low_by_kind": low_by_kind,
        "high_by_kind": high_by_kind,
    }


def _tasks_behind(contrast: Contrast, found: Difference) -> int:
    paired = contrast.paired
    return int(paired.scored_on(found.measure).sum()) if found.measure in paired.measures else paired.tasks


def _finding(finding: Finding) -> dict[str, Any]:
    contrast = finding.contrast
    return _names(contrast) | {
        "kind": finding.kind,
        "headline": finding.headline,
        "statements": [statement.text for statement in finding.statements],
        "tasks_needed": finding.tasks_needed,
        "equivalence": asdict(contrast.equivalence) | {"holds": contrast.equivalence.holds},
        "flips": asdict(contrast.flips),
        "errors_by_turn": [asdict(group) for group in contrast.errors_by_turn],
        "path_moves": contrast.path_moves,
        "failure_profile": [
            {
                "kind": share.kind,
                "baseline": share.baseline,
                "candidate": share.candidate,
                "p_adjusted": share.p_adjusted,
            }
            for share in contrast.failure_profile
        ],
        "signatures": asdict(contrast.signatures),
    }
