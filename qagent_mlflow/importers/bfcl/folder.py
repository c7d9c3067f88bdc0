"""Finds one model's result files and score files, and checks that they belong together."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.envs.bfcl.sets import SETS, TASK_ID
from qagent_mlflow.episode import Episode
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers.bfcl.episodes import BROKEN_TASK, to_episode
from qagent_mlflow.importers.imported import Imported
from qagent_mlflow.io.json_rows import JsonRow, json_rows
from qagent_mlflow.io.text import read_text
from qagent_mlflow.judge.formats.folder import refuse_lfs_pointer

_FILE = re.compile(r"BFCL_v\d+_(?P<category>\w+)_(?P<role>result|score)\.json(\.gz)?")
_CATEGORIES = [f"multi_turn_{name}" for name in SETS]
_EVALUATE = "Run `bfcl evaluate` on these results."

logger = logging.getLogger(__name__)


def recognises(path: Path) -> bool:
    """Return whether the path holds BFCL's result/ or score/, or is one model's folder inside result/."""
    folders = [path] if path.resolve().parent.name == "result" else [path / "result", path / "score"]
    return any(_FILE.fullmatch(file.name) for folder in folders for file in folder.rglob("BFCL_*"))


def run_name(path: Path) -> str:
    path = path.resolve()
    return f"{path.parents[1].name}-{path.name}" if path.parent.name == "result" else path.name


def read(path: Path, rules: Sequence[Rule]) -> Imported:
    model = _model_folder(path)
    score_folder = model.parents[1] / "score" / model.name
    results, scores = _files(model, "result"), _files(score_folder, "score")
    if not (present := [name for name in _CATEGORIES if name in results or name in scores]):
        raise InputError(
            f"{model} has no multi-turn results, and qagent imports only those. "
            "Run `bfcl generate` and `bfcl evaluate` with --test-category multi_turn."
        )
    episodes: list[Episode] = []
    for name in present:
        if name not in scores:
            raise InputError(f"{score_folder} has no score file for {results[name].name}. {_EVALUATE}")
        if name not in results:
            raise InputError(
                f"{model} has no result file for {scores[name].name}, which lists only the failed tasks. "
                "Copy the result file there."
            )
        episodes += _read_set(results[name], scores[name], rules)
    if others := sorted(results.keys() - set(_CATEGORIES)):
        logger.warning(
            "qagent reads only the multi-turn sets in %s, so it left out %s.", path, ", ".join(others)
        )
    return Imported("bfcl", episodes, model=model.name)


def _model_folder(path: Path) -> Path:
    if path.resolve().parent.name == "result":
        return path.resolve()
    models = [folder for folder in sorted(path.glob("result/*/")) if _files(folder, "result")]
    if not models:
        raise InputError(f"{path} has none of BFCL's result files under result/MODEL/. Copy them there.")
    if len(models) > 1:
        raise InputError(
            f"{path} holds the results of {len(models)} models. Name one of their folders: "
            f"{', '.join(map(str, models))}"
        )
    return models[0]


def _files(folder: Path, role: str) -> dict[str, Path]:
    """Return the files by their category. Older releases of BFCL keep them in no subfolders."""
    files: dict[str, Path] = {}
    for file in sorted(folder.rglob("BFCL_*")):
        found = _FILE.fullmatch(file.name)
        if found and found["role"] == role and (first := files.setdefault(found["category"], file)) != file:
            raise InputError(f"{first} and {file} are both for {found['category']}. Remove the older one.")
    return files


def _read_set(result_file: Path, score_file: Path, rules: Sequence[Rule]) -> list[Episode]:
    totals, *rejections = list(_rows(score_file)) or [JsonRow("", {})]
    if not {"correct_count", "total_count"} <= totals.value.keys():
        raise InputError(f"{score_file} does not begin with BFCL's totals. {_EVALUATE}")
    rejected = {_task_id(row): row.value for row in rejections}
    episodes: dict[str, Episode] = {}
    for row in _rows(result_file):
        if (task := _task_id(row)) in episodes:
            raise InputError(f"{row.where} repeats {task}. Keep each run in a folder of its own.")
        if not _was_scored(row.value, rejected.get(task)):
            raise InputError(f"{row.where} is not the result that {score_file.name} scored. {_EVALUATE}")
        try:
            episodes[task] = to_episode(row.value, rejected.get(task), rules)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            problem = " ".join(repr(error).split())[:150]
            raise InputError(
                f"{row.where} or its score is not as BFCL writes it ({problem}). Get the files again."
            ) from None
    # A task that the score file does not list counts as solved, so a cut or stale file would raise the score.
    solved, stated = len(episodes.keys() - rejected.keys()), totals.value
    if not episodes or (solved, len(episodes)) != (stated["correct_count"], stated["total_count"]):
        raise InputError(
            f"{score_file} states {stated['correct_count']} of {stated['total_count']} solved, but its rows "
            f"and {result_file.name} give {solved} of {len(episodes)}. One of the two files is cut off or "
            f"out of date. {_EVALUATE}"
        )
    if unscored := sum(not episode.scored for episode in episodes.values()):
        logger.warning(
            "In %s, BFCL's score of %d of %d counts %d faults of its own set-up as failures. qagent leaves "
            "those episodes unscored, so its success rate can be higher.",
            result_file,
            solved,
            len(episodes),
            unscored,
        )
    if broken := sum(row.get("model_result") == BROKEN_TASK for row in rejected.values()):
        logger.warning(
            "The release of BFCL that wrote %s could not play %d of the tasks. They count as failed, as "
            "they do in BFCL's score.",
            result_file,
            broken,
        )
    return list(episodes.values())


def _was_scored(result: dict[str, Any], rejection: dict[str, Any] | None) -> bool:
    """Return False if the files show that the result was generated again after it was scored."""
    given = result.get("result")
    if rejection is None:
        return isinstance(given, list)
    return bool(rejection.get("model_result_raw", rejection.get("model_result", given)) == given)


def _task_id(row: JsonRow) -> str:
    if not (isinstance(task := row.value.get("id"), str) and TASK_ID.fullmatch(task)):
        raise InputError(f"{row.where} has no id of a multi-turn task, such as multi_turn_base_0.")
    return task


def _rows(path: Path) -> Iterator[JsonRow]:
    text = read_text(path, "BFCL file")
    refuse_lfs_pointer(text[:100].encode(), str(path))
    for row in json_rows(text, path):
        if not isinstance(row.value, dict):
            raise InputError(f"{row.where} is not a JSON object. Get the file again.")
        yield row
