"""A search's trail and verdict, for a terminal, for MLflow and for a program."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from qagent_mlflow.analysis.search.procedure import Outcome
from qagent_mlflow.analysis.search.trail import Trail, Try
from qagent_mlflow.report import gate
from qagent_mlflow.report.grid import Grid, Row, markdown_grid
from qagent_mlflow.report.release import formats
from qagent_mlflow.report.release.build import release_of_trail, why_not_judged
from qagent_mlflow.report.release.figures import shown_bytes
from qagent_mlflow.report.release.records import Release
from qagent_mlflow.report.release.sentences import main_reason

_LEGEND = (
    "Success is candidate minus baseline, in points, on the tasks that both played. "
    "A candidate is dropped once a PASS is unlikely, so its figure may overstate the damage."
)


def shown_size(bits: float | None, size: int | None) -> str:
    parts = [f"{bits:.3g} bits a weight"] if bits else []
    return " and ".join(parts + ([shown_bytes(size)] if size else [])) or "an unknown size"


def try_line(tried: Try) -> str:
    attempt = tried.attempt
    return f"{tried.label}: {attempt.outcome} after {attempt.episodes:,} episodes. {_why(tried)}".strip()


def notes(trail: Trail) -> Iterator[str]:
    """Say what the verdict rests on, what it leaves open, and what to do next."""
    decisive = trail.decisive
    yield from (try_line(tried) for tried in trail.tries if tried is not decisive and _why(tried))
    if decisive and decisive.decision:
        yield from (f"{decisive.label}: {reason}" for reason in gate.reasons(decisive.decision))
    yield from release_of_trail(trail).warnings
    yield cost_sentence(trail)


def markdown(trail: Trail, release: Release) -> str:
    """Return the release, and then what each try cost and how its success changed."""
    return "\n".join(
        [formats.markdown(release), *markdown_grid(_grid(trail)), "", _LEGEND, "", cost_sentence(trail)]
    )


def cost_sentence(trail: Trail) -> str:
    return (
        f"It played {trail.episodes:,} episodes. A sweep of its ladder would play {trail.sweep_episodes:,}."
    )


def document(trail: Trail) -> dict[str, Any]:
    winner, decision = trail.winner, trail.decisive and trail.decisive.decision
    return {
        "verdict": trail.verdict,
        "precision": winner and winner.label,
        "bits": winner and winner.bits,
        "bytes": winner and winner.bytes,
        "checkpoint": winner and winner.checkpoint,
        "trail": list(map(_try_document, trail.tries)),
        "ladder": list(trail.ladder),
        "untried": trail.untried,
        "episodes": trail.episodes,
        "sweep_episodes": trail.sweep_episodes,
        "gate": gate.document(decision) if decision else None,
        "notes": list(notes(trail)),
    }


def _try_document(tried: Try) -> dict[str, Any]:
    check = tried.weights and tried.weights.build_check
    return {
        "label": tried.label,
        "outcome": tried.attempt.outcome,
        "verdict": tried.decision and tried.decision.verdict,
        "bits": tried.bits,
        "bytes": tried.bytes,
        "episodes": tried.attempt.episodes,
        "success": {suite: asdict(change) for suite, change in tried.changes.items()},
        "divergence": check.divergence if check else None,
        "reason": _why(tried) or None,
        "checkpoint": tried.checkpoint,
        "run_id": tried.run_id,
    }


def _why(tried: Try) -> str:
    note = why_not_judged(tried)
    if note or not tried.decision or tried.attempt.outcome is Outcome.PASS:
        return note or ""
    return main_reason(tried.decision)


def _grid(trail: Trail) -> Grid:
    changes = [tried.changes for tried in trail.tries]
    suites = list(dict.fromkeys(suite for by_suite in changes for suite in by_suite))
    rows = [
        Row(
            [
                tried.label,
                f"{tried.bits:.2f}" if tried.bits else "",
                shown_bytes(tried.bytes) if tried.bytes else "",
                f"{tried.attempt.episodes:,}",
                *(f"{100 * change[suite].estimate:+.1f}" if suite in change else "" for suite in suites),
                tried.attempt.outcome,
            ],
            tried is trail.winner,
        )
        for tried, change in zip(trail.tries, changes, strict=True)
    ]
    success = [f"success on {suite}" if len(suites) > 1 else "success" for suite in suites]
    return Grid([f"against {trail.baseline.name}", "bits", "size", "episodes", *success, "outcome"], rows)
