"""A team's own problems: finding them, and posing each from its statement."""

import logging
from collections.abc import Iterator
from pathlib import Path

from qagent_mlflow.envs.ojbench.entry import Entry, Language
from qagent_mlflow.envs.ojbench.rows import PROMPTS
from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.formats import describe_problem, is_problem
from qagent_mlflow.judge.formats.folder import is_clutter

# Enough for year/contest/round/problem, and a mistaken path to a whole disk still fails quickly.
_DEEPEST = 4
_NAMES = {"cpp": "C++17", "python": "Python 3"}
_STATIC = "It reads standard input and writes standard output."
_INTERACTIVE = "It talks to the judge through standard input and output, so flush the output after each line."


def find_problems(data: Path) -> dict[str, Path]:
    """Return each problem's folder by its id, which is the folder's name."""
    found: dict[str, Path] = {}
    for folder in _problem_folders(data, _DEEPEST):
        if (other := found.setdefault(folder.name, folder)) != folder:
            raise InputError(f"The problems {other} and {folder} have the same id. Rename one folder.")
    if not found:
        raise InputError(
            f"The folder {data} holds no problems. Give OJBench's folder, which has {PROMPTS}, or one "
            "with DMOJ folders (init.yml) or Kattis packages (problem.yaml)."
        )
    return found


def pose(folder: Path, language: Language) -> Entry:
    description = describe_problem(folder)
    if not description.statement:
        raise InputError(
            f"The problem {folder} has no statement in text. Add statement.md (DMOJ) or "
            f"statement/problem.en.md (Kattis). For OJBench's own problems, give the folder with {PROMPTS}."
        )
    prompt = (
        f"{description.statement}\n\n"
        f"Solve this problem with a complete {_NAMES[language]} program. "
        f"{_INTERACTIVE if description.interactive else _STATIC} "
        f"Give the program in one ```{language} code block."
    )
    return Entry(folder.name, prompt, description.difficulty, description.source, folder)


def _problem_folders(folder: Path, depth: int) -> Iterator[Path]:
    try:
        if is_problem(folder):
            yield folder
            return
        children = sorted(child for child in folder.iterdir() if not is_clutter(child.name))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
    if (folder / "data/secret").is_dir() or any(child.suffix in (".in", ".zip") for child in children):
        logging.getLogger(__name__).warning(
            "%s has test data but no init.yml or problem.yaml, so it is not taken as a problem.", folder
        )
    if depth and not (folder / "data/secret").is_dir():
        for child in filter(Path.is_dir, children):
            yield from _problem_folders(child, depth - 1)
