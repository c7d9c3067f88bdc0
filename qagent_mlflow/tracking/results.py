"""Logs a run's parameters, metrics and artifacts to MLflow. The default run is the active one."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Metric, RunTag

from qagent_mlflow.analysis.compare.comparison import Comparison
from qagent_mlflow.analysis.measures.lookup import names_in
from qagent_mlflow.analysis.measures.measure import Digest
from qagent_mlflow.analysis.summary import Summary
from qagent_mlflow.io.redact import redact
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.tracking.calls import store_call, store_transfer

# MLflow's compare view sorts metrics by name, and this comes before a suite's.
_MAIN = "_main"
_LONGEST_NAME = 250


@store_call
def log_params(params: Mapping[str, object], run_id: str | None = None) -> None:
    """Log parameters. MLflow refuses a second value for one, so a value that changed becomes a tag."""
    run = mlflow.get_run(run_id or _run_id()).data
    texts = {key: redact(str(value)) for key, value in params.items() if value not in (None, "")}
    mlflow.log_params({key: text for key, text in texts.items() if key not in run.params}, run_id=run_id)
    # `mlflow run` logs a parameter as it was typed, with shell quotes.
    set_tags(
        {
            f"now.{key}": text
            for key, text in texts.items()
            if run.params.get(key, text) not in (text, shlex.quote(text)) or f"now.{key}" in run.tags
        },
        run_id,
    )


@store_call
def set_tags(tags: Mapping[str, str], run_id: str | None = None) -> None:
    if tags:
        mlflow.MlflowClient().log_batch(run_id or _run_id(), tags=[RunTag(*tag) for tag in tags.items()])


@store_call
def log_texts(texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        mlflow.log_text(text, name)


@store_call
def log_manifest(manifest: Manifest) -> None:
    # A command's files are in manifest.json. Their names need not be valid as parameters' keys.
    files = tuple(
        f"suites.{name}.modules." for name, suite in manifest.suites.items() if suite.kind == "command"
    )
    log_params({key: value for key, value in manifest.settings().items() if not key.startswith(files)})
    if manifest.serving:
        mlflow.log_metrics({f"serving/{name}": value for name, value in manifest.serving.metrics().items()})


@store_call
def log_metrics(summary: Summary) -> None:
    # With the same time, a store drops a point that it has, so logging again doubles no curve.
    now = mlflow.get_run(_run_id()).info.start_time
    metrics = [Metric(metric_name(key), value, now, step) for key, value, step in _metrics(summary)]
    mlflow.MlflowClient().log_batch(_run_id(), metrics=metrics)


@store_call
def log_main_figures(run_id: str, figures: Mapping[str, float]) -> None:
    run = mlflow.get_run(run_id)
    named = {metric_name(f"{_MAIN}/{name}"): value for name, value in figures.items()}
    metrics = [Metric(name, value, run.info.start_time, 0) for name, value in named.items()]
    mlflow.MlflowClient().log_batch(run_id, metrics=metrics)


def log_signatures(summary: Summary) -> None:
    found = [
        {"suite": name} | asdict(signature)
        for name, suite in summary.items()
        for signature in suite.signatures
    ]
    log_rows(found, "error_signatures.json")


def log_rows(rows: Sequence[Mapping[str, Any]], name: str) -> None:
    """Log a table, unless it has no rows."""
    if rows:
        _log_table({key: [row[key] for row in rows] for key in rows[0]}, name)


@store_transfer
def log_files(paths: Sequence[Path], folder: str | None = None, run_id: str | None = None) -> None:
    for path in paths:
        if path.exists():
            mlflow.log_artifact(str(path), folder, run_id)


def log_side_by_side(columns: Mapping[str, Any]) -> None:
    _log_table(columns, "comparison.json")


@store_call
def log_headlines(comparison: Comparison) -> None:
    found = {}
    # Candidates may have different numbers of tasks. A baseline's own value is that on the most.
    for contrast in sorted(comparison.contrasts, key=lambda contrast: contrast.paired.tasks):
        for run in (contrast.baseline, contrast.candidate):
            found[f"{contrast.suite}/tasks/{run}"] = float(contrast.paired.tasks)
        for difference in filter(None, map(contrast.differences.get, names_in(Digest.PARENT_RUN))):
            found[f"{contrast.suite}/{difference.measure}/{contrast.baseline}"] = difference.baseline
            name = f"{contrast.suite}/{difference.measure}/{contrast.candidate}"
            found[name] = difference.candidate
            found |= {
                f"{name}/{part}": getattr(difference, part)
                for part in ("baseline", "difference", "low", "high", "p_adjusted")
            }
    mlflow.log_metrics({metric_name(name): value for name, value in found.items()})


def metric_name(text: str) -> str:
    """Return a metric name that every MLflow store accepts."""
    parts = [re.sub(r"[^\w .-]|^\.", "_", part) for part in text.split("/") if part]
    return "/".join(parts)[-_LONGEST_NAME:].lstrip("/.")


@store_call
def _log_table(columns: Mapping[str, Any], name: str) -> None:
    """Log a table in place of an earlier one. MLflow's `log_table` would add rows to that."""
    mlflow.log_dict({"columns": [], "data": []}, name)
    mlflow.log_table(dict(columns), name)


def _metrics(summary: Summary) -> Iterator[tuple[str, float, int]]:
    for name, suite in summary.items():
        for count in ("episodes", "tasks", "unscored", "tool_calls", "completion_tokens"):
            yield f"{name}/{count}", getattr(suite, count), 0
        for measure, value in suite.measures.items():
            if not measure.startswith("budget/"):
                yield f"{name}/{measure}", value, 0
        groups: dict[str, Mapping[str, float]] = {
            "error_count": suite.errors,
            "rate_per_call": suite.rate_per_call,
            "recovery": suite.recovery,
        }
        for group, values in groups.items():
            yield from ((f"{name}/{group}/{key}", value, 0) for key, value in values.items())
        if suite.successes_with_executor is not None:
            yield f"{name}/successes_with_executor", suite.successes_with_executor, 0
        for curve in ("budget_curve", "executor_curve", "pass_hat_k", "pass_at_k"):
            yield from ((f"{name}/{curve}", value, step) for step, value in getattr(suite, curve).items())
        yield from _metrics(
            {f"{name}/difficulty/{level}": part for level, part in suite.by_difficulty.items()}
        )


def _run_id() -> str:
    run = mlflow.active_run()
    assert run is not None
    return str(run.info.run_id)
