"""Converts the results of other benchmarks and of test runners into episodes."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.episode import USER_SIMULATOR
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import lm_eval_samples, ojbench
from qagent_mlflow.importers.bfcl import folder as bfcl
from qagent_mlflow.importers.imported import Imported, Importer
from qagent_mlflow.importers.ojbench import NOT_JUDGED
from qagent_mlflow.importers.outcomes import harbor, inspect_log, junit, table
from qagent_mlflow.importers.outcomes.episodes import NoResults, excerpt
from qagent_mlflow.importers.tau import v1, v2
from qagent_mlflow.io.json_rows import json_rows
from qagent_mlflow.io.output_folder import EPISODES_FILE
from qagent_mlflow.io.paths import visible_files
from qagent_mlflow.io.text import read_text, starts_with
from qagent_mlflow.judge.formats.folder import refuse_lfs_pointer

__all__ = ["FORMATS", "NOT_JUDGED", "Imported", "read_results", "results_name"]

# The first one that recognises a file's first row reads the file.
IMPORTERS: tuple[Importer, ...] = (v2, v1, ojbench, inspect_log, harbor, lm_eval_samples, table)
# For messages.
FORMATS = (
    "JUnit XML, CSV or JSON Lines with `task_id` and `reward`, or the results of Inspect, Harbor, lm-eval, "
    "tau2, tau-bench, BFCL or OJBench"
)

# The files that hold a run's results, or a part of them, in the folder that each tool writes.
_PARTS = (
    "*.xml",  # test runners
    "*.eval",  # Inspect
    "????-??-??T*.json",  # Inspect
    harbor.RESULT_FILE,
    "results.json",  # tau2
    "samples_*.jsonl",  # lm-eval
    "*/samples_*.jsonl",
)
_ZIP_START = b"PK\x03\x04"

# Our own episodes begin with their schema. Their reader forgives a torn line, so it is left to that.
_OUR_START = '{"schema"'
_FOREIGN_JSON = re.compile(r'\s*(\[\s*)?\{\s*"(?!schema")')
_JSON_OR_EMPTY = re.compile(r"\s*([\[{]|$)")
_NOT_JSON_LINES = re.compile(r"\s*(\[|\{[ \t]*\n)")
_DOCUMENT_START = re.compile(r'^(<\?xml|<testsuite|(\[\s*)?\{\s*")', re.MULTILINE)


class _UnknownRows(InputError):
    """A file has JSON on each line, in no format that qagent reads."""


def read_results(path: Path, rules: Sequence[Rule] = ()) -> Imported | None:
    """Import a file or a folder of results. Return None if it seems to be qagent's own.

    Broken JSON, and a JSON document of no format that we know, is an InputError that names the place.
    """
    if path.is_dir():
        return _read_folder(path, rules)
    if _is_zip(path):
        return inspect_log.read_archive(path)
    # An episodes file can have gigabytes, so only its start is read. A pipe can be read only once.
    if path.is_file() and starts_with(path, _OUR_START, "results file"):
        return None
    text = read_text(path, "results file")
    refuse_lfs_pointer(text[:100].encode(), str(path))
    if re.match(r"\s*<", text):
        return junit.read(text, path)
    if not _FOREIGN_JSON.match(text):
        if _JSON_OR_EMPTY.match(text):
            return None
        if imported := table.read_csv(text, path):
            return imported
        _refuse_preamble(text, path)
        raise InputError(f"{path} is not in a format that qagent reads. Give an episodes file, {FORMATS}.")
    rest = json_rows(text, path)
    first = next(rest)
    rows = chain([first], rest)
    for importer in IMPORTERS:
        if importer.recognises(first.value):
            try:
                return _with_simulator(importer.read(rows, path, rules))
            except RecursionError:
                raise InputError(
                    f"{path} is too deeply nested to be a file of results. Check the path."
                ) from None
    if _NOT_JSON_LINES.match(text):
        # The episodes reader would take its first line for a cut-off one.
        raise InputError(
            f"{first.where} is not in a format that qagent imports. Give an episodes file with one episode "
            f"a line, {FORMATS}."
        )
    if "schema" not in first.value:
        raise _UnknownRows(
            f"{first.where} is not in a format that qagent reads. Its keys are "
            f"{excerpt(', '.join(first.value))}. Give an episodes file, {FORMATS}."
        )
    return None


def _refuse_preamble(text: str, path: Path) -> None:
    """Output that was sent to a file with `>` often begins with a tool's banner or warnings."""
    if start := _DOCUMENT_START.search(text):
        line = text.count("\n", 0, start.start()) + 1
        raise InputError(
            f"{path} has other text before the JSON or XML that begins on line {line}. Remove all but the "
            "results, or have the tool write them to a file of their own."
        )


def _is_zip(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(_ZIP_START)) == _ZIP_START


def _read_folder(folder: Path, rules: Sequence[Rule]) -> Imported | None:
    if bfcl.recognises(folder):
        return bfcl.read(folder, rules)
    # A sweep's folder may hold the JUnit file of its own verdicts.
    if any(folder.glob(f"*/{EPISODES_FILE}*")):
        return None
    parts = {}
    for file in sorted(file for pattern in _PARTS for file in visible_files(folder, pattern)):
        # A shard or a class may have no tests, and a test runner may leave its own JSON beside its report.
        with suppress(NoResults, _UnknownRows):
            if part := read_results(file, rules):
                parts[file] = part
    _check_are_one_run(parts)
    episodes = [episode for part in parts.values() for episode in part.episodes]
    return replace(next(iter(parts.values())), episodes=episodes) if parts else None


def _check_are_one_run(parts: Mapping[Path, Imported]) -> None:
    found_in: dict[tuple[str, str], Path] = {}
    for file, part in parts.items():
        for episode in part.episodes:
            if (first := found_in.setdefault((episode.suite, episode.task_id), file)) != file:
                raise InputError(
                    f"{first} and {file} both have the task {episode.task_id!r}, so they are not parts of "
                    "one run. Name one of them, or keep each run in a folder of its own."
                )
    by_model = {part.model: file for file, part in parts.items() if part.model}
    if len(by_model) > 1:
        first, second, *_ = by_model.values()
        raise InputError(
            f"{first} and {second} are the results of different models, so they are not parts of one run. "
            "Keep each model's results in a folder of its own."
        )


def results_name(path: Path) -> str:
    """Return the name of the run whose results were read from this path."""
    if path.name == harbor.RESULT_FILE and harbor.is_job(path.parent):
        path = path.parent
    return bfcl.run_name(path) if path.is_dir() else path.name


def _with_simulator(imported: Imported) -> Imported:
    """Label each episode with the user simulator, so that the gate still sees it after the import."""
    if not imported.user_simulator:
        return imported
    label = {USER_SIMULATOR: imported.user_simulator}
    episodes = [
        episode.model_copy(update={"labels": episode.labels | label}) for episode in imported.episodes
    ]
    return replace(imported, episodes=episodes)
