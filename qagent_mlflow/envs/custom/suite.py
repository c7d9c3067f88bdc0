"""A team's own domain: a Python file that sets DOMAIN."""

import re
import threading
from pathlib import Path

from qagent_mlflow.agent.protocols import Task
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.conversation.suite import DomainSuite
from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.domain.taskfile import find_flaw
from qagent_mlflow.envs.imports import imported_modules
from qagent_mlflow.envs.toolbox import Toolbox
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.python_files import load_module
from qagent_mlflow.io.text import read_text

_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


class CustomSuite(DomainSuite):
    def __init__(self, path: Path, options: AgentOptions) -> None:
        super().__init__(load_domain(path), options)
        source = read_text(path, "domain file")
        self._source_hash = content_hash(source)
        self.modules = imported_modules(source)

    def _as_task(self, task: DomainTask) -> Task:
        # A task file is checked as it is read, and the built-in generators by the tests.
        if callable(self._domain.tasks) and (flaw := find_flaw(self._domain, task)):
            raise InputError(f"The generated task {task.id} of {self._domain.name} cannot be used: {flaw}")
        return super()._as_task(task)

    def describe(self) -> dict[str, str]:
        return {"domain_file_hash": self._source_hash}


def load_domain(path: Path) -> Domain:
    domain = getattr(load_module(path, "domain file"), "DOMAIN", None)
    if not isinstance(domain, Domain):
        raise InputError(f"{path} defines no domain. Set DOMAIN = qagent_mlflow.Domain(...) in it.")
    if not _NAME.fullmatch(domain.name) or domain.name.startswith("qagent_"):
        raise InputError(
            f"{path} names its domain {domain.name!r}. Use lower-case letters, digits and _, without "
            "qagent_ in front."
        )
    if not (isinstance(domain.tasks, Path) or callable(domain.tasks)):
        raise InputError(f'In {path}, tasks must be a Path, such as Path(__file__).with_name("tasks.yaml").')
    if not (domain.tool_timeout is None or _is_duration(domain.tool_timeout)):
        raise InputError(
            f"In {path}, tool_timeout must be a positive number of seconds, or None for no limit."
        )
    try:
        # Not through the cache of toolboxes, which would call a bare definition unhashable.
        Toolbox(domain.tools), Toolbox(domain.user_tools)
    except Exception as error:
        raise InputError(f"A tool in {path} cannot be used: {error}") from None
    return domain


def _is_duration(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < threading.TIMEOUT_MAX
