"""A team's own domain: a Python file that sets DOMAIN."""

import importlib.util
import re
import sys
import threading
import traceback
from pathlib import Path

from qagent_mlflow.agent.protocols import Task
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.conversation.suite import DomainSuite
from qagent_mlflow.envs.custom.imports import imported_modules
from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.domain.taskfile import find_flaw
from qagent_mlflow.envs.toolbox import Toolbox
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.text import read_text

_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_UNDECODABLE = re.compile(r"source code .*null bytes|\(unicode error\) 'utf-8'")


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
    source = read_text(path, "domain file")
    name = f"qagent_domain_{content_hash([str(path), source])[:12]}"
    try:
        domain = getattr(sys.modules.get(name) or _executed(name, path, source), "DOMAIN", None)
    except Exception as error:
        sys.modules.pop(name, None)
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"Line {lines[-1]} of {path}" if lines else str(path)
        # Python reads the imported modules itself, and its message for UTF-16 does not name the cause.
        fix = ". Save the modules that it imports as UTF-8." if _UNDECODABLE.search(str(error)) else ""
        raise InputError(f"{place} fails with {type(error).__name__}: {error}{fix}") from None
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


def _executed(name: str, path: Path, source: str) -> object:
    # From its text, so that it reads like any other file that people save.
    spec = importlib.util.spec_from_file_location(name, path.with_suffix(".py"))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Last, so that it can import its neighbours and they hide no library.
    sys.path.append(str(path.parent))
    exec(compile(source, str(path), "exec"), vars(module))
    return module
