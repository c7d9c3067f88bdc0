"""Reads a team's task file, and checks that each task can be solved and is not solved by doing nothing."""

from pathlib import Path

from pydantic import ValidationError

from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.domain.example import read_example
from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.domain.world import World, toolboxes
from qagent_mlflow.envs.domain.yaml_values import ValueReader
from qagent_mlflow.episode import Message
from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.io.json_rows import json_rows
from qagent_mlflow.io.text import read_text
from qagent_mlflow.io.yaml_files import load_yaml

_LAYOUT = "Make the example an entry of its own in the list of tasks, whose only key is `example`."


def read_task_file(domain: Domain) -> tuple[list[DomainTask], tuple[Message, ...]]:
    """Return the file's tasks, and its worked example if it has one."""
    assert isinstance(domain.tasks, Path)
    path = domain.tasks
    tasks: dict[str, DomainTask] = {}
    example: tuple[Message, ...] = ()
    for entry in _entries(domain, path):
        if isinstance(entry, dict) and "example" in entry:
            if len(entry) > 1:
                raise InputError(f"An entry of {path} has other keys beside `example`. {_LAYOUT}")
            if example or domain.example:
                raise InputError(f"{path} gives the domain {domain.name} a second example. Keep one.")
            example = read_example(entry["example"], toolboxes(domain)[0].tools, f"The example in {path}")
            continue
        where = f"Task {len(tasks) + 1} of {path}"
        try:
            task = DomainTask.model_validate(entry)
        except ValidationError as error:
            raise InputError(f"{where} {_problem(error)}") from None
        if tasks.setdefault(task.id, task) is not task:
            raise InputError(f"{where} repeats the id {task.id}. Give each task its own.")
        if flaw := find_flaw(domain, task):
            raise InputError(f"{where} ({task.id}) cannot be used: {flaw}")
    if not tasks:
        raise InputError(f"{path} holds an example and no task. Add one.")
    return list(tasks.values()), example


def _problem(error: ValidationError) -> str:
    first = error.errors()[0]
    if not (field := ".".join(map(str, first["loc"]))):
        return "is not a mapping. Write it with keys such as id and request."
    if first["type"] == "missing":
        return f"has no {field}. Add it."
    if first["type"] == "extra_forbidden":
        return f"has the unknown key {field}. Correct its spelling, or remove it."
    return f"has a wrong value for {field}: {first['msg']}."


def find_flaw(domain: Domain, task: DomainTask) -> str | None:
    world = World(domain, task)
    try:
        if world.reward([]):
            return "doing nothing would solve it. Give it a solution that changes the state, or must_tell."
        for step in task.solution:
            if (outcome := world.act(step)).error:
                return f"its solution fails at {step.tool}. {outcome.result}"
    except SetupFault as fault:
        return f"{fault}."
    return None


def _entries(domain: Domain, path: Path) -> list[object]:
    text = read_text(path, "task file")
    is_json = {".json", ".jsonl"} & {suffix.lower() for suffix in path.suffixes}
    entries = [row.value for row in json_rows(text, path)] if is_json else load_yaml(text, path)
    if not entries or not isinstance(entries, list):
        hint = f" {_LAYOUT}" if isinstance(entries, dict) and "example" in entries else ""
        raise InputError(f"{path} must hold a list of tasks, each with an id and a request.{hint}")
    if is_json:
        return entries
    reader = ValueReader(domain, path)
    typed = list(map(reader.typed_task, entries))
    reader.warn_of_guesses()
    return typed
