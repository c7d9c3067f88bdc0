"""Reads the file of --command-tasks: one id a line, or JSON Lines with `id` and optionally `kind`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from qagent_mlflow.agent.protocols import Task
from qagent_mlflow.episode import TASK_KIND
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.json_rows import JsonRow, json_rows
from qagent_mlflow.io.text import read_text

LARGEST_FILE = 64 * 2**20
# Linux allows 128 KiB for one environment variable.
LARGEST_TASK = 100_000
_LABELS = (TASK_KIND, "scenario")
_JSON_ROW = re.compile(r"^[ \t\[]*\{|\A\s*\[\s*\]", re.MULTILINE)
_PYTEST_SUMMARY = re.compile(r"^(?:\d+(?:/\d+)?|no)\stests?\scollected\b.*", re.MULTILINE)
_PYTEST_TREE = re.compile(r"^ *<Module .+>", re.MULTILINE)
# Such as "=== warnings summary ===". What follows it, up to the summary, is no test.
_PYTEST_HEADING = re.compile(r"[=_-]+ .* [=_-]+")


def read_tasks(path: Path) -> list[Task]:
    text = read_text(path, "task list", LARGEST_FILE)
    rows = json_rows(text, path) if _JSON_ROW.search(text) else _listed_ids(text, path)
    tasks: dict[str, Task] = {}
    for row in rows:
        task = _task(row)
        if task.id in tasks:
            raise InputError(
                f"{row.where} repeats the id {task.id!r}. List each task once, and use --trials to repeat it."
            )
        tasks[task.id] = task
    if not tasks:
        raise InputError(f"The task list {path} has no tasks. Write one id on each line.")
    return list(tasks.values())


def task_json(task: Task) -> str:
    return json.dumps(task.content)


def _listed_ids(text: str, path: Path) -> Iterator[JsonRow]:
    """Read a plain list, or the output of one or several runs of `pytest --collect-only -q`."""
    if _PYTEST_TREE.search(text):
        raise InputError(
            f"{path} has pytest's tree of tests, and not their ids. pytest prints that without -q, or if its "
            "settings add -v. List the tests with `pytest --collect-only --verbosity=-1`."
        )
    is_under_heading = False
    has_summary = bool(_PYTEST_SUMMARY.search(text))
    for number, line in enumerate(text.split("\n"), 1):
        name = line.replace("\ufeff", "").strip()
        if _PYTEST_SUMMARY.match(name):
            if "error" in name:
                raise InputError(
                    f"{path} says that pytest could not collect every test ({name}). Correct that, and list "
                    "the tests again."
                )
            is_under_heading = False
        elif has_summary and _PYTEST_HEADING.fullmatch(name):
            is_under_heading = True
        elif name and not name.startswith("#") and not is_under_heading:
            yield JsonRow(f"Line {number} of {path}", {"id": name})


def _task(row: JsonRow) -> Task:
    given = row.value.get("id") if isinstance(row.value, dict) else None
    if isinstance(given, bool) or not isinstance(given, str | int) or not str(given).strip():
        raise InputError(f'{row.where} has no id. Write each task as {{"id": "refund-1", "kind": "refund"}}.')
    name = str(given).strip()
    if any(character < " " or "\ud800" <= character <= "\udfff" for character in name):
        raise InputError(
            f"{row.where} has a tab or another control character in its id. Write only the id on each line, "
            "or use JSON Lines."
        )
    labels = {}
    for key in _LABELS:
        if row.value.get(key) is not None and (label := str(row.value[key]).strip()):
            labels[key] = label
    task = Task(name, name, row.value, labels)
    if len(task_json(task)) > LARGEST_TASK:
        raise InputError(
            f"{row.where} is over the limit of {LARGEST_TASK:,} characters for one task. Keep its data in a "
            "file that the command reads."
        )
    return task
