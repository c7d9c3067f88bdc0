"""Inspect's logs. A .json log is one document, and an .eval log is a zip of the same in parts."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.episode import GRADER
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers.imported import Imported
from qagent_mlflow.importers.outcomes.episodes import Outcome, excerpt, suite_name, to_episodes
from qagent_mlflow.importers.outcomes.rewards import first_line, is_outage, read_reward
from qagent_mlflow.importers.shapes import Count, Fields, Items, Shape, at, parse, stated_sampling
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.json_rows import JsonRow
from qagent_mlflow.io.redact import one_line
from qagent_mlflow.io.text import LONGEST_LINE, mebibytes

# Inspect compresses with Zstandard.
if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

# A log that is still being written has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
# The reasons that Inspect gives for a score that is not an ordinary one, by who caused it.
_BY_MODEL = ("invalid_response_format", "refusal", "no_response")
_BY_SET_UP = ("grader_failed", "scoring_failed", "excluded")
_LIMITS = ("message_limit", "turn_limit", "token_limit", "time_limit", "working_limit")

logger = logging.getLogger(__name__)


class _Scorer(Shape):
    name: str
    model: Any = at("options.model")
    role: Any = at("options.model_role", default="grader")


class _Step(Shape):
    solver: str


class _Header(Shape):
    status: str = "started"
    task: str = at("eval.task", default=...)
    model: str = at("eval.model", default=...)
    run_id: str = at("eval.eval_id", "eval.run_id", default=...)
    sample_ids: Items[str] = at("eval.dataset.sample_ids", default=[])
    epochs: Count | None = at("eval.config.epochs")
    limits: Fields = at("eval.config", default={})
    roles: Fields = at("eval.model_roles", default={})
    scorers: Items[_Scorer] = at("eval.scorers", default=[])
    sampling: Fields = at("plan.config", default={})
    steps: Items[_Step] = at("plan.steps", default=[])
    # The score that Inspect shows first. It is a key of the scorer's value, if that is a mapping.
    scorer: str | None = at(
        "results.headline.scorer", "eval.headline_metric.scorer", "results.scores.0.scorer"
    )
    score: str | None = at("results.headline.score", "eval.headline_metric.score", "results.scores.0.name")


class _Score(Shape):
    value: Any
    reason: str | None = None


class _Sample(Shape):
    id: str
    epoch: Count
    input: str | list[dict[str, Any]]
    target: Any = None
    choices: Any = None
    scores: dict[str, _Score] | None = None
    error: str | None = at("error.message")
    limit: str | None = at("limit.type")
    invalidation: Any = None
    total_time: float | None = None


def recognises(row: dict[str, Any]) -> bool:
    return isinstance(row.get("eval"), dict) and "task" in row["eval"] and "model" in row["eval"]


def read(rows: Iterable[JsonRow], path: Path, rules: Sequence[Rule]) -> Imported:
    log, *others = rows
    if others:
        raise InputError(f"{path} holds several of Inspect's logs. Keep each in a file of its own.")
    samples = log.value.get("samples")
    numbered = enumerate(samples if isinstance(samples, list) else [], 1)
    return _imported(log, (JsonRow(f"Sample {number} of {path}", value) for number, value in numbered), path)


def read_archive(path: Path) -> Imported:
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was logged again is in the archive twice, and the later one counts.
            names = dict.fromkeys(archive.namelist())
            header = next((name for name in _HEADERS if name in names), None)
            if header is None:
                raise InputError(
                    f"{path} is a zip file, but not one of Inspect's logs. Unpack it, or save it as CSV if "
                    "it is a spreadsheet."
                )
            members = (name for name in names if name.startswith("samples/") and name.endswith(".json"))
            samples = (_member(archive, name, path) for name in members)
            return _imported(_member(archive, header, path), samples, path)
    except zipfile.BadZipFile as error:
        raise _damaged(path, error) from None


def _member(archive: zipfile.ZipFile, name: str, path: Path) -> JsonRow:
    where = f"{excerpt(name)} in {path}"
    size = archive.getinfo(name).file_size
    if size > LONGEST_LINE:
        raise InputError(
            f"{where} is over the limit of {mebibytes(LONGEST_LINE)}. Give the scores as a table instead."
        )
    try:
        with archive.open(name) as member:
            return JsonRow(where, json.loads(member.read(size)))
    # Each method of compression has errors of its own.
    except Exception as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is cut off or damaged ({one_line(error)}). Get the file again.")


def _imported(log: JsonRow, rows: Iterable[JsonRow], path: Path) -> Imported:
    header = parse(_Header, log, "the header of an Inspect log")
    samples = {}
    for row in rows:
        sample = parse(_Sample, row, "a sample of an Inspect log")
        samples[sample.epoch, sample.id] = sample.model_copy(update={"input": _input_hash(sample)})
    if not samples:
        raise InputError(f"{path} holds no samples. Run the eval again, without --no-log-samples.")
    if header.status != "success" and not header.sample_ids:
        raise InputError(f"The eval in {path} did not finish. Complete it with `inspect eval-retry`.")
    outcomes = _outcomes(header, [samples[key] for key in sorted(samples)], path)
    return Imported("inspect", to_episodes(outcomes, path, header.run_id), excerpt(header.model))


def _input_hash(sample: _Sample) -> str:
    """Hash what the task asks, without the ids that each run gives to its messages."""
    if isinstance(sample.input, str):
        asked: object = sample.input
    else:
        asked = [[message.get("role"), message.get("content")] for message in sample.input]
    return content_hash([asked, sample.target, sample.choices])


def _outcomes(header: _Header, samples: Sequence[_Sample], path: Path) -> Iterator[Outcome]:
    scorers = list(dict.fromkeys(name for sample in samples for name in sample.scores or ()))
    if not scorers and header.status == "success":
        raise InputError(f"No sample of {path} has a score. Score the log with `inspect score`.")
    scorer = header.scorer or next(iter(scorers), "")
    has_parts = any(isinstance(_score(sample, scorer).value, dict) for sample in samples)
    if len(scorers) > 1 or has_parts:
        logger.warning(
            "%s has several scores, and qagent reads only %r. To choose another, make it the task's "
            "`headline_metric`.",
            path,
            excerpt(header.score or scorer),
        )
    suite, labels = suite_name("inspect", header.task), _settings(header, scorer, path)
    for sample in samples:
        reward, fault = _result(sample, scorer, header.score, f"Sample {excerpt(sample.id)} of {path}")
        # A task that is scored in another way is another task.
        task_hash = content_hash([sample.input, scorer, has_parts and header.score])
        yield Outcome(sample.id, reward, fault, suite, task_hash, sample.total_time, labels)
    logged = {(sample.id, sample.epoch) for sample in samples}
    for task in header.sample_ids:
        for epoch in range(1, (header.epochs or 1) + 1):
            if (task, epoch) not in logged:
                yield Outcome(task, None, "The eval ended before this sample.", suite, labels=labels)


def _score(sample: _Sample, scorer: str) -> _Score:
    return (sample.scores or {}).get(scorer) or _Score(value=None)


def _result(sample: _Sample, scorer: str, key: str | None, where: str) -> tuple[float | None, str]:
    score = _score(sample, scorer)
    if sample.invalidation or sample.limit == "operator":
        return None, "A person stopped the sample or marked it as invalid."
    # With --score-on-error, a sample that crashed has a score too.
    if sample.error and (score.value is None or is_outage(sample.error)):
        return None, f"The sample had an error: {first_line(sample.error)}"
    if score.reason in _BY_SET_UP:
        return None, f"The sample was not scored: {score.reason}"
    value = score.value.get(key) if isinstance(score.value, dict) else score.value
    reward = read_reward(_GRADES.get(str(value), value), where)
    if reward is None and score.reason in _BY_MODEL:
        return 0, ""
    return reward, "The sample has no score."


def _settings(header: _Header, scorer: str, path: Path) -> dict[str, str]:
    """Return the labels in which two runs must agree."""
    limits = [f"{name}={header.limits[name]}" for name in _LIMITS if name in header.limits]
    return {
        "agent_implementation": ", ".join(step.solver for step in header.steps),
        "agent_sampling": stated_sampling(header.sampling),
        "limits": ", ".join(limits) or "no limit",
        GRADER: _grader(header, scorer, path),
    }


def _grader(header: _Header, name: str, path: Path) -> str:
    """Return the model behind one of Inspect's model-graded scorers, or "" for any other scorer."""
    scorer = next((scorer for scorer in header.scorers if scorer.name == name), None)
    if scorer is None or "model_graded" not in name:
        return ""
    grader = scorer.model or header.roles.get(str(scorer.role))
    if not grader:
        logger.warning(
            "In %s, the model under test graded its own answers. Give Inspect a fixed grader with "
            "--model-role grader=MODEL.",
            path,
        )
        # Two stacks may serve under one name, so this never equals another run's grader.
        return f"the model under test in {header.run_id}"
    models = grader if isinstance(grader, list) else [grader]
    return ", ".join(str(model.get("model") if isinstance(model, dict) else model) for model in models)
