"""Converts other benchmarks' result files into episodes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.episode import USER_SIMULATOR
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import ojbench
from qagent_mlflow.importers.bfcl import folder as bfcl
from qagent_mlflow.importers.imported import Imported, Importer
from qagent_mlflow.importers.ojbench import NOT_JUDGED
from qagent_mlflow.importers.tau import v1, v2
from qagent_mlflow.io.json_rows import json_rows
from qagent_mlflow.io.text import read_text, starts_with
from qagent_mlflow.judge.formats.folder import refuse_lfs_pointer

__all__ = ["NOT_JUDGED", "Imported", "read_results", "results_name"]

# The first one that recognises a file's first row reads the file.
IMPORTERS: tuple[Importer, ...] = (v2, v1, ojbench)

# Our own episodes begin with their schema. Their reader forgives a torn line, so it is left to that.
_OUR_START = '{"schema"'
_FOREIGN_JSON = re.compile(r'\s*(\[\s*)?\{\s*"(?!schema")')
_NOT_JSON_LINES = re.compile(r"\s*(\[|\{[ \t]*\n)")


def read_results(path: Path, rules: Sequence[Rule] = ()) -> Imported | None:
    """Import a file of results, or BFCL's folder of them. Return None if it seems to be qagent's own.

    Broken JSON, and a JSON document of no format that we know, is an InputError that names the place.
    """
    if path.is_dir():
        return bfcl.read(path, rules) if bfcl.recognises(path) else None
    # An episodes file can have gigabytes, so only its start is read. A pipe can be read only once.
    if path.is_file() and starts_with(path, _OUR_START, "results file"):
        return None
    text = read_text(path, "results file")
    refuse_lfs_pointer(text[:100].encode(), str(path))
    if not _FOREIGN_JSON.match(text):
        return None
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
            f"{first.where} is not in a format that qagent imports. Give tau2's results (with "
            "`simulations`), tau-bench's (with `traj`), OJBench's, or an episodes file with one episode a "
            "line."
        )
    return None


def results_name(path: Path) -> str:
    """Return the name of the run whose results were read from this path."""
    return bfcl.run_name(path) if path.is_dir() else path.name


def _with_simulator(imported: Imported) -> Imported:
    """Label each episode with the user simulator, so that the gate still sees it after the import."""
    if not imported.user_simulator:
        return imported
    label = {USER_SIMULATOR: imported.user_simulator}
    episodes = [each.model_copy(update={"labels": each.labels | label}) for each in imported.episodes]
    return replace(imported, episodes=episodes)
