"""A table with the columns `task_id` and `reward`, as CSV or as JSON rows."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.analysis.scenarios import SCENARIO
from qagent_mlflow.episode import TASK_KIND
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers.imported import Imported
from qagent_mlflow.importers.outcomes.episodes import (
    Outcome,
    excerpt,
    file_identity,
    suite_name,
    to_episodes,
    usual_trials,
    within_limit,
)
from qagent_mlflow.importers.outcomes.rewards import first_line, is_outage, read_reward
from qagent_mlflow.importers.shapes import plain_number
from qagent_mlflow.io.json_rows import JsonRow

_COLUMNS = ("taskid", "reward", "trial", "suite", "model", "error", TASK_KIND, SCENARIO)
_DELIMITERS = ",;\t|"
# A spreadsheet may have a title above its header, and sums below its rows.
_MOST_TITLE_LINES = 20
_LONGEST_HEADER = 100_000
_SUMS = ("Total", "Totals", "TOTAL", "Grand Total", "Sum", "Mean", "Average", "AVERAGE")


def recognises(row: dict[str, Any]) -> bool:
    """qagent's own episodes, which have a `schema`, have these two keys as well."""
    columns = set(map(_column, row))
    return "taskid" in columns and bool(columns & {"reward", "error"}) and "schema" not in columns


def read(rows: Iterable[JsonRow], path: Path, rules: Sequence[Rule]) -> Imported:
    cells = within_limit(((row.where, _cells(row)) for row in rows), path)
    if cells and not any("reward" in row for _, row in cells):
        raise InputError(f"No row of {path} has a `reward`. Give each task a reward from 0 to 1.")
    outcomes = [_outcome(row, where) for where, row in cells]
    models = sorted({excerpt(row["model"]) for _, row in cells if row.get("model")})
    if len(models) > 1:
        raise InputError(
            f"{path} holds the results of {len(models)} models, such as {models[0]!r} and {models[1]!r}. "
            "Keep each model's results in a file of its own."
        )
    _check_repeats(cells, outcomes)
    return Imported("table", to_episodes(outcomes, path, file_identity(path)), next(iter(models), None))


def read_csv(text: str, path: Path) -> Imported | None:
    """Return None if no line at the start of the text is a header with either column."""
    lines = text[:_LONGEST_HEADER].split("\n")[:_MOST_TITLE_LINES]
    headers = [
        (number, delimiter, [_column(cell) for cell in line.split(delimiter)])
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
    ]
    for number, delimiter, columns in headers:
        if {"taskid", "reward"} <= set(columns):
            rows = within_limit(_csv_rows(text, path, number, delimiter), path)
            return read(_without_sums(rows), path, ())
    for number, _, columns in headers:
        if len(columns) > 1 and {"taskid", "reward"} & set(columns):
            missing = "reward" if "taskid" in columns else "task_id"
            raise InputError(
                f"The header on line {number + 1} of {path} has no column `{missing}`. Rename the one that "
                "holds it."
            )
    return None


def _csv_rows(text: str, path: Path, title_lines: int, delimiter: str) -> Iterator[JsonRow]:
    # A column that qagent does not read may hold a whole transcript.
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = islice(io.StringIO(text), title_lines, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [_column(cell) for cell in next(reader)]
        if repeated := [column for column in _COLUMNS if header.count(column) > 1]:
            raise InputError(f"{path} has two columns named `{repeated[0]}`. Remove or rename one.")
        for cells in reader:
            where = f"Line {title_lines + reader.line_num} of {path}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{where} has more cells than the header. Put a value that holds {delimiter!r} in quotes."
                )
            row = dict(zip(header, cells, strict=False))
            # Files that were joined with `cat` keep each part's header.
            is_header = _column(row.get("reward", "")) == "reward"
            is_blank = not "".join(cells).strip(" \t`")
            if not is_blank and not is_header:
                yield JsonRow(where, row)
    except csv.Error as error:
        raise InputError(
            f"Line {title_lines + reader.line_num} of {path} is not valid CSV ({error}). Check its quotes."
        ) from None


def _without_sums(rows: list[JsonRow]) -> list[JsonRow]:
    kept = list(rows)
    while kept and kept[-1].value.get("taskid", "").strip(" :") in _SUMS:
        last = kept.pop()
        logging.getLogger(__name__).warning("%s sums up the other rows, so it was left out.", last.where)
    return kept


def _column(name: str) -> str:
    """Give `task_id`, `Task ID` and `taskId` one form."""
    return re.sub(r"[\W_]+", "", name.lower())


def _cells(row: JsonRow) -> dict[str, str]:
    """Return the text of each column that qagent reads."""
    if not isinstance(row.value, dict):
        raise InputError(f"{row.where} is not a JSON object. Give each row a `task_id` and a `reward`.")
    values = {_column(name): value for name, value in row.value.items()}
    return {
        column: "" if values[column] is None else str(plain_number(values[column])).strip()
        for column in _COLUMNS
        if column in values
    }


def _outcome(row: dict[str, str], where: str) -> Outcome:
    if not row.get("taskid"):
        raise InputError(f"{where} has no task_id. Give it one, or remove it.")
    reward, error = read_reward(row.get("reward"), where), first_line(row.get("error", ""))
    return Outcome(
        row["taskid"],
        None if reward == 0 and is_outage(error) else reward,
        error or "The row has no reward.",
        suite_name(row.get("suite", "")),
        labels={label: row.get(label, "") for label in (TASK_KIND, SCENARIO)},
    )


def _check_repeats(cells: Sequence[tuple[str, dict[str, str]]], outcomes: Sequence[Outcome]) -> None:
    """Refuse a row that could be a retry, another task with the same id, or a part of another run."""
    usual = usual_trials(outcomes)
    seen: Counter[tuple[str, ...]] = Counter()
    for (where, row), outcome in zip(cells, outcomes, strict=True):
        trial, task = row.get("trial", ""), outcome.task
        seen[*task, trial] += 1
        if trial and seen[*task, trial] > 1:
            raise InputError(
                f"{where} repeats trial {excerpt(trial)} of the task {excerpt(outcome.task_id)!r}. Keep each "
                "run in a file of its own."
            )
        if seen[*task, trial] > usual[outcome.suite]:
            raise InputError(
                f"{where} gives the task {excerpt(outcome.task_id)!r} more results than most tasks have. "
                "Remove the row if it is a retry, or tell the rows apart by a column `trial` or `suite`."
            )
