"""Chooses problems, which is quick, and then loads the chosen ones, which may download gigabytes."""

import contextlib
import os
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

from qagent_mlflow.envs.ojbench import hub, own
from qagent_mlflow.envs.ojbench.entry import Entry, Language, none_usable, read_usable, task_id
from qagent_mlflow.envs.ojbench.rows import PROMPTS, read_prompts
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.judge.formats import load_problem
from qagent_mlflow.judge.problem import Problem

_LISTED = 20


def select_problems(
    data: Path | None,
    language: Language,
    *,
    difficulty: Collection[str] = (),
    source: Collection[str] = (),
    ids: Collection[str] = (),
    skip: Collection[str] = (),
    skipped: dict[str, str] | None = None,
) -> list[Entry]:
    """Return the problems that pass the filters, in their stored order.

    `data` is OJBench's folder, a team's problems, or None for the hub.

    A problem that cannot be posed is an error. Given `skipped`, it is added there and left out.
    """
    root = hub.fetch_prompts() if data is None else _checked(data)
    if _is_ojbench(root):
        entries = read_prompts(root, language)
        if not entries:
            raise InputError(f"{root / PROMPTS} has no {language} prompts. Download it again.")
        chosen = _chosen_ids(ids, skip, [entry.id for entry in entries])
        entries = [entry for entry in entries if entry.id in chosen]
    else:
        folders = own.find_problems(root)
        chosen = _chosen_ids(ids, skip, folders)
        wanted = {name: folder for name, folder in folders.items() if name in chosen}
        entries = list(read_usable(partial(own.pose, language=language), wanted, skipped).values())
        if skipped and not entries:
            raise none_usable(skipped)
    among = "chosen problems" if ids else "problems"
    difficulties = _chosen("difficulty", difficulty, [entry.difficulty for entry in entries], among)
    sources = _chosen("source", source, [entry.source for entry in entries], among)
    selected = [entry for entry in entries if entry.difficulty in difficulties and entry.source in sources]
    if not selected:
        pairs = {f"{entry.difficulty or 'unrated'} from {entry.source or 'no source'}" for entry in entries}
        raise InputError(
            f"None of the {among} has both that difficulty and that source. There are: {_listed(pairs)}."
        )
    return selected


def load_problems(
    data: Path | None, entries: Sequence[Entry], skipped: dict[str, str] | None = None
) -> list[Problem]:
    """Load the entries' problems, in order. `data` and `skipped` are as for `select_problems`."""
    # OJBench's judge has its own limits, whatever an init.yml says.
    load = partial(load_problem, with_limits=data is not None and not _is_ojbench(_checked(data)))
    cached: dict[Path, Problem] = {}
    if data is None:
        for entry in entries:
            with contextlib.suppress(InputError):
                cached[entry.folder] = load(entry.folder)
        if lacking := [entry.folder for entry in entries if entry.folder not in cached]:
            hub.fetch_folders(hub.fetch_prompts(), lacking)

    def loaded(entry: Entry) -> Problem:
        if not entry.folder.exists():
            raise InputError(
                f"The test data of {entry.id} is missing: there is no {entry.folder}. Download it."
            )
        return cached.get(entry.folder) or load(entry.folder)

    return list(read_usable(loaded, {entry.id: entry for entry in entries}, skipped).values())


def _checked(data: Path) -> Path:
    root = Path(os.path.normpath(user_path(data).absolute()))
    if not root.is_dir():
        raise InputError(
            f"The data folder {data} {'is a file' if root.exists() else 'does not exist'}. "
            f"Give OJBench's folder, which has {PROMPTS}, or a folder of your own problems."
        )
    return root


def _is_ojbench(root: Path) -> bool:
    return os.path.lexists(root / PROMPTS)


def _chosen_ids(wanted: Collection[str], skip: Collection[str], present: Collection[str]) -> set[str | None]:
    def named(names: Collection[str]) -> set[str | None]:
        full = [name if name in present or task_id(name) not in present else task_id(name) for name in names]
        return _chosen("id", full, present, "problems")

    if chosen := named(wanted) - (named(skip) if skip else set()):
        return chosen
    raise InputError("--skip-ids leaves no problem to run. Skip fewer.")


def _chosen(
    what: str, wanted: Collection[str], present: Collection[str | None], among: str
) -> set[str | None]:
    """Return the present values that are wanted, in any letter case. All of them if none is named."""
    if not wanted:
        return set(present)
    known = {value: value.casefold() for value in present if value}
    folded = {value.strip().casefold(): value for value in wanted}
    if unknown := [value for key, value in folded.items() if key not in known.values()]:
        choices = f"Choose from: {_listed(known)}." if known else f"Set '{what}' in their YAML files."
        raise InputError(f"None of the {among} has the {what} {', '.join(map(repr, unknown))}. {choices}")
    return {value for value, key in known.items() if key in folded}


def _listed(values: Iterable[str]) -> str:
    ordered = sorted(values)
    if len(ordered) <= _LISTED:
        return ", ".join(ordered)
    # From both ends, because ids of one form sort together.
    half = _LISTED // 2
    return f"{', '.join(ordered[:half])}, ..., {', '.join(ordered[-half:])} ({len(ordered)} in all)"
